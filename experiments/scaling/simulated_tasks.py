"""Simulated trials of each task, as users' files have them, without the library's likelihood.

Each function takes the observers' scales in JNDs, with a row per observer and a column per
stimulus. The stimuli are labelled `s00`, `s01` and so on, except in difference scaling.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float

from thurstone.settings import LOGITS_PER_JND

Scales = Float[np.ndarray, "observers stimuli"]


def list_labels(count: int, prefix: str = "s") -> np.ndarray:
    """Lists labels that sort in the order of their indices."""
    return np.array([f"{prefix}{index:02}" for index in range(count)])


def _draw_sets(
    scales: Scales, num_trials: int, set_size: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Returns a table of the trials' observers, and each trial's stimuli and their values."""
    num_observers, num_stimuli = scales.shape
    observer = np.repeat(np.arange(num_observers), num_trials)
    stimuli = rng.random((len(observer), num_stimuli)).argsort(axis=1)[:, :set_size]
    table = pd.DataFrame({"observer": list_labels(num_observers, "o")[observer]})
    return table, stimuli, scales[observer[:, None], stimuli]


def simulate_pairs(scales: Scales, num_trials: int, rng: np.random.Generator) -> pd.DataFrame:
    """Simulates `num_trials` random pairs per observer, under Case V."""
    table, stimuli, values = _draw_sets(scales, num_trials, 2, rng)
    left, right = list_labels(scales.shape[1])[stimuli.T]
    is_left = values[:, 0] - values[:, 1] > rng.standard_normal(len(values))
    return table.assign(left=left, right=right, choice=np.where(is_left, "left", "right"))


def simulate_quadruples(scales: Scales, num_trials: int, rng: np.random.Generator) -> pd.DataFrame:
    """Simulates quadruples of the levels 0, 1 and so on, with noise in each of the four stimuli."""
    table, stimuli, values = _draw_sets(scales, num_trials, 4, rng)
    order = stimuli.argsort(axis=1)
    stimuli, values = (np.take_along_axis(each, order, axis=1) for each in (stimuli, values))
    # The difference of two stimuli has a standard deviation of 1 JND.
    perceived = values + rng.normal(0, np.sqrt(0.5), values.shape)
    is_second = perceived[:, 3] - perceived[:, 2] > perceived[:, 1] - perceived[:, 0]
    table[["s1", "s2", "s3", "s4"]] = stimuli
    return table.assign(Response=is_second.astype(int))


def _draw_choice(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws a column of each row by Luce's choice rule. A value of -inf is never chosen."""
    totals = np.exp(LOGITS_PER_JND * values).cumsum(axis=1)
    return (totals < rng.random((len(values), 1)) * totals[:, -1:]).sum(axis=1)


def simulate_rankings(
    scales: Scales, num_trials: int, set_size: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Simulates Plackett-Luce rankings of random sets, with a column per rank."""
    table, stimuli, values = _draw_sets(scales, num_trials, set_size, rng)
    rows = np.arange(len(table))
    for rank in range(1, set_size + 1):
        slots = _draw_choice(values, rng)
        table[f"rank{rank}"] = list_labels(scales.shape[1])[stimuli[rows, slots]]
        values[rows, slots] = -np.inf
    return table


def simulate_best_worst(
    scales: Scales, num_trials: int, set_size: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Simulates the choice of the best of a random set, and then of the worst of the rest."""
    table, stimuli, values = _draw_sets(scales, num_trials, set_size, rng)
    rows = np.arange(len(table))
    labels = list_labels(scales.shape[1])[stimuli]
    best = _draw_choice(values, rng)
    values[rows, best] = np.inf
    table[[f"item{slot + 1}" for slot in range(set_size)]] = labels
    return table.assign(best=labels[rows, best], worst=labels[rows, _draw_choice(-values, rng)])
