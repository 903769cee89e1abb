"""Detection of data whose likelihood has no finite maximum."""

__lazy_modules__ = ["scipy.optimize"]

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import milp
from scipy.sparse import csr_array, hstack, vstack
from scipy.sparse.csgraph import shortest_path

from thurstone.data.graph import build_incidence_matrix, find_components
from thurstone.errors import format_names
from thurstone.settings import Terms
from thurstone.solvers.design import CountBatch, Design

# Smaller changes of a predictor, in JNDs, are rounding errors. The solver's tolerance is 1e-7 per
# row, which an objective sums.
MIN_MARGIN = 1e-6
_MIN_OBJECTIVE = 1e-3
# Larger designs almost never have an unbounded effect, and their linear program is slow.
_MAX_LINEAR_PROGRAM_ROWS = 20_000
# An estimated population bounds a few stimuli that never lost in a few trials, but no more.
_MIN_LARGEST_COMPONENT_SHARE = 0.6
_MAX_OTHER_COMPONENT_SHARE = 0.2
_MAX_UNANIMOUS_TRIALS = 60


def find_strong_components(design: Design, counts: CountBatch) -> Int[np.ndarray, "batch labels"]:
    """Finds the strongly connected components of the graph of wins, for each set of counts.

    The likelihood has a maximum only if all stimuli are in one component (Ford 1957).
    """
    num_labels = design.num_labels
    pair_indices = design.pair_indices.astype(np.int32)
    offsets = num_labels * np.arange(len(counts), dtype=np.int32)[:, None, None]
    is_positive = counts > 0
    edge_indices = np.flatnonzero(is_positive[:, ::2] | is_positive[:, 1:2])
    winners = (offsets + pair_indices).take(edge_indices)
    losers = (offsets + pair_indices[::-1]).take(edge_indices)
    components = find_components(winners, losers, len(counts) * num_labels, strong=True)
    return components.reshape(-1, num_labels)


def find_dominance(design: Design) -> Bool[np.ndarray, "labels labels"]:
    """Tests whether a sequence of wins or ties leads from the row's stimulus to the column's.

    If none does, the data allows the column's value to exceed the row's by any amount.
    """
    side, row_index = np.nonzero(design.counts[::2] + design.counts[1])
    winners, losers = design.pair_indices[[side, 1 - side], row_index]
    return compute_dominance(winners, losers, design.num_labels)


def compute_dominance(
    winners: np.ndarray, losers: np.ndarray, num_stimuli: int
) -> Bool[np.ndarray, "labels labels"]:
    """Computes the reachability matrix of the graph with an edge from each winner to its loser."""
    component = find_components(winners, losers, num_stimuli, strong=True)
    size = component.max() + 1
    edges = (component[winners], component[losers])
    graph = csr_array((np.ones(len(winners)), edges), shape=(size, size))
    return np.isfinite(shortest_path(graph, "D", unweighted=True))[np.ix_(component, component)]


def list_gap_directions(dominance: np.ndarray) -> Float[np.ndarray, "directions labels"]:
    """Returns a row per set of stimuli that never lost to the rest, and can rise without limit."""
    representatives = np.unique((dominance & dominance.T).argmax(axis=1))
    return np.concatenate([dominance.T[representatives], ~dominance[representatives]]).astype(float)


def is_separated(design: Design, counts: CountBatch) -> Bool[np.ndarray, " batch"]:
    """Tests, for each set of counts, whether only a prior would keep the scale finite."""
    return np.ptp(find_strong_components(design, counts), axis=1) > 0


def find_separation(design: Design, terms: Terms, *, has_population: bool = False) -> str | None:
    """Describes in a clause what the design's own counts leave unbounded, if anything.

    With `has_population`, gaps that an estimated population of scale values bounds are ignored.
    """
    (component,) = find_strong_components(design, design.counts[None])
    if not component.any():
        if _has_unbounded_effect(design, terms):
            return "no answer limits the tie threshold or the position effect"
        return None

    data = design.data
    if has_population and is_bounded_by_population(
        component, data.first, data.second, data.counts.sum(axis=1)
    ):
        return None
    first = component[data.first]
    second = component[data.second]
    winner, loser = np.where(data.counts[:, 0] > 0, [first, second], [second, first])
    component_sizes = np.bincount(component)
    extreme_components = [
        (component_sizes[index], index, verb)
        for verb, side in [("won", winner), ("lost", loser)]
        for index in np.setdiff1d(component, side[first != second])
    ]
    _, index, verb = min(extreme_components)
    names = format_names(np.array(data.labels)[component == index])
    return f"{names} never {verb} against the other stimuli"


def is_bounded_by_population(
    component: Int[np.ndarray, " labels"], first: np.ndarray, second: np.ndarray, trials: np.ndarray
) -> bool:
    """Tests whether one strong component has most stimuli, and the others little evidence.

    Args:
        component: Each stimulus's strong component. There are at least two.
        first: The index of one stimulus of each row.
        second: The index of the other.
        trials: The number of trials of each row.
    """
    ends = component[np.array([first, second])]
    unanimous_trials = np.bincount(ends.ravel(), np.tile((ends[0] != ends[1]) * trials, 2))
    shares = np.bincount(component) / len(component)
    is_other = np.arange(len(shares)) != shares.argmax()
    return bool(
        shares.max() >= _MIN_LARGEST_COMPONENT_SHARE
        and shares[is_other].max() < _MAX_OTHER_COMPONENT_SHARE
        and unanimous_trials[is_other].max() < _MAX_UNANIMOUS_TRIALS
    )


def find_separating_direction(
    margins: csr_array | np.ndarray, objective: Float[np.ndarray, " variables"]
) -> Float[np.ndarray, " variables"] | None:
    """Maximises `objective` over the directions that add 0 to 1 to every row of `margins`.

    No response loses probability along such a direction (Konis 2007). Returns `None` if none
    raises `objective`, which must be a linear combination of the rows.
    """
    result = milp(-objective, bounds=(-np.inf, np.inf), constraints=(margins, 0, 1))
    return result.x if result.success and -result.fun > _MIN_OBJECTIVE else None


def _has_unbounded_effect(design: Design, terms: Terms) -> bool:
    """Tests whether δ or τ can change without limit, in a design whose scale alone cannot."""
    has_effects = terms.tie_threshold or terms.position
    if not has_effects or design.num_rows > _MAX_LINEAR_PROGRAM_ROWS:
        return False

    first, second = design.pair_indices
    position, threshold = (
        np.full((len(first), 1), float(is_used))
        for is_used in (terms.position, terms.tie_threshold)
    )
    incidence = build_incidence_matrix(first, second, design.num_labels)
    # The variables are the scale, δ and τ, which must not fall either.
    first_margin = hstack([incidence, position, -threshold], format="csr")
    second_margin = hstack([-incidence, -position, -threshold], format="csr")
    threshold_margin = -(first_margin + second_margin)[:1]
    has_win, has_tie, has_loss = design.counts > 0
    win_margins = [first_margin[has_win], second_margin[has_loss]]
    tie_margins = [-first_margin[has_tie], -second_margin[has_tie]]
    margins = vstack([*win_margins, *tie_margins, threshold_margin], format="csr")
    return find_separating_direction(margins, margins.sum(axis=0)) is not None
