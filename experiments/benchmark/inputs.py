"""Simulated trials of any size, as canonical tables."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

SCALE_RANGE_JND = 2.5


def simulate_trials(
    num_stimuli: int, num_observers: int, num_trials: int, seed: int = 0
) -> pd.DataFrame:
    """Simulates Case V responses to random pairs, with uniformly distributed scale values."""
    rng = np.random.default_rng([seed, num_stimuli])
    scale = rng.uniform(0, SCALE_RANGE_JND, num_stimuli)
    first = rng.integers(num_stimuli, size=num_trials)
    offset = rng.integers(1, num_stimuli, size=num_trials)
    second = (first + offset) % num_stimuli
    win_probability = ndtr(scale[first] - scale[second])
    first_wins = (rng.random(num_trials) < win_probability).astype(int)
    labels = np.array([f"s{index}" for index in range(num_stimuli)])
    observers = np.array([f"o{index}" for index in range(num_observers)])
    columns = {
        "observer": observers[np.arange(num_trials) % num_observers],
        "group": "simulated",
        "first": labels[first],
        "second": labels[second],
        "first_wins": first_wins,
        "ties": 0,
        "second_wins": 1 - first_wins,
    }
    return pd.DataFrame(columns)
