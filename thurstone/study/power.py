"""The observers and repeats that a study needs, from simulated studies and their analysis."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from thurstone.data.comparisons import Comparisons
from thurstone.errors import InputError, Parameter, check_integer, check_number, check_seed
from thurstone.inference.resampling import bootstrap
from thurstone.statistics.contrasts import compare
from thurstone.study.plan_result import Measure, Plan
from thurstone.study.populations import Population, build_populations, simulate_study

MAX_OBSERVERS = 512
MAX_ROWS = 250_000
_OBSERVER_COUNTS = (3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, MAX_OBSERVERS)
_NUM_RESAMPLES = 256
_DEFAULT_POWER = 0.8
# A design has a finite width if this proportion of its studies has an upper limit.
_MIN_BOUNDED_SHARE = 0.8


def plan(
    pilot: Comparisons | Sequence[Comparisons] | None = None,
    *,
    stimuli: int | None = None,
    ndl: float | None = None,
    spread: float | None = None,
    width: float | None = None,
    versus: float | None = None,
    power: float | None = None,
    repeats: Sequence[int] = (1, 2, 4),
    observers: Sequence[int] | None = None,
    pairs: int | None = None,
    studies: int = 200,
    seed: int = 0,
    progress_fn: Callable[[range, str], Iterable[int]] = lambda indices, _: indices,
) -> Plan:
    """Estimates the observers needed for a precise NDL, or to detect a difference between two.

    Each simulated study gets the default analysis: `bootstrap` of Case V.

    Args:
        pilot: One group's data, or two groups' whose NDLs are to be compared.
        stimuli: Without a pilot, the number of evenly spaced stimuli.
        ndl: Without a pilot, the assumed NDL, in JNDs.
        spread: ω, the standard deviation between observers, in JNDs. By default the pilot's, or
            else 0.7. With 0, all observers are identical.
        width: The target width of the NDL's 95% interval, from limit to limit, in JNDs.
        versus: A second NDL, in JNDs, which as many other observers measure.
        power: The target probability that the interval of the difference excludes 0; by
            default 0.8.
        repeats: The numbers of repeats of each pair to simulate.
        observers: The numbers of observers to simulate. By default the number increases until
            the target is reached.
        pairs: The number of random pairs per observer; by default all pairs.
        studies: The number of simulated studies per design.
        seed: The seed of the simulations and of the pilot's bootstrap.
        progress_fn: Wraps each design's range of studies, given that and a description.

    Returns:
        The width or power of each design, and the observers that reach the target.

    Raises:
        InputError: If an argument is out of range, or the arguments conflict.

    Example:
        >>> thurstone.plan(stimuli=10, ndl=2, width=1, repeats=[4]).needed
    """
    check_seed(seed)
    check_integer("studies", studies, 20, 10_000)
    repeat_counts = _sort_counts("repeats", repeats, 1, 1_000)
    populations = build_populations(
        pilot, stimuli=stimuli, ndl=ndl, versus=versus, spread=spread, seed=seed
    )
    measure, target = _select_target(len(populations), width, power)
    if target is None and observers is None:
        raise InputError(
            "A plan needs ",
            Parameter("width"),
            ", a second NDL (",
            Parameter("versus"),
            ") or ",
            Parameter("observers"),
            ".",
        )
    pairs_per_observer = _count_pairs(populations, pairs)
    observer_counts = _select_observer_counts(observers, pairs_per_observer)

    rows = []
    for num_repeats in repeat_counts:
        for num_observers in observer_counts:
            rng = np.random.default_rng([seed, num_repeats, num_observers])
            indices = progress_fn(range(studies), f"{num_observers} observers × {num_repeats}")
            outcomes = [
                _simulate_outcome(populations, num_observers, num_repeats, pairs, rng)
                for _ in indices
            ]
            mean, standard_error = _average_outcomes(np.array(outcomes))
            num_trials = num_repeats * pairs_per_observer
            rows.append((num_repeats, num_observers, num_trials, mean, standard_error))
            if observers is None and _reaches_target(mean, measure, target):
                break

    curve = pd.DataFrame(rows, columns=["repeats", "observers", "trials", measure, "error"])
    needed = _tabulate_needed_observers(curve, measure, target)
    assumptions = tuple(population.assumption for population in populations)
    return Plan(measure, target, curve, needed, assumptions, studies)


def _sort_counts(name: str, counts: Sequence[int], minimum: int, maximum: int) -> list[int]:
    if not isinstance(counts, Iterable) or not len(counts):
        raise InputError(Parameter(name), f" must list one or more integers, got {counts!r}.")
    for count in counts:
        check_integer(name, count, minimum, maximum)
    return sorted(set(counts))


def _select_target(
    num_populations: int, width: float | None, power: float | None
) -> tuple[Measure, float | None]:
    if num_populations == 1:
        if power is not None:
            raise InputError(
                Parameter("power"),
                " needs two NDLs: a second pilot group or ",
                Parameter("versus"),
                ".",
            )
        if width is not None:
            check_number("width", width, 0, exclusive=True)
        return "width", width
    if width is not None:
        raise InputError(Parameter("width"), " is for one NDL. Two take ", Parameter("power"), ".")
    power = _DEFAULT_POWER if power is None else power
    check_number("power", power, 0, 1, exclusive=True)
    return "power", power


def _count_pairs(populations: list[Population], num_pairs: int | None) -> int:
    """Returns the number of distinct pairs per observer, in the larger population."""
    stimulus_counts = [len(population.scale) for population in populations]
    if num_pairs is None:
        return math.comb(max(stimulus_counts), 2)
    check_integer("pairs", num_pairs, max(stimulus_counts) - 1, math.comb(min(stimulus_counts), 2))
    return num_pairs


def _select_observer_counts(requested: Sequence[int] | None, pairs_per_observer: int) -> list[int]:
    if requested is None:
        return [count for count in _OBSERVER_COUNTS if count * pairs_per_observer <= MAX_ROWS]
    counts = _sort_counts("observers", requested, 2, MAX_OBSERVERS)
    num_rows = counts[-1] * pairs_per_observer
    if num_rows > MAX_ROWS:
        raise InputError(
            f"Observers × pairs is {num_rows:,}, and the limit is {MAX_ROWS:,}. "
            "Give each observer fewer pairs with ",
            Parameter("pairs"),
            ".",
        )
    return counts


def _simulate_outcome(
    populations: list[Population],
    num_observers: int,
    num_repeats: int,
    num_pairs: int | None,
    rng: np.random.Generator,
) -> float:
    """Returns one study's interval width or, for two populations, 1 if it detects the effect."""
    results = []
    for index, population in enumerate(populations):
        data = simulate_study(
            population,
            rng,
            num_observers=num_observers,
            num_repeats=num_repeats,
            num_pairs=num_pairs,
            observer_prefix=str(index),
        )
        seed = int(rng.integers(2**31))
        results.append(bootstrap(data, num_resamples=_NUM_RESAMPLES, seed=seed))
    if len(results) == 1:
        return results[0].ndl.high - results[0].ndl.low
    difference = compare(*results)
    true_difference = populations[0].assumption.ndl - populations[1].assumption.ndl
    detects_increase = difference.low > 0 and true_difference >= 0
    detects_decrease = difference.high < 0 and true_difference <= 0
    return float(detects_increase or detects_decrease)


def _average_outcomes(outcomes: np.ndarray) -> tuple[float, float]:
    """Returns the finite outcomes' mean and its standard error, or infinity if many are not."""
    finite = outcomes[np.isfinite(outcomes)]
    if len(finite) < _MIN_BOUNDED_SHARE * len(outcomes):
        return math.inf, 0.0
    return float(finite.mean()), float(finite.std() / math.sqrt(len(finite)))


def _reaches_target(value: float, measure: Measure, target: float | None) -> bool:
    if target is None:
        return False
    return value <= target if measure == "width" else value >= target


def _tabulate_needed_observers(
    curve: pd.DataFrame, measure: Measure, target: float | None
) -> pd.DataFrame:
    rows = []
    if target is not None:
        for num_repeats, points in curve.groupby("repeats"):
            num_observers = _interpolate_observers(points, measure, target)
            rows.append((num_repeats, num_observers, points["trials"].iloc[0]))
    return pd.DataFrame(rows, columns=["repeats", "observers", "trials"]).astype("Int64")


def _interpolate_observers(points: pd.DataFrame, measure: Measure, target: float) -> int | None:
    """Returns where the curve first reaches `target`, on axes that make it nearly linear."""
    counts = points["observers"].to_numpy()
    values = points[measure].to_numpy()
    reached = [_reaches_target(value, measure, target) for value in values]
    if not any(reached):
        return None
    index = reached.index(True)
    if index == 0:
        return int(counts[0])
    bracket = np.array([values[index - 1], values[index], target])
    before, after, goal = (
        np.log(bracket) if measure == "width" else ndtri(bracket.clip(0.002, 0.998))
    )
    # An infinite width, or two powers beyond the clipping, leave nothing to interpolate.
    if not np.isfinite(before) or before == after:
        return int(counts[index])
    fraction = (goal - before) / (after - before)
    growth = counts[index] / counts[index - 1]
    return math.ceil(counts[index - 1] * growth**fraction - 1e-9)
