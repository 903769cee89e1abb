"""Finds the test reflectances at which a model's responses to two patches are equal."""

__lazy_modules__ = ["scipy.optimize.elementwise"]

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize.elementwise import find_root

from irnet_jax.evaluation.probes import Probe
from irnet_jax.models.batching import apply_model
from irnet_jax.models.model import Model

TEST_REFLECTANCES = {
    "root": (0.005, 0.05, 0.2, 0.5, 1.0),
    "interpolate": (0.0, 0.1, 0.2, 0.4, 0.8, 1.0),
}
"""By method, the grid on which a match is bracketed."""

MATCH_RELATIVE_TOLERANCE = 1e-3
MAX_SECANT_STEPS = 6
MAX_FINAL_STEP = 0.01
"""A secant step in log reflectance that is smaller than this is taken without checking it."""
SEARCH_STEP = 0.1
"""The step while no positive slope is known."""

PerTrial = Float[np.ndarray, "trials"]
TrialIndices = Int[np.ndarray, "trials"]
DifferenceFn = Callable[[PerTrial, TrialIndices], PerTrial]


class _Root(NamedTuple):
    """A match, and the slope of the response difference there, both in log reflectance."""

    log_test: float
    slope: float


class _Brackets(NamedTuple):
    """Test reflectances on either side of a match, and the response differences at both."""

    trial_indices: TrialIndices
    lower: PerTrial
    upper: PerTrial
    lower_difference: PerTrial
    upper_difference: PerTrial


def find_matches(
    model: Model,
    probe: Probe,
    references: Sequence[float],
    method: str,
    report_progress: Callable[[float], None],
) -> Float[np.ndarray, "references levels"]:
    """Returns NaN where there is no match. `report_progress` receives the completed fraction."""
    matches = np.full((len(references), len(probe.illuminances)), np.nan)

    def compute_difference(row: int, level: int, test: float) -> float:
        image = probe.draw_image(references[row], test, level)
        (output,) = apply_model(model, image[None])
        reference_response, test_response = (output[mask].mean(dtype=float) for mask in probe.masks)
        return test_response - reference_response

    if method == "root":
        _follow_matches(
            compute_difference, matches, references, probe.illuminances, report_progress
        )
    rows, levels = (indices.tolist() for indices in np.nonzero(np.isnan(matches)))

    def compute_differences(tests: PerTrial, trials: TrialIndices) -> PerTrial:
        pairs = zip(trials, tests.tolist(), strict=True)
        return np.array([compute_difference(rows[i], levels[i], test) for i, test in pairs])

    if rows:
        matches[rows, levels] = _search_grid(compute_differences, len(rows), method)
    report_progress(1)
    return matches


def _follow_matches(
    difference_fn: Callable[[int, int, float], float],
    matches: Float[np.ndarray, "references levels"],
    references: Sequence[float],
    illuminances: Float[np.ndarray, " levels"],
    report_progress: Callable[[float], None],
) -> None:
    """Fills in `matches` by continuation, which needs a quarter of the grid search's images."""
    log_illuminances = np.log(illuminances)
    for row, reference in enumerate(references):
        solved: list[tuple[float, _Root]] = []
        for level in np.argsort(illuminances).tolist():
            guess = _extrapolate_root(solved, log_illuminances[level], reference)
            if root := _refine_root(functools.partial(difference_fn, row, level), guess):
                solved.append((log_illuminances[level], root))
                matches[row, level] = math.exp(root.log_test)
                report_progress(np.isfinite(matches).sum() / (matches.size + 1))


def _extrapolate_root(
    solved: Sequence[tuple[float, _Root]], log_illuminance: float, reference: float
) -> _Root:
    """Continues the line through the last two roots. A slope of NaN is unknown."""
    if not solved:
        return _Root(math.log(reference), math.nan)
    (first_x, first), (last_x, last) = solved[-2:][0], solved[-1]
    trend = (last.log_test - first.log_test) / (last_x - first_x) if last_x > first_x else 0
    return last._replace(log_test=last.log_test + trend * (log_illuminance - last_x))


def _refine_root(difference_fn: Callable[[float], float], guess: _Root) -> _Root | None:
    """Applies the secant method. Returns None unless it converges on a rising zero crossing."""
    minimum, *_, maximum = map(math.log, TEST_REFLECTANCES["root"])
    log_test, slope = min(max(guess.log_test, minimum), maximum), guess.slope
    difference = difference_fn(math.exp(log_test))
    # The first slope is another trial's, so its step must be within the tolerance by itself.
    max_final_step = MATCH_RELATIVE_TOLERANCE
    for _ in range(MAX_SECANT_STEPS):
        if difference == 0:
            # A saturated or quantised model has a difference of 0 over a whole range.
            below, above = (
                difference_fn(math.exp(min(log_test + offset, maximum)))
                for offset in (-MATCH_RELATIVE_TOLERANCE, MATCH_RELATIVE_TOLERANCE)
            )
            return _Root(log_test, slope) if below < 0 < above else None
        step = -difference / slope if slope > 0 else -math.copysign(SEARCH_STEP, difference)
        next_log_test = min(max(log_test + step, minimum), maximum)
        if abs(step) < max_final_step:
            return _Root(next_log_test, slope)
        if next_log_test == log_test:
            return None
        next_difference = difference_fn(math.exp(next_log_test))
        slope = (next_difference - difference) / (next_log_test - log_test)
        log_test, difference = next_log_test, next_difference
        max_final_step = min(MAX_FINAL_STEP, MATCH_RELATIVE_TOLERANCE / abs(step))
    return None


def _search_grid(difference_fn: DifferenceFn, num_trials: int, method: str) -> PerTrial:
    grid = TEST_REFLECTANCES[method]
    trials = np.arange(num_trials)
    differences = np.stack([difference_fn(np.full(num_trials, test), trials) for test in grid])
    brackets = _find_brackets(grid, differences)
    is_exact = method == "root"
    roots = _solve_matches(difference_fn, brackets) if is_exact else _interpolate_matches(brackets)
    matches = np.full(num_trials, np.nan)
    matches[brackets.trial_indices] = np.where(roots > 0, roots, np.nan)
    return matches


def _find_brackets(
    grid: Sequence[float], differences: Float[np.ndarray, "grid trials"]
) -> _Brackets:
    """Selects each trial's first rising sign change, or else its first. Omits trials with none."""
    changes_sign = np.sign(differences[:-1]) != np.sign(differences[1:])
    is_rising = changes_sign & (differences[1:] > differences[:-1])
    grid_indices = np.where(is_rising.any(0), is_rising.argmax(0), changes_sign.argmax(0))
    trial_indices = np.flatnonzero(changes_sign.any(0))
    grid_indices = grid_indices[trial_indices]
    return _Brackets(
        trial_indices=trial_indices,
        lower=np.take(grid, grid_indices),
        upper=np.take(grid, grid_indices + 1),
        lower_difference=differences[grid_indices, trial_indices],
        upper_difference=differences[grid_indices + 1, trial_indices],
    )


def _interpolate_matches(brackets: _Brackets) -> PerTrial:
    fraction = brackets.lower_difference / (brackets.lower_difference - brackets.upper_difference)
    return brackets.lower + fraction * (brackets.upper - brackets.lower)


def _solve_matches(difference_fn: DifferenceFn, brackets: _Brackets) -> PerTrial:
    """Refines all brackets together, in log reflectance, by Chandrupatla's method."""
    log_lower, log_upper = np.log(brackets.lower), np.log(brackets.upper)
    # A saturated or quantised model has a difference of exactly 0 over a range. Giving 0 a sign
    # finds the edge of that range; a grid point would repeat under every sun and imply constancy.
    nonzero_end = np.where(
        brackets.lower_difference == 0, brackets.upper_difference, brackets.lower_difference
    )
    signed_zeros = -1e-30 * nonzero_end

    def compute_objective(log_tests: PerTrial, rows: TrialIndices) -> PerTrial:
        if np.array_equal(log_tests, log_lower[rows]):
            differences = brackets.lower_difference[rows]
        elif np.array_equal(log_tests, log_upper[rows]):
            differences = brackets.upper_difference[rows]
        else:
            differences = difference_fn(np.exp(log_tests), brackets.trial_indices[rows])
        return np.where(differences == 0, signed_zeros[rows], differences)

    result = find_root(
        compute_objective,
        (log_lower, log_upper),
        args=(np.arange(len(log_lower)),),
        tolerances={"xatol": MATCH_RELATIVE_TOLERANCE},
    )
    return np.exp(result.x)
