"""Whether the responses leave a linear model's coefficients without a bound."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array, vstack
from scipy.special import chdtrc

from thurstone.core.linear import Responses
from thurstone.data.graph import find_components
from thurstone.solvers.linear_problem import LinearProblem, compute_gram_matrix
from thurstone.solvers.separation import (
    MIN_MARGIN,
    compute_dominance,
    find_separating_direction,
    is_bounded_by_population,
    list_gap_directions,
)

Directions = Float[np.ndarray, "directions shared"]

_RANK_TOLERANCE = 1e-11


def find_gap_directions(
    problem: LinearProblem, report_fn: Callable[[np.ndarray], np.ndarray]
) -> Directions:
    """Finds changes of the coefficients that make some responses more probable and none less.

    Each adds at most 1 JND to a response's predictor.

    Args:
        problem: The model and its data.
        report_fn: Maps rows of shared coefficients linearly to rows of reported values. If a value
            can rise or fall without limit, the result has the direction in which it does so most.
    """
    columns = _select_columns(problem)
    margins, counts = _build_margin_matrix(problem, columns)

    def pad_columns(directions: np.ndarray) -> Directions:
        num_after = problem.spec.num_shared - columns.start - directions.shape[1]
        return np.pad(directions, ((0, 0), (columns.start, num_after)))

    if not margins.nnz:
        return np.zeros((0, problem.spec.num_shared))
    if not problem.formula.terms and problem.data.task != "differences":
        return pad_columns(_find_graph_directions(problem, margins, counts))
    return pad_columns(_find_cone_directions(margins, lambda rows: report_fn(pad_columns(rows))))


def has_gap(directions: Float[np.ndarray, "directions stimuli"]) -> bool:
    """Tests whether any of `directions` stretches the scale of these stimuli."""
    return bool((np.ptp(directions, axis=1) > MIN_MARGIN).any())


def compute_null_p_value(problem: LinearProblem) -> float:
    """Runs the score test that all responses are random. It stays valid under separation."""
    columns = _select_columns(problem)
    responses = problem.inputs.responses
    pairs = responses.pairs
    weights = np.asarray(pairs.first_wins) - pairs.second_wins
    if responses.num_shown is not None:
        weights = (weights * _compute_slot_scores(responses)).ravel()
    score = weights @ problem.predictor_matrix[:, columns]
    gram = compute_gram_matrix(problem.matrix[:, columns], responses, problem.data)[:-1, :-1]
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    whitening, _ = _split_spectrum(gram / np.outer(norms, norms))
    statistic = ((score / norms @ whitening) ** 2).sum() / problem.data.counts.sum()
    return float(chdtrc(whitening.shape[1], statistic))


def _select_columns(problem: LinearProblem) -> slice:
    """Selects the fixed coefficients or, if there are none, the hierarchical scale values."""
    is_hierarchical = problem.structure.stimuli == "scale_z" and not problem.formula.terms
    return problem.columns["scale_z" if is_hierarchical else "fixed"]


def _find_graph_directions(
    problem: LinearProblem, margins: csr_array, counts: np.ndarray
) -> np.ndarray:
    """Finds the directions of a model whose columns are the stimuli."""
    num_stimuli = len(problem.data.labels)
    order = np.argsort(margins.data.reshape(-1, 2), axis=1)
    losers, winners = np.take_along_axis(margins.indices.reshape(-1, 2), order, axis=1).T
    dominance = compute_dominance(winners, losers, num_stimuli)
    is_bounded = dominance[losers, winners].all()
    if not is_bounded and problem.structure.stimuli == "scale_z":
        component = find_components(winners, losers, num_stimuli, strong=True)
        is_bounded = is_bounded_by_population(component, winners, losers, counts)
    return np.zeros((0, num_stimuli)) if is_bounded else list_gap_directions(dominance)


def _find_cone_directions(
    margins: csr_array, report_fn: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Maximises and minimises each reported value over the directions that lower no margin."""
    column_sizes = abs(margins).max(axis=0).toarray()
    column_factors = np.divide(1, column_sizes, np.zeros(len(column_sizes)), where=column_sizes > 0)
    margins = csr_array(margins * column_factors)
    is_constant = np.ones(margins.shape[0], bool)
    while (direction := find_separating_direction(margins, is_constant @ margins)) is not None:
        changes = is_constant * (margins @ direction)
        is_constant &= changes < min(MIN_MARGIN, changes.max())
    if is_constant.all():
        return np.zeros((0, margins.shape[1]))

    # All such directions lie in the null space of the constant margins, which is usually small
    # (Geyer 2009). `basis` spans it, less the directions that change no margin at all.
    _, null_space = _split_spectrum((margins[is_constant].T @ margins[is_constant]).toarray())
    reduced_margins = np.unique((margins[~is_constant] @ null_space).round(12), axis=0)
    whitening, _ = _split_spectrum(reduced_margins.T @ reduced_margins)
    basis = null_space @ whitening
    reduced_margins = reduced_margins @ whitening

    objectives = _normalize_rows(report_fn(np.diag(column_factors)).T)
    slopes = _normalize_rows(objectives @ basis, MIN_MARGIN * np.abs(basis).max())
    targets = np.unique(np.concatenate([slopes, -slopes]).round(9), axis=0)
    solutions = [find_separating_direction(reduced_margins, target) for target in targets]
    directions = [basis @ solution for solution in solutions if solution is not None]
    return column_factors * np.reshape(directions, (-1, len(basis)))


def _normalize_rows(matrix: np.ndarray, min_norm: float = 0) -> np.ndarray:
    """Scales the rows to unit length, and drops those no longer than `min_norm`."""
    norms = np.linalg.norm(matrix, axis=1)
    return matrix[norms > min_norm] / norms[norms > min_norm, None]


def _split_spectrum(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a basis of a Gram matrix's range, in which it is 1, and one of its null space."""
    eigenvalues, vectors = np.linalg.eigh(gram)
    is_nonzero = eigenvalues > _RANK_TOLERANCE * eigenvalues[-1]
    return vectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]), vectors[:, ~is_nonzero]


def _compute_slot_scores(responses: Responses) -> Float[np.ndarray, "slots rows"]:
    """Computes centred ranks, whose covariance under random orders is `compute_gram_matrix`'s."""
    slots = np.arange(np.shape(responses.presentations)[0])[:, None]
    num_shown = np.asarray(responses.num_shown)
    is_shown = slots < num_shown
    if responses.num_ranked is None:
        scores = is_shown * ((slots == 0) - 1.0 * (slots == 1))
    else:
        ranks = is_shown * np.minimum(slots, responses.num_ranked)
        scores = is_shown * (ranks.sum(axis=0) / num_shown - ranks)
    return scores * np.sqrt(2 * (1 - 1 / num_shown) / (scores**2).sum(axis=0))


def _build_margin_matrix(problem: LinearProblem, columns: slice) -> tuple[csr_array, np.ndarray]:
    """Builds the winner's `columns` less the loser's, and the count, per observed preference."""
    matrix = problem.predictor_matrix[:, columns]
    responses = problem.inputs.responses
    pairs = responses.pairs
    if responses.num_shown is None:
        margins = vstack([matrix, -matrix], format="csr")
        counts = (np.array([pairs.first_wins, pairs.second_wins]) + pairs.ties).ravel()
    else:
        num_slots, num_rows = np.shape(responses.presentations)
        slots, rows = np.nonzero(np.arange(1, num_slots)[:, None] < responses.num_shown)
        slots += 1
        if responses.num_ranked is None:
            # The best beats every other, and every other beats the worst.
            winners = np.concatenate([0 * slots, slots])
            losers = np.concatenate([slots, 0 * slots + 1])
            rows = np.tile(rows, 2)
        else:
            winners, losers = np.minimum(slots, np.asarray(responses.num_ranked)[rows]) - 1, slots
        margins = matrix[winners * num_rows + rows] - matrix[losers * num_rows + rows]
        counts = np.asarray(pairs.first_wins)[rows]
    margins.eliminate_zeros()
    is_observed = (counts > 0) & (np.diff(margins.indptr) > 0)
    return margins[is_observed], counts[is_observed]
