"""The Gaussian priors on a linear model's fixed coefficients, as precision matrices.

No response depends on the mean of a scale within a connected component, so each such mean has a
standard normal prior even where the rest is flat.
"""

import numpy as np
from jaxtyping import Float

from thurstone.core import Pairs
from thurstone.core.penalties import PADDING_WEIGHT, compute_prior_weights
from thurstone.data.comparisons import Comparisons
from thurstone.data.formula import build_formula_error, format_term
from thurstone.data.graph import build_incidence_matrix
from thurstone.solvers.formula_columns import FormulaColumns

Matrix = Float[np.ndarray, "size size"]

_RANK_TOLERANCE = 1e-11


def build_scale_precision(data: Comparisons, num_stimuli: int, scale_sd: float) -> Matrix:
    """Builds the prior of `Prior.scale_sd` on the padded scale values.

    It acts on the differences of stimuli that were shown together or, in difference scaling, of
    consecutive levels.
    """
    num_labels = len(data.labels)
    if data.task == "differences":
        first = np.arange(num_labels - 1)
        second = first + 1
    else:
        rows, slots = np.nonzero(data.stimuli >= 0)
        membership = np.zeros((num_labels, num_labels), bool)
        for column in data.stimuli.T:
            is_shown = column[rows] >= 0
            membership[column[rows][is_shown], data.stimuli[rows, slots][is_shown]] = True
        first, second = np.nonzero(np.triu(membership, 1))
    degree = np.bincount(np.concatenate([first, second]), minlength=num_labels)
    weights = compute_prior_weights(Pairs(first, second, 0, 0, 0), degree, num_labels) / scale_sd**2
    incidence = build_incidence_matrix(first, second, num_labels)
    precision = PADDING_WEIGHT * np.eye(num_stimuli)
    laplacian = (incidence.T @ (incidence * weights[:, None])).toarray()
    precision[:num_labels, :num_labels] = laplacian + _build_mean_precision(data)
    return precision


def build_formula_precision(
    formula: FormulaColumns, gram: Matrix, data: Comparisons, scale_sd: float
) -> Matrix:
    """Builds a prior that does not depend on the covariates' units.

    Each interaction of a stimulus has the standard deviation `scale_sd` per standard deviation of
    its covariate. The other columns have Zellner's g-prior, under which they together predict
    differences of the size that `scale_sd` gives two stimuli.
    """
    size = len(formula.names)
    precision = np.zeros((size, size))
    is_shared = _mask_shared_columns(formula)
    shared = np.ix_(is_shared, is_shared)
    precision[shared] = gram[:size, :size][shared] * is_shared.sum() / (2 * scale_sd**2)
    for term, block in zip(formula.terms, formula.term_slices, strict=True):
        if term.is_per_stimulus:
            # A column of zeros, for a combination of levels that never occurs, has variance 0.
            variances = formula.compute_context_sds(term) ** 2
            by_stimulus = np.eye(len(data.labels)) / scale_sd**2 + _build_mean_precision(data)
            precision[block, block] = np.kron(
                by_stimulus, np.diag(np.where(variances, variances, 1))
            )
    return precision


def check_identifiable(formula: FormulaColumns, gram: Matrix, *, has_position: bool) -> None:
    """Raises `InputError` for the first term with a column that the earlier terms reproduce.

    `gram` is that of the formula's columns, then any fixed scale values, then a constant.
    """
    size = len(formula.names)
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    correlation = gram / np.outer(norms, norms)

    def compute_rank(indices: np.ndarray) -> int:
        eigenvalues = np.linalg.eigvalsh(correlation[np.ix_(indices, indices)])
        return int((eigenvalues > _RANK_TOLERANCE).sum())

    indices = np.arange(size, len(gram) - (not has_position))
    rank = compute_rank(indices)
    for term, block in zip(formula.terms, formula.term_slices, strict=True):
        if term.is_per_stimulus:
            continue
        indices = np.append(indices, np.arange(block.start, block.stop))
        rank += len(term.names)
        if compute_rank(indices) < rank:
            raise build_formula_error(
                f"{format_term(term.term)} cannot be estimated: within a trial it is constant, or "
                "a combination of other terms. Remove it, or one of those."
            )


def _mask_shared_columns(formula: FormulaColumns) -> np.ndarray:
    return np.array([not term.is_per_stimulus for term in formula.terms for _ in term.names], bool)


def _build_mean_precision(data: Comparisons) -> Matrix:
    is_connected = data.component_index[:, None] == data.component_index
    return is_connected / is_connected.sum(axis=1)
