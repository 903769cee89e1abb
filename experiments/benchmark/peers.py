"""Bradley-Terry fits by other libraries, each with its fastest documented options.

As a script, `peers.py PEER FILE RESAMPLES` does the job of `thurstone scale` on a canonical table,
and prints each group's log-odds as JSON. It imports only the library that it runs.
"""

__lazy_modules__ = [
    "arena_rank.models.bradley_terry",
    "arena_rank.utils.data_utils",
    "choix",
    "evalica",
    "statsmodels.genmod.families",
    "statsmodels.genmod.generalized_linear_model",
]

import json
import sys
from collections.abc import Callable
from typing import NamedTuple

import choix
import evalica
import numpy as np
import pandas as pd
from arena_rank.models.bradley_terry import BradleyTerry
from arena_rank.utils.data_utils import PairDataset
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

# About the step size at which the refit of one of our resamples stops.
TOLERANCE = 1e-4
MAX_ITERATIONS = 10_000

Solver = Callable[[np.ndarray, np.ndarray | None], np.ndarray]
"""Maps the wins per ordered pair, and optional initial log-odds, to the fitted log-odds."""


class WinCounts(NamedTuple):
    """`wins[observer, i]` counts the wins of `winner[i]` over `loser[i]`.

    Ordered pair `i + num_pairs` is the reverse of ordered pair `i`.
    """

    labels: np.ndarray
    winner: np.ndarray
    loser: np.ndarray
    wins: np.ndarray

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The two stimulus indices of each unordered pair."""
        num_pairs = len(self.winner) // 2
        return self.winner[:num_pairs], self.loser[:num_pairs]


class PeerFit(NamedTuple):
    """The centred maximum-likelihood log-odds of the data, and of each resample."""

    estimate: np.ndarray
    draws: np.ndarray


def encode_stimuli(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a canonical table's labels, and each row's first and second index into them."""
    codes, labels = pd.factorize(np.concatenate([table["first"], table["second"]]))
    first, second = codes.reshape(2, -1)
    return labels, first, second


def count_wins(table: pd.DataFrame, *, by_observer: bool) -> WinCounts:
    """Sums a canonical table per ordered pair. A tie is half a win for each stimulus."""
    labels, first, second = encode_stimuli(table)
    pair_codes = np.minimum(first, second) * len(labels) + np.maximum(first, second)
    unique_codes, pair_index = np.unique(pair_codes, return_inverse=True)
    num_pairs = len(unique_codes)
    observer = pd.factorize(table["observer"])[0] if by_observer else np.zeros_like(pair_index)
    num_observers = observer.max() + 1

    forward_bin = 2 * num_pairs * observer + pair_index
    first_bin = forward_bin + num_pairs * (first > second)
    second_bin = forward_bin + num_pairs * (first < second)
    half_ties = table["ties"].to_numpy() / 2
    first_wins = table["first_wins"].to_numpy() + half_ties
    second_wins = table["second_wins"].to_numpy() + half_ties
    wins = np.bincount(
        np.concatenate([first_bin, second_bin]),
        weights=np.concatenate([first_wins, second_wins]),
        minlength=2 * num_pairs * num_observers,
    )

    lower, upper = np.divmod(unique_codes, len(labels))
    winner = np.concatenate([lower, upper])
    loser = np.concatenate([upper, lower])
    return WinCounts(labels, winner, loser, wins.reshape(num_observers, -1))


def create_choix_solver(counts: WinCounts) -> Solver:
    """Iterative Luce spectral ranking on a dense matrix, with a warm start."""
    num_stimuli = len(counts.labels)
    matrix = np.zeros((num_stimuli, num_stimuli))

    def solve(wins: np.ndarray, initial: np.ndarray | None) -> np.ndarray:
        matrix[counts.winner, counts.loser] = wins
        return choix.ilsr_pairwise_dense(
            matrix, initial_params=initial, tol=TOLERANCE, max_iter=MAX_ITERATIONS
        )

    return solve


def create_evalica_solver(counts: WinCounts) -> Solver:
    """The Rust solver on weighted rows, with a prepared index. It has no warm start."""
    index = pd.RangeIndex(len(counts.labels))
    outcomes = [evalica.Winner.X] * len(counts.winner)

    def solve(wins: np.ndarray, _initial: np.ndarray | None) -> np.ndarray:
        result = evalica.bradley_terry(
            counts.winner,
            counts.loser,
            outcomes,
            index,
            wins,
            tolerance=TOLERANCE,
            limit=MAX_ITERATIONS,
        )
        scores = result.scores.sort_index()
        return np.log(scores.to_numpy())

    return solve


def create_statsmodels_solver(counts: WinCounts) -> Solver:
    """A binomial GLM on the pairs' counts, by Newton's method from a warm start."""
    first, second = counts.pairs
    # The first stimulus is the reference level, so it has no column.
    indicators = np.eye(len(counts.labels))[:, 1:]
    design = indicators[first] - indicators[second]

    def solve(wins: np.ndarray, initial: np.ndarray | None) -> np.ndarray:
        outcomes = wins.reshape(2, -1).T
        has_trials = outcomes.any(axis=1)
        model = GLM(outcomes[has_trials], design[has_trials], Binomial())
        start_params = None if initial is None else initial[1:] - initial[0]
        result = model.fit(
            start_params, method="newton", max_start_irls=0, tol=TOLERANCE, skip_hessian=True
        )
        return np.append(0, result.params)

    return solve


def create_arena_rank_solver(counts: WinCounts) -> Solver:
    """L-BFGS in JAX on the pairs' win proportions, without intervals."""
    pairs = np.stack(counts.pairs, axis=1).astype(np.int32)

    def solve(wins: np.ndarray, _initial: np.ndarray | None) -> np.ndarray:
        first_wins, second_wins = wins.reshape(2, -1)
        totals = first_wins + second_wins
        weights = np.ones(len(pairs))
        dataset = PairDataset(counts.labels, pairs, first_wins / totals, totals, weights, totals)
        model = BradleyTerry(len(counts.labels)).fit(dataset)
        return np.asarray(model.params["ratings"])

    return solve


SOLVER_FACTORIES = {
    "choix": create_choix_solver,
    "evalica": create_evalica_solver,
    "statsmodels": create_statsmodels_solver,
    "arena-rank": create_arena_rank_solver,
}


def fit_peer(peer: str, counts: WinCounts, num_resamples: int = 0) -> PeerFit:
    """Fits `counts`, and `num_resamples` resamples of its observers, with the library `peer`."""
    solve = SOLVER_FACTORIES[peer](counts)
    estimate = solve(counts.wins.sum(axis=0), None)
    num_observers = len(counts.wins)
    probabilities = np.full(num_observers, 1 / num_observers)
    rng = np.random.default_rng(0)
    resample_weights = rng.multinomial(num_observers, probabilities, num_resamples)
    # Keeps the log-odds finite in a resample in which a stimulus never loses.
    pseudocount = 0.3 / len(counts.labels) ** 2
    draws = [solve(weights @ counts.wins + pseudocount, estimate) for weights in resample_weights]
    log_odds = np.array([estimate, *draws])
    log_odds -= log_odds.mean(axis=1, keepdims=True)
    return PeerFit(log_odds[0], log_odds[1:])


def main(peer: str, path: str, num_resamples: int) -> None:
    """Prints each group's log-odds and, with resamples, the 95% interval of their range."""
    table = pd.read_csv(path, dtype={"first": str, "second": str})
    records = []
    for _, group in table.groupby("group", dropna=False):
        counts = count_wins(group, by_observer=num_resamples > 0)
        estimate, draws = fit_peer(peer, counts, num_resamples)
        ranges = np.ptp(draws, axis=1)
        interval = np.quantile(ranges, [0.025, 0.975]).tolist() if num_resamples else None
        scale = dict(zip(counts.labels, estimate, strict=True))
        records.append({"scale": scale, "range": interval})
    print(json.dumps(records))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
