"""Simulated studies with many stimuli and few comparisons of each, paired in rounds."""

import itertools
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy.special import ndtr

from experiments.scaling.studies import OMEGA, Study
from thurstone import Comparisons
from thurstone.data.graph import find_components
from thurstone.study.pair_selection import select_pairs

NUM_OBSERVERS = 10

Pairing = Literal["random", "swiss", "nearest", "next_pairs"]
Shape = Literal["normal", "even", "skewed", "clusters"]


@dataclass(frozen=True)
class SparseCell:
    """A population and a design. Named observers differ, and each trial has a random one."""

    num_stimuli: int
    num_comparisons: int
    pairing: Pairing
    shape: Shape
    ndl: float
    observers: Literal["unnamed", "named"]

    @property
    def name(self) -> str:
        design = f"{self.num_stimuli}-{self.num_comparisons}-{self.pairing}"
        return f"{design}-{self.shape}-{self.ndl:g}-{self.observers}"


def list_sparse_cells() -> list[SparseCell]:
    """Lists a balanced fraction of the grid: per design, equal stimuli and each shape once."""
    cells = []
    designs = itertools.product(
        enumerate((40, 100, 200)), enumerate((10, 20)), enumerate(get_args(Pairing))
    )
    for indexed_levels in designs:
        (size_index, round_index, pairing_index), design = zip(*indexed_levels, strict=True)
        parity = size_index + round_index + pairing_index
        populations = [("even", 0.0, parity)]
        for shape_index, shape in enumerate(get_args(Shape)):
            ndl = (2.0, 3.6)[(parity + shape_index) % 2]
            populations.append((shape, ndl, round_index + pairing_index // 2 + shape_index // 2))
        for shape, ndl, observer_index in populations:
            observers = ("unnamed", "named")[observer_index % 2]
            cells.append(SparseCell(*design, shape, ndl, observers))  # type: ignore[call-arg]
    return cells


def simulate_sparse_study(cell: SparseCell, rng: np.random.Generator) -> Study:
    """Simulates `cell.num_comparisons` rounds, each with half as many trials as stimuli."""
    num_stimuli = cell.num_stimuli
    scale = _draw_scale(cell, rng)
    omega = OMEGA if cell.observers == "named" else 0.0
    deviations = omega * rng.standard_normal((NUM_OBSERVERS, num_stimuli))
    observer_scales = np.sqrt(1 + 2 * omega**2) * scale + deviations

    wins = np.zeros((num_stimuli, num_stimuli))
    rounds = []
    for _ in range(cell.num_comparisons):
        first, second = _select_round(cell.pairing, wins, rng).T
        observer = rng.integers(NUM_OBSERVERS, size=len(first))
        difference = observer_scales[observer, first] - observer_scales[observer, second]
        first_wins = rng.random(len(first)) < ndtr(difference)
        winner, loser = np.where(first_wins, [first, second], [second, first])
        np.add.at(wins, (winner, loser), 1)
        rounds.append([first, second, observer, first_wins])
    first, second, observer, first_wins = np.concatenate(rounds, axis=1)
    if find_components(first, second, num_stimuli).any():
        return simulate_sparse_study(cell, rng)

    is_named = cell.observers == "named"
    data = Comparisons(
        labels=tuple(f"S{index:03}" for index in range(num_stimuli)),
        observers=tuple(f"O{index}" for index in range(NUM_OBSERVERS)) if is_named else ("",),
        group_names=("simulated",),
        first=first,
        second=second,
        observer=observer * is_named,
        group=np.zeros_like(observer),
        counts=np.stack([first_wins, 0 * first_wins, 1 - first_wins], axis=1).astype(float),
    )
    return Study(data, scale, np.ones(num_stimuli))


def _draw_scale(cell: SparseCell, rng: np.random.Generator) -> np.ndarray:
    """Draws a mean-centred scale whose range is `cell.ndl`."""
    values: np.ndarray
    match cell.shape:
        case "normal":
            values = rng.standard_normal(cell.num_stimuli)
        case "even":
            values = np.arange(cell.num_stimuli)
        case "skewed":
            values = rng.exponential(size=cell.num_stimuli)
        case "clusters":
            values = np.arange(cell.num_stimuli) % 2
    return rng.permutation(cell.ndl * (values - values.mean()) / np.ptp(values))


def _select_round(pairing: Pairing, wins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Selects one round's pairs, where `wins[i, j]` is how often i was chosen over j so far."""
    num_stimuli = len(wins)
    trials = wins + wins.T
    margins = wins.sum(axis=1) - wins.sum(axis=0)
    match pairing:
        case "random":
            return rng.permutation(num_stimuli).reshape(-1, 2)
        case "next_pairs":
            return select_pairs(wins, num_stimuli // 2, rng)
        case "swiss":
            scores = margins
        case "nearest":
            # Ridge regression of the responses, which allows for the opponents' strength.
            scores = np.linalg.solve(np.diag(trials.sum(axis=1) + 0.5) - trials, margins)
    unpaired = np.lexsort([rng.random(num_stimuli), scores.round(9)]).tolist()
    pairs = []
    while unpaired:
        stimulus = unpaired.pop(0)
        new_opponents = (other for other in unpaired if not trials[stimulus, other])
        opponent = next(new_opponents, unpaired[0])
        unpaired.remove(opponent)
        pairs.append((stimulus, opponent))
    return rng.permuted(pairs, axis=1)
