"""Do N/2 adaptively selected trials scale as well as N random ones, and do the intervals cover?

    python -m experiments.scaling.adaptive [--studies N]

Responses follow SciPy's normal distribution, and a batch has as many pairs as there are stimuli.
Every second study is attributed to 20 identical observers, whom the analysis treats as a sample.
It takes about eight CPU-minutes; docs/planning.md has the table.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import typer
from scipy.special import ndtr

import thurstone
from experiments.scaling.tables import format_markdown_table

NUM_OBSERVERS = 20
NUM_RESAMPLES = 256


class Condition(NamedTuple):
    """One row of the table. It runs `study_fraction` of the requested number of studies."""

    num_stimuli: int
    range_jnd: int
    trials_per_stimulus: int
    study_fraction: float


class StudyScore(NamedTuple):
    """The accuracy of one study's default analysis, and the coverage of its 95% intervals."""

    mean_squared_error: float
    scale_coverage: float
    is_ndl_covered: bool


CONDITIONS = [
    *(Condition(50, range_jnd, 40, 1.0) for range_jnd in (5, 8, 12)),
    *(Condition(200, range_jnd, 40, 0.2) for range_jnd in (5, 8, 12)),
]


def _draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _build_comparisons(labels: list[str], trials: np.ndarray) -> thurstone.Comparisons:
    """Converts rows of (first, second, first_wins) to comparisons without named observers."""
    first, second, first_wins = trials.T
    zeros = np.zeros_like(first)
    return thurstone.Comparisons(
        labels=tuple(labels),
        observers=("",),
        group_names=("",),
        first=first,
        second=second,
        observer=zeros,
        group=zeros,
        counts=np.stack([first_wins, zeros, 1.0 - first_wins], axis=1),
    )


def _simulate_trials(
    scale: np.ndarray, num_trials: int, rng: np.random.Generator, *, is_adaptive: bool
) -> thurstone.Comparisons:
    num_stimuli = len(scale)
    labels = [f"s{index:03}" for index in range(num_stimuli)]
    trials = np.zeros((0, 3), int)
    while len(trials) < num_trials:
        if is_adaptive:
            data = _build_comparisons(labels, trials) if len(trials) else None
            pairs = thurstone.next_pairs(labels, data, seed=_draw_seed(rng))
            first, second = np.searchsorted(labels, pairs.to_numpy(str).T)
        else:
            first = rng.integers(num_stimuli, size=num_trials)
            offset = rng.integers(1, num_stimuli, size=num_trials)
            second = (first + offset) % num_stimuli
        win_probability = ndtr(scale[first] - scale[second])
        first_wins = rng.random(len(first)) < win_probability
        batch = np.stack([first, second, first_wins], axis=1)
        trials = np.concatenate([trials, batch])
    return _build_comparisons(labels, trials)


def _assign_observers(data: thurstone.Comparisons) -> thurstone.Comparisons:
    """Attributes consecutive blocks of trials to `NUM_OBSERVERS` observers."""
    names = tuple(str(index) for index in range(NUM_OBSERVERS))
    observer = np.arange(data.num_trials) * NUM_OBSERVERS // data.num_trials
    return replace(data, observers=names, observer=observer)


def simulate_study(
    scale: np.ndarray,
    num_trials: int,
    rng: np.random.Generator,
    *,
    is_adaptive: bool,
    has_observers: bool = False,
) -> StudyScore:
    """Simulates and bootstraps a study whose true scale values are `scale`, in JNDs."""
    data = _simulate_trials(scale, num_trials, rng, is_adaptive=is_adaptive)
    if has_observers:
        data = _assign_observers(data)
    result = thurstone.bootstrap(data, num_resamples=NUM_RESAMPLES, seed=_draw_seed(rng))
    table = result.table()
    true_scale = scale - scale.mean()
    is_covered = (table.low <= true_scale) & (true_scale <= table.high)
    return StudyScore(
        mean_squared_error=np.mean((table.scale - true_scale) ** 2),
        scale_coverage=np.mean(is_covered),
        is_ndl_covered=result.ndl.low <= np.ptp(true_scale) <= result.ndl.high,
    )


def measure_condition(condition: Condition, num_studies: int, seed: int) -> dict[str, object]:
    """Returns the table row of `condition`. Both designs use the same true scales."""
    num_stimuli, range_jnd, trials_per_stimulus, study_fraction = condition
    rng = np.random.default_rng([seed, num_stimuli, range_jnd, trials_per_stimulus])
    num_studies = max(1, round(study_fraction * num_studies))
    scale_values = np.linspace(0, range_jnd, num_stimuli)
    scales = [rng.permutation(scale_values) for _ in range(num_studies)]
    num_random_trials = num_stimuli * trials_per_stimulus
    row: dict[str, object] = {
        "stimuli": num_stimuli,
        "JNDs": range_jnd,
        "N": num_random_trials,
        "studies": num_studies,
    }
    for design, is_adaptive in (("N random", False), ("N/2 chosen", True)):
        num_trials = num_random_trials // 2 if is_adaptive else num_random_trials
        scores = [
            simulate_study(
                scale, num_trials, rng, is_adaptive=is_adaptive, has_observers=index % 2 == 1
            )
            for index, scale in enumerate(scales)
        ]
        means = pd.DataFrame(scores).mean()
        row[f"RMSE, {design}"] = f"{np.sqrt(means.mean_squared_error):.3f}"
        row[f"covered, {design}"] = f"{means.scale_coverage:.1%}, {means.is_ndl_covered:.0%}"
    return row


def main(studies: int = 100, seed: int = 2027) -> None:
    """Prints the table of errors and coverage."""
    rows = [measure_condition(condition, studies, seed) for condition in CONDITIONS]
    print(format_markdown_table(pd.DataFrame(rows)))


if __name__ == "__main__":
    typer.run(main)
