"""A group's result and checks in plain language, for the report."""

import math
from typing import Literal, NamedTuple

import numpy as np

from thurstone.formatting.records import (
    OUTLIER_THRESHOLD,
    ChecksSummary,
    GroupSummary,
    Interval,
    get_estimate,
)
from thurstone.formatting.values import format_number, format_p_value

Rating = Literal["Good", "Fair", "Poor", "Not tested"]

_SIGNIFICANCE_LEVEL = 0.05
# Rules of thumb: the limits of a good and of a fair value.
_RELIABILITY_LIMITS = (0.9, 0.7)
_AGREEMENT_LIMITS = (0.3, 0.1)
_CIRCULAR_LIMITS = (0.05, 0.15)
# Observers' NDLs within this proportion of the group's count as the same.
_NDL_TOLERANCE = 0.1


class RatedCheck(NamedTuple):
    """One check: its value, whether that is good, and how to read it."""

    name: str
    rating: Rating
    value: str
    explanation: str


def format_result(summary: GroupSummary) -> str:
    """States the result in two sentences: the extremes, and how far apart they are."""
    stimuli = sorted(summary.stimuli, key=lambda stimulus: get_estimate(stimulus.scale))
    lowest, highest = stimuli[0].label, stimuli[-1].label
    uncertainty = summary.uncertainty
    p_value = None if uncertainty is None else uncertainty.p_all_equal
    if p_value is None:
        # A linear model has no such test, but its interval says the same.
        may_be_equal = isinstance(summary.ndl, Interval) and summary.ndl.low <= 0
    else:
        may_be_equal = p_value >= summary.settings.alpha
    if may_be_equal:
        order = (
            f"The answers do not show that the {len(stimuli):,} stimuli differ, so “{highest}” "
            f"may be highest and “{lowest}” lowest by chance."
        )
    else:
        order = f"Of {len(stimuli):,} stimuli, “{highest}” scored highest and “{lowest}” lowest."
    ndl = summary.ndl
    distance = f"The scale spans about {format_number(get_estimate(ndl))} noticeable steps"
    if isinstance(ndl, Interval):
        upper = f"to {format_number(ndl.high)}" if math.isfinite(ndl.high) else "or more"
        distance += f", and the data is consistent with {format_number(ndl.low)} {upper}"
    return f"{order} {distance}."


def explain_observer_ndls(group: GroupSummary, by_observer: GroupSummary) -> str:
    """Compares the group's NDL with those in `by_observer`, a model with a scale per observer."""
    group_ndl = get_estimate(group.ndl)
    median = np.median([get_estimate(observer.ndl) for observer in by_observer.observers or ()])
    comparison = (
        f"The median observer's NDL is {format_number(median)}, "
        f"and the group's is {format_number(group_ndl)}."
    )
    if median > (1 + _NDL_TOLERANCE) * group_ndl:
        reason = (
            "The group's is smaller because observers order the stimuli differently. Each one "
            "tells the stimuli apart, but their disagreements cancel out on the common scale."
        )
    elif median < (1 - _NDL_TOLERANCE) * group_ndl:
        reason = (
            "The group's is larger because it comes from another model. An observer's own scale "
            "rests on few trials, so the prior shortens it more."
        )
    else:
        reason = (
            "They are close, so the common scale describes a typical observer. The group's would "
            "be smaller if observers disagreed, because disagreements cancel out on that scale."
        )
    return f"{comparison} {reason}"


def rate_checks(summary: ChecksSummary) -> list[RatedCheck]:
    """Rates each check that the data allows."""
    statistics = summary.statistics
    separation = _rate_minimum(
        "Scale separation reliability",
        statistics.separation_reliability,
        _RELIABILITY_LIMITS,
        "The proportion of the scale's variance that is not estimation error.",
    )
    checks = [_rate_fit(summary), separation]
    if statistics.reliability is not None:
        checks.append(
            _rate_minimum(
                "Split-half reliability",
                statistics.reliability,
                _RELIABILITY_LIMITS,
                "How well a repetition of the study would reproduce the scale, from 0 to 1.",
            )
        )
    if statistics.agreement is not None:
        checks.append(
            _rate_minimum(
                "Agreement between observers (Kendall's u)",
                statistics.agreement,
                _AGREEMENT_LIMITS,
                "It is 1 if all observers choose alike, and 0 if they agree only by chance. "
                "Similar stimuli lower it too.",
            )
        )
    if statistics.triads:
        checks.append(_rate_triads(statistics.circular_triads, statistics.triads))
    if statistics.p_side is not None:
        checks.append(
            RatedCheck(
                "Side bias",
                _rate_p_value(statistics.p_side),
                f"the first was chosen in {statistics.first_share:.0%} of decided trials "
                f"({format_p_value(statistics.p_side)})",
                "With p below 0.05, observers favour one side more than the scale explains.",
            )
        )
    scores = summary.observers.outlier_score
    if scores.notna().any():
        outliers = ", ".join(scores.index[scores > OUTLIER_THRESHOLD])
        checks.append(
            RatedCheck(
                "Unusual observers",
                "Fair" if outliers else "Good",
                outliers or "none",
                f"An outlier score above {OUTLIER_THRESHOLD} marks someone whose answers the "
                "others predict badly: inattentive, or of another opinion. They are still counted.",
            )
        )
    return checks


def _rate_p_value(p_value: float | None) -> Rating:
    if p_value is None:
        return "Not tested"
    return "Poor" if p_value < _SIGNIFICANCE_LEVEL else "Good"


def _rate_fit(summary: ChecksSummary) -> RatedCheck:
    statistics = summary.statistics
    value = f"deviance {statistics.deviance:.1f} on {statistics.df:,} degrees of freedom"
    if statistics.p_fit is None:
        explanation = (
            "The deviance measures how far the answers are from the scale's predictions. Its test "
            "needs five or more trials per pair, no ties counted as half wins, and equal noise."
        )
    else:
        value += f" ({format_p_value(statistics.p_fit)})"
        explanation = "With p below 0.05, one scale does not explain how often each pair was won."
    return RatedCheck("Fit", _rate_p_value(statistics.p_fit), value, explanation)


def _rate_minimum(name: str, value: float, limits: tuple[float, float], meaning: str) -> RatedCheck:
    good, fair = limits
    # The rating must agree with the digits that are shown.
    value = round(value, 2)
    rating: Rating = "Good" if value >= good else "Fair" if value >= fair else "Poor"
    explanation = f"{meaning} Good is {good} or more, and poor is below {fair}."
    return RatedCheck(name, rating, format_number(value), explanation)


def _rate_triads(num_circular: int, num_triads: int) -> RatedCheck:
    good, fair = _CIRCULAR_LIMITS
    proportion = num_circular / num_triads
    rating: Rating = "Good" if proportion <= good else "Fair" if proportion <= fair else "Poor"
    explanation = (
        "Triples in which A beats B, B beats C and C beats A. Guessing gives 25%. "
        f"Good is up to {good:.0%}, and poor is above {fair:.0%}."
    )
    return RatedCheck("Circular triads", rating, f"{num_circular:,} of {num_triads:,}", explanation)
