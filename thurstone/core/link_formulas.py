"""The links' log-probabilities and their first two derivatives, for NumPy or JAX arrays.

A link maps a perceived difference z, in JNDs, to the log-probability of each response. `links`
makes these formulas differentiable in JAX. This module does not import JAX.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from thurstone.settings import LOGITS_PER_JND

# A value for the response "first", and one for the response "second".
Tails = tuple[Any, Any]

# erfc underflows in float32 soon after this; from here the asymptotic series is accurate to 1e-7.
_SERIES_THRESHOLD = 10.0
_NORMAL_CONSTANT = 1 / math.sqrt(2 * math.pi)


class ArrayBackend(NamedTuple):
    """`numpy` or `jax.numpy`, and the special functions for its arrays."""

    xp: ModuleType
    erfc: Callable[[Any], Any]
    sigmoid: Callable[[Any], Any]
    log_sigmoid: Callable[[Any], Any]


class LinkFormulas(NamedTuple):
    """One link.

    Attributes:
        log_probabilities_fn: Maps z and a backend to the log-probabilities.
        slopes_fn: Maps z and a backend to their derivatives in z.
        curvatures_fn: Maps z and those slopes to the second derivatives.
    """

    log_probabilities_fn: Callable[[Any, ArrayBackend], Tails]
    slopes_fn: Callable[[Any, ArrayBackend], Tails]
    curvatures_fn: Callable[[Any, Tails], Tails]


def compute_loss_derivatives(
    difference: Any, wins: Tails, precision: Any, link: str, backend: ArrayBackend
) -> tuple[Any, Any]:
    """Computes the first two derivatives of a Case V row's negative log posterior.

    Args:
        difference: The difference of the row's scale values, in JNDs.
        wins: The wins of the first and of the second stimulus, each with half of the ties.
        precision: The prior precision of `difference`.
        link: A key of `LINK_FORMULAS`.
        backend: The library of the arrays.
    """
    formulas = LINK_FORMULAS[link]
    slopes = formulas.slopes_fn(difference, backend)
    curvatures = formulas.curvatures_fn(difference, slopes)
    slope = precision * difference - wins[0] * slopes[0] - wins[1] * slopes[1]
    return slope, precision - wins[0] * curvatures[0] - wins[1] * curvatures[1]


def _compute_normal_tail(z: Any, backend: ArrayBackend) -> tuple[Any, Any, Any]:
    """Computes Φ(-|z|) as `mantissa * exp(exponent)`, and a mask of where `exponent` is 0."""
    xp = backend.xp
    magnitude = xp.abs(z)
    uses_erfc = magnitude < _SERIES_THRESHOLD
    inverse = 1 / xp.maximum(magnitude, _SERIES_THRESHOLD)
    u = inverse**2
    series = _NORMAL_CONSTANT * inverse * (1 - u * (1 - 3 * u * (1 - 5 * u * (1 - 7 * u))))
    mantissa = xp.where(uses_erfc, backend.erfc(magnitude * math.sqrt(0.5)) / 2, series)
    exponent = xp.where(uses_erfc, 0, -(z**2) / 2)
    return mantissa, exponent, uses_erfc


def _order_by_sign(z: Any, at_magnitude: Any, at_negated_magnitude: Any, xp: ModuleType) -> Tails:
    """Converts a function's values at |z| and -|z| to its values at z and -z."""
    return (
        xp.where(z > 0, at_magnitude, at_negated_magnitude),
        xp.where(z > 0, at_negated_magnitude, at_magnitude),
    )


def _compute_probit(z: Any, backend: ArrayBackend) -> Tails:
    """Computes log Φ(z) and log Φ(-z) from one erfc."""
    xp = backend.xp
    mantissa, exponent, uses_erfc = _compute_normal_tail(z, backend)
    log_body = xp.log1p(-xp.where(uses_erfc, mantissa, 0))
    log_tail = xp.log(mantissa) + exponent
    return _order_by_sign(z, log_body, log_tail, xp)


def _compute_probit_slopes(z: Any, backend: ArrayBackend) -> Tails:
    """Computes the signed inverse Mills ratios φ(z)/Φ(z) and -φ(z)/Φ(-z), which never overflow."""
    xp = backend.xp
    mantissa, _, uses_erfc = _compute_normal_tail(z, backend)
    density = _NORMAL_CONSTANT * xp.exp(-(z**2) / 2)
    body_ratio = density / (1 - xp.where(uses_erfc, mantissa, 0))
    tail_ratio = xp.where(uses_erfc, density, _NORMAL_CONSTANT) / mantissa
    first, second = _order_by_sign(z, body_ratio, tail_ratio, xp)
    return first, -second


def _compute_probit_curvatures(z: Any, slopes: Tails) -> Tails:
    first, second = slopes
    return -first * (first + z), -second * (second + z)


def _compute_logit(z: Any, backend: ArrayBackend) -> Tails:
    """Computes the Bradley-Terry link, scaled so that z = 1 also has probability 84%."""
    return backend.log_sigmoid(LOGITS_PER_JND * z), backend.log_sigmoid(-LOGITS_PER_JND * z)


def _compute_logit_slopes(z: Any, backend: ArrayBackend) -> Tails:
    probability = backend.sigmoid(LOGITS_PER_JND * z)
    return LOGITS_PER_JND * (1 - probability), -LOGITS_PER_JND * probability


def _compute_logit_curvatures(z: Any, slopes: Tails) -> Tails:
    first, second = slopes
    curvature = first * second
    return curvature, curvature


LINK_FORMULAS = {
    "probit": LinkFormulas(_compute_probit, _compute_probit_slopes, _compute_probit_curvatures),
    "logit": LinkFormulas(_compute_logit, _compute_logit_slopes, _compute_logit_curvatures),
}
