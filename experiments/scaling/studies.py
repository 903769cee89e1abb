"""Simulated paired-comparison studies with known parameters.

The responses come from SciPy's normal distribution, not from the likelihood under test.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr

from thurstone import Comparisons
from thurstone.data.graph import find_components

NUM_STIMULI = 10
NUM_REPEATS = 4
# Observers who differ have this standard deviation per stimulus. At a group NDL of 1.6 their
# individual NDLs are then about twice that, the least that Wijntjes et al. report.
OMEGA = 0.7
# As in the Topmodel2007 data of Strobl, Wickelmaier and Zeileis.
DIVERSE_OMEGA = 1.2
SPACINGS = {
    "even": np.linspace(0, 1, NUM_STIMULI),
    # Four subgroups, as in that paper's Large set, with three stimuli tied at either end.
    "clustered": np.repeat(np.linspace(0, 1, 4), [3, 2, 2, 3]),
    "halves": np.repeat([0.0, 1.0], NUM_STIMULI // 2),
}


@dataclass(frozen=True)
class Cell:
    """A population and a design."""

    ndl: float
    spacing: Literal["even", "clustered", "halves"]
    num_observers: int
    observers: Literal["alike", "differing", "diverse"]
    design: Literal["full", "half", "chain"]

    @property
    def name(self) -> str:
        return f"{self.ndl:g}-{self.spacing}-{self.num_observers}-{self.observers}-{self.design}"

    @property
    def omega(self) -> float:
        return {"alike": 0.0, "differing": OMEGA, "diverse": DIVERSE_OMEGA}[self.observers]


class Study(NamedTuple):
    """Simulated data, and the scale and σ of its population, or of its only observer."""

    data: Comparisons
    scale: np.ndarray
    sigma: np.ndarray


def _select_pairs(cell: Cell, rng: np.random.Generator) -> np.ndarray:
    """Selects all pairs, neighbours only, or a random half whose graph is connected."""
    if cell.design == "chain":
        return np.stack([np.arange(NUM_STIMULI - 1), np.arange(1, NUM_STIMULI)])
    pairs = np.array(np.triu_indices(NUM_STIMULI, 1))
    while cell.design == "half":
        half = rng.permutation(pairs, axis=1)[:, : (pairs.shape[1] + 1) // 2]
        if not find_components(half[0], half[1], NUM_STIMULI).any():
            return half
    return pairs


def simulate_study(
    cell: Cell,
    rng: np.random.Generator,
    *,
    unequal_sigma: bool = False,
    deviations: np.ndarray | None = None,
) -> Study:
    """Simulates one study of `cell`.

    Args:
        unequal_sigma: Whether an observer's σ spans 0.6 to 1.4, in random order, before the mean
            of σ² is normalised to 1.
        deviations: Standard normal deviations per observer and stimulus, to share between studies.
    """
    first, second = _select_pairs(cell, rng)
    sigma = rng.permutation(
        np.linspace(0.6, 1.4, NUM_STIMULI) if unequal_sigma else np.ones(NUM_STIMULI)
    )
    sigma /= np.sqrt(np.mean(sigma**2))
    if deviations is None:
        deviations = rng.standard_normal((cell.num_observers, NUM_STIMULI))
    # Averaging Φ over the deviations adds 2ω² to the variance of every difference.
    gain = np.sqrt(1 + 2 * cell.omega**2)
    scale = cell.ndl * SPACINGS[cell.spacing]
    observer_scales = gain * scale + cell.omega * deviations
    noise = np.sqrt((sigma[first] ** 2 + sigma[second] ** 2) / 2)
    differences = observer_scales[:, first] - observer_scales[:, second]
    wins = rng.binomial(NUM_REPEATS, ndtr(differences / noise)).ravel()

    observer = np.repeat(np.arange(cell.num_observers), len(first))
    data = Comparisons(
        labels=tuple(f"S{number:02}" for number in range(1, NUM_STIMULI + 1)),
        observers=tuple(f"O{number:02}" for number in range(1, cell.num_observers + 1)),
        group_names=("simulated",),
        first=np.tile(first, cell.num_observers),
        second=np.tile(second, cell.num_observers),
        observer=observer,
        group=np.zeros_like(observer),
        counts=np.stack([wins, 0 * wins, NUM_REPEATS - wins], axis=1).astype(float),
    )
    if cell.num_observers == 1:
        return Study(data, observer_scales[0] - observer_scales[0].mean(), sigma)
    return Study(data, scale - scale.mean(), np.sqrt(sigma**2 + gain**2 - 1) / gain)
