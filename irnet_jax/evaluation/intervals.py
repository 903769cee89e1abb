"""The confidence interval that the experiments share."""

from scipy.special import stdtrit


def compute_t_interval(
    estimate: float, standard_error: float, degrees_of_freedom: int
) -> tuple[float, float]:
    """Returns the 95% Student's t interval, which is NaN without a degree of freedom."""
    half_width = stdtrit(degrees_of_freedom, 0.975) * standard_error
    return float(estimate - half_width), float(estimate + half_width)
