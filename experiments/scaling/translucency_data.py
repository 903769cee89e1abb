"""A simulation of the lab and online experiments of Wijntjes, Spoiala and de Ridder.

The design is theirs. The effect sizes are those that their text states; the ones that it gives
only as plots are marked below as assumed.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import ndtr


class StimulusSet(NamedTuple):
    """A set of paintings in the lab. `omega` is the SD of an observer's deviations, in JNDs."""

    num_stimuli: int
    ndl: float
    omega: float


class Simulation(NamedTuple):
    """Both experiments' trials, and each set's true translucency by label."""

    lab_trials: pd.DataFrame
    online_trials: pd.DataFrame
    true_scales: dict[str, pd.Series]


# The text states NDLs of 1.6 and 3.9, and that Large and Storm are similar; 2.6 and 3.5 are
# assumed. So is each ω, which makes an observer's NDL two or three times the group's.
SETS = {
    "Small": StimulusSet(10, 1.6, 1.3),
    "Shore": StimulusSet(9, 2.6, 1.7),
    "Large": StimulusSet(10, 3.9, 1.15),
    "Storm": StimulusSet(10, 3.5, 1.8),
}
ONLINE_NDLS = {"Small": 1.0, "Large": 2.0}
# Each cue's correlation with translucency. All are assumed, in the order that the text describes.
CUE_CORRELATIONS = {
    "realism": {"Small": 0.6, "Large": 0.85},
    "wave tips": {"Small": 0.6, "Large": 0.85},
    "light-shadow": {"Small": 0.0, "Large": 0.5},
    "reflections": {"Small": 0.0, "Large": 0.85},
    "see-through": {"Small": 0.9, "Large": 0.9},
}
NUM_LAB_OBSERVERS = 12
NUM_ONLINE_OBSERVERS_PER_GROUP = 20
NUM_INATTENTIVE_OBSERVERS = 9
NUM_REPEATS = 4
ONLINE_OMEGA = 0.7

_SKY_COLOR = np.array([205, 215, 225])
_WATER_COLOR = np.array([15, 50, 75])
_CREST_COLOR_OFFSET = np.array([70, 180, 130])


def simulate_experiments(rng: np.random.Generator) -> Simulation:
    """Simulates every trial of both experiments."""
    true_scales = {name: _sample_true_scale(name, rng) for name in SETS}
    lab_trials = _simulate_lab_trials(true_scales, rng)
    online_trials = _simulate_online_trials(true_scales, rng)
    return Simulation(lab_trials, online_trials, true_scales)


def write_stimuli(directory: Path, scale: pd.Series) -> None:
    """Writes a placeholder for each painting: a wave whose crest brightens with `scale`."""
    directory.mkdir(exist_ok=True)
    y, x = np.mgrid[0:1:96j, 0:1:144j]
    translucencies = (scale - scale.min()) / np.ptp(scale)
    for index, (label, translucency) in enumerate(translucencies.items()):
        wave_offset = 0.15 * np.sin(7 * x + index)
        depth = (y - 0.35 - wave_offset)[..., None]
        crest_weight = translucency * np.exp(-3 * np.abs(depth))
        water = _WATER_COLOR + crest_weight * _CREST_COLOR_OFFSET
        pixels = np.where(depth > 0, water, _SKY_COLOR)
        Image.fromarray(pixels.astype(np.uint8)).save(directory / f"{label}.png")


def _rescale_to_ndl(values: np.ndarray, ndl: float) -> np.ndarray:
    return (values - values.mean()) * ndl / np.ptp(values)


def _sample_true_scale(name: str, rng: np.random.Generator) -> pd.Series:
    num_stimuli, ndl, _ = SETS[name]
    # The Large set has four clusters, and the others are evenly spaced.
    if name == "Large":
        positions = np.repeat(np.arange(4.0), [3, 2, 2, 3])
    else:
        positions = np.arange(num_stimuli) / 3
    positions += rng.normal(0, 0.08, num_stimuli)
    labels = [f"{name}{index + 1:02}" for index in range(num_stimuli)]
    return pd.Series(_rescale_to_ndl(positions, ndl), labels)


def _sample_correlated(
    values: np.ndarray, correlation: float, rng: np.random.Generator
) -> np.ndarray:
    """Samples a vector whose sample correlation with `values` is exactly `correlation`."""
    noise = rng.normal(size=len(values))
    columns = np.stack([np.ones_like(values), values, noise], axis=1)
    _, parallel, orthogonal = np.linalg.qr(columns).Q.T
    parallel = parallel * np.sign(parallel @ values)
    return correlation * parallel + np.sqrt(1 - correlation**2) * orthogonal


def _simulate_session(
    scale: pd.Series, omega: float, rng: np.random.Generator, *, is_inattentive: bool = False
) -> pd.DataFrame:
    """Simulates one observer: every pair `NUM_REPEATS` times, with order and sides shuffled."""
    pairs = np.tile(np.triu_indices(len(scale), 1), NUM_REPEATS)
    pairs = rng.permutation(pairs, axis=1)
    left, right = rng.permuted(pairs, axis=0)
    # Averaging over the observers' deviations divides every difference by this gain.
    gain = np.sqrt(1 + 2 * omega**2)
    observer_scale = gain * scale.to_numpy() + omega * rng.normal(size=len(scale))
    difference = observer_scale[left] - observer_scale[right]
    left_probability = 0.5 if is_inattentive else ndtr(difference)
    left_wins = rng.random(len(left)) < left_probability
    median_rt_ms = 350 if is_inattentive else 1000
    rt_ms = rng.lognormal(np.log(median_rt_ms), 0.35, len(left))
    columns = {
        "left": scale.index[left],
        "right": scale.index[right],
        "response": np.where(left_wins, "left", "right"),
        "rt_ms": rt_ms.round(),
    }
    return pd.DataFrame(columns)


def _simulate_lab_trials(
    true_scales: dict[str, pd.Series], rng: np.random.Generator
) -> pd.DataFrame:
    sessions = []
    for name, stimulus_set in SETS.items():
        for index in range(NUM_LAB_OBSERVERS):
            session = _simulate_session(true_scales[name], stimulus_set.omega, rng)
            sessions.append(session.assign(set=name, observer=f"lab{index:02}"))
    return pd.concat(sessions)


def _simulate_online_trials(
    true_scales: dict[str, pd.Series], rng: np.random.Generator
) -> pd.DataFrame:
    """Simulates a group per set and attribute. Each observer takes part in one group."""
    correlations = {"translucency": dict.fromkeys(ONLINE_NDLS, 1.0), **CUE_CORRELATIONS}
    num_observers = len(ONLINE_NDLS) * len(correlations) * NUM_ONLINE_OBSERVERS_PER_GROUP
    inattentive_indices = rng.choice(num_observers, NUM_INATTENTIVE_OBSERVERS, replace=False)
    sessions: list[pd.DataFrame] = []
    for name, ndl in ONLINE_NDLS.items():
        true_scale = true_scales[name]
        for attribute, correlation_by_set in correlations.items():
            values = _sample_correlated(true_scale.to_numpy(), correlation_by_set[name], rng)
            scale = pd.Series(_rescale_to_ndl(values, ndl), true_scale.index)
            for _ in range(NUM_ONLINE_OBSERVERS_PER_GROUP):
                index = len(sessions)
                is_inattentive = index in inattentive_indices
                session = _simulate_session(scale, ONLINE_OMEGA, rng, is_inattentive=is_inattentive)
                session = session.assign(set=name, attribute=attribute, observer=f"w{index:03}")
                sessions.append(session)
    return pd.concat(sessions)
