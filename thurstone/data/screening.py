"""The rules that exclude observers, and the record of each exclusion."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from thurstone.data.read_report import ReadReport, format_invalid_response_time
from thurstone.errors import InputError, Parameter

RT_QUANTILE = 0.1
# A lower threshold is almost certainly in seconds.
MIN_RT_THRESHOLD_MS = 10


class Exclusion(NamedTuple):
    """One observer's exclusion from one group.

    Attributes:
        observer: The observer's name.
        group: The group's name, or `""` in data without groups.
        reason: The rule that applied, in words.

    Example:
        >>> data.screen(exclude=["ann"]).excluded
        (Exclusion(observer='ann', group='', reason='as asked'),)
    """

    observer: str
    group: str
    reason: str


def compute_rt_percentile(
    response_ms: Float[np.ndarray, " rows"] | None,
    group: Int[np.ndarray, " rows"],
    observer: Int[np.ndarray, " rows"],
) -> pd.Series:
    """Returns the 10th percentile of response time in ms, indexed by group and observer code."""
    times = pd.Series(response_ms, index=range(len(group)), dtype=float)
    return times.groupby([group, observer]).quantile(RT_QUANTILE)


def find_fast_observers(percentiles_ms: pd.Series, min_rt_ms: float) -> dict[tuple[int, int], str]:
    """Returns the reason for each (group, observer) whose percentile is below `min_rt_ms`."""
    if not min_rt_ms >= MIN_RT_THRESHOLD_MS:
        raise InputError(
            Parameter("min_rt_ms"),
            f" is in milliseconds and must be at least {MIN_RT_THRESHOLD_MS}, got {min_rt_ms:g}.",
        )
    below_threshold = percentiles_ms[percentiles_ms < min_rt_ms]
    return {
        codes: f"a tenth of the answers within {time_ms:.0f} ms"
        for codes, time_ms in below_threshold.items()
    }


def build_missing_times_error(read_reports: Sequence[ReadReport]) -> InputError:
    """Returns the error for screening by response time where some observer has none."""
    requirement = (Parameter("min_rt_ms"), " needs each observer's response times")
    for report in read_reports:
        if report.invalid_response_time is not None:
            cause = format_invalid_response_time(report.invalid_response_time)
            return InputError(*requirement, f". In {report.source_name}, {cause}.")
    return InputError(
        *requirement,
        ". Name their columns with ",
        Parameter("observer"),
        " and ",
        Parameter("response_time"),
        ".",
    )
