"""Data and a choice of terms as the padded arrays of a linear model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array, diags_array, eye_array, hstack, kron, vstack

from thurstone.core import Pairs
from thurstone.core.linear import SLOT_WEIGHTS, DesignMatrix, Responses
from thurstone.core.linear_posterior import LinearInputs, LinearSpec
from thurstone.core.terms.registry import get_enabled_terms
from thurstone.data.comparisons import Comparisons
from thurstone.data.indexing import encode_rows
from thurstone.errors import InputError
from thurstone.settings import Settings
from thurstone.solvers.design import (
    MIN_PADDED_OBSERVERS,
    MIN_PADDED_ROWS,
    MIN_PADDED_STIMULI,
    round_up_to_bucket,
)
from thurstone.solvers.fixed_priors import (
    build_formula_precision,
    build_scale_precision,
    check_identifiable,
)
from thurstone.solvers.formula_columns import MAX_COLUMNS, FormulaColumns


class Structure(NamedTuple):
    """The terms of a linear model besides those of its formula.

    Attributes:
        stimuli: The block with a value per stimulus: `fixed`, `scale_z` (the hierarchical prior),
            `stimulus_z` (residuals about a formula), or `None`.
        groups: Whether each group has a deviation per stimulus.
        observers: Whether each observer has a deviation per stimulus.
        sensitivity: Whether each observer has a factor on the whole scale.
    """

    stimuli: str | None = "fixed"
    groups: bool = False
    observers: bool = False
    sensitivity: bool = False


class Cells(NamedTuple):
    """The stimuli that each group or observer was shown, sorted by owner and then by stimulus."""

    owner: Int[np.ndarray, " cells"]
    stimulus: Int[np.ndarray, " cells"]


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """A linear model of some data. Rows that the model cannot distinguish are summed.

    Attributes:
        formula: Its columns come first in the block `fixed`.
        matrix: The design matrix, with a row per presentation, and with padding.
        row_index: For each row of the data, its row of responses.
        is_swapped: Whether that row has the data's two stimuli in reverse order.
        cells: The meaning of the coefficients of `group_z` and `observer_z`.
    """

    data: Comparisons
    settings: Settings
    structure: Structure
    formula: FormulaColumns
    spec: LinearSpec
    inputs: LinearInputs
    matrix: csr_array
    row_index: Int[np.ndarray, " data_rows"]
    is_swapped: Bool[np.ndarray, " data_rows"]
    cells: dict[str, Cells]

    @cached_property
    def columns(self) -> dict[str, slice]:
        """Each block's columns."""
        return _slice_blocks(self.spec.blocks)

    @property
    def num_padded_observers(self) -> int:
        """The number of observers, with padding."""
        return round_up_to_bucket(len(self.data.observers), MIN_PADDED_OBSERVERS)

    @cached_property
    def predictor_matrix(self) -> csr_array:
        """Maps the coefficients to the flattened result of `compute_predictors`."""
        return _build_predictor_matrix(self.matrix, self.inputs.responses, self.data)

    def build_scale_matrix(
        self, rows: np.ndarray | slice, given: Mapping[str, object], group: int | None = None
    ) -> Float[np.ndarray, "labels shared"]:
        """Builds the map from the shared coefficients to the uncentred scale.

        Args:
            rows: The rows of the data whose contexts to average over.
            given: Values of covariates, in place of those of the contexts.
            group: The group whose deviations to add.
        """
        mean_columns = self.formula.build_mean_matrix(rows, given)
        matrix = _build_overall_matrix(mean_columns, self.structure, self.spec)
        if group is not None and self.structure.groups:
            cells = self.cells["group_z"]
            (indices,) = np.nonzero(cells.owner == group)
            matrix[cells.stimulus[indices], self.columns["group_z"].start + indices] = 1
        return matrix

    def omit_observer(self, observer: int) -> "LinearProblem":
        """Removes an observer's counts. The shapes stay, and so do the compiled programs."""
        is_retained = self.data.observer != observer
        responses = self.inputs.responses
        counts = _sum_counts(
            self.data.counts * is_retained[:, None],
            self.row_index,
            self.is_swapped,
            np.size(responses.pairs.first),
        )
        pairs = responses.pairs._replace(
            first_wins=counts[0], ties=counts[1], second_wins=counts[2]
        )
        return replace(self, inputs=self.inputs._replace(responses=responses._replace(pairs=pairs)))


def build_linear_problem(
    data: Comparisons,
    settings: Settings,
    structure: Structure,
    formula: FormulaColumns | None = None,
) -> LinearProblem:
    """Builds the design matrix, the responses and the priors.

    Raises:
        InputError: If the model is too large, or a term of the formula cannot be estimated.
    """
    formula = formula or FormulaColumns(data, (), {})
    terms = replace(settings.terms, observers=False)
    num_labels = len(data.labels)
    # A slot without a stimulus repeats the row's first presentation, and is masked later.
    is_shown = data.stimuli >= 0
    slot_keys = [
        np.where(is_shown, values, values[:, :1]).ravel()
        for values in np.broadcast_arrays(
            data.observer[:, None] * structure.observers,
            data.group[:, None] * structure.groups,
            data.stimuli,
            formula.context,
        )
    ]
    first_indices, presentations = encode_rows(slot_keys)
    observer, group, stimulus, context = (keys[first_indices] for keys in slot_keys)

    # For each block: each presentation's column in it, and its padded size.
    num_stimuli = round_up_to_bucket(num_labels, MIN_PADDED_STIMULI)
    indicators = {} if structure.stimuli is None else {structure.stimuli: (stimulus, num_stimuli)}
    cells = {}
    for name, owner, is_used in [
        ("group_z", group, structure.groups),
        ("observer_z", observer, structure.observers),
    ]:
        if is_used:
            indices, cell = encode_rows([owner, stimulus])
            cells[name] = Cells(owner[indices], stimulus[indices])
            indicators[name] = (cell, round_up_to_bucket(len(indices), MIN_PADDED_ROWS))
    sizes = {"fixed": len(formula.names)}
    for name, (_, size) in indicators.items():
        sizes[name] = sizes.get(name, 0) + size
    num_sensitivities = 0
    if structure.sensitivity:
        num_sensitivities = round_up_to_bucket(len(data.observers), MIN_PADDED_OBSERVERS)
    spec = LinearSpec(data.task, terms, num_stimuli, tuple(sizes.items()), num_sensitivities)
    if spec.num_shared + num_sensitivities > MAX_COLUMNS + MAX_COLUMNS // 8:
        raise InputError(
            "The stimuli, the groups' stimuli, the formula's columns and the sensitivities may "
            f"number {MAX_COLUMNS:,} in all, and this model has more."
        )

    indicator_matrices = [eye_array(size, format="csr")[cell] for cell, size in indicators.values()]
    matrix = hstack([formula.build_matrix(stimulus, context), *indicator_matrices], format="csr")
    matrix.eliminate_zeros()
    ignores_order = not any(term.depends_on_order for term in get_enabled_terms(terms))
    responses, row_index, is_swapped = _build_responses(
        data, presentations.reshape(is_shown.shape), stimulus, structure, ignores_order
    )
    prior = settings.prior_scales
    num_formula_columns = len(formula.names)
    precision = np.zeros((sizes["fixed"], sizes["fixed"]))
    if formula.terms:
        gram = compute_gram_matrix(matrix[:, : sizes["fixed"]], responses, data)
        check_identifiable(formula, gram, has_position=terms.position)
        formula_precision = build_formula_precision(formula, gram, data, prior.fixed_scale_sd)
        precision[:num_formula_columns, :num_formula_columns] = formula_precision
    if structure.stimuli == "fixed":
        scale_precision = build_scale_precision(data, num_stimuli, prior.fixed_scale_sd)
        precision[num_formula_columns:, num_formula_columns:] = scale_precision

    overall = _build_overall_matrix(formula.build_mean_matrix(slice(None), {}), structure, spec)
    inputs = LinearInputs(
        design=_pad_matrix(matrix),
        responses=responses,
        prior=prior,
        fixed_precision=precision,
        scale_matrix=np.pad(
            overall - overall.mean(axis=0), ((0, num_stimuli - num_labels), (0, 0))
        ),
        stimulus_weights=(np.arange(num_stimuli) < num_labels) / num_labels,
        observer_weights=(np.arange(num_sensitivities) < len(data.observers)) / len(data.observers),
    )
    return LinearProblem(
        data, settings, structure, formula, spec, inputs, matrix, row_index, is_swapped, cells
    )


def _slice_blocks(blocks: tuple[tuple[str, int], ...]) -> dict[str, slice]:
    stops = np.cumsum([size for _, size in blocks]).tolist()
    return {
        name: slice(stop - size, stop) for (name, size), stop in zip(blocks, stops, strict=True)
    }


def _build_overall_matrix(
    mean_columns: csr_array, structure: Structure, spec: LinearSpec
) -> Float[np.ndarray, "labels shared"]:
    """Appends the stimuli's own columns, which follow the formula's, and zeros."""
    num_labels, num_columns = mean_columns.shape
    matrix = np.eye(num_labels, spec.num_shared, num_columns) * (structure.stimuli is not None)
    matrix[:, :num_columns] = mean_columns.toarray()
    return matrix


def _pad_matrix(matrix: csr_array) -> DesignMatrix:
    row_sizes = np.diff(matrix.indptr)
    shape = (max(row_sizes.max(), 1), round_up_to_bucket(len(row_sizes), MIN_PADDED_STIMULI))
    rows = np.repeat(np.arange(len(row_sizes)), row_sizes)
    entries = np.arange(matrix.nnz) - matrix.indptr[rows]
    columns, weights = np.zeros(shape, np.int32), np.zeros(shape)
    columns[entries, rows] = matrix.indices
    weights[entries, rows] = matrix.data
    return DesignMatrix(columns, weights)


def _build_responses(
    data: Comparisons,
    presentations: Int[np.ndarray, "rows slots"],
    stimulus: Int[np.ndarray, " presentations"],
    structure: Structure,
    ignores_order: bool,
) -> tuple[Responses, np.ndarray, np.ndarray]:
    """Sums equal rows, and returns `LinearProblem.row_index` and `is_swapped` as well."""
    may_swap = ignores_order and data.task == "pairs"
    is_swapped = (presentations[:, 0] > presentations[:, 1]) & may_swap
    presentations = np.where(is_swapped[:, None], presentations[:, ::-1], presentations)
    observer = data.observer * (structure.observers or structure.sensitivity)
    sizes = {}
    if data.task not in SLOT_WEIGHTS:
        sizes["num_shown"] = (data.stimuli >= 0).sum(axis=1)
    if data.num_ranked is not None:
        sizes["num_ranked"] = data.num_ranked
    indices, row_index = encode_rows([observer, *presentations.T, *sizes.values()])
    num_rows = round_up_to_bucket(len(indices), MIN_PADDED_ROWS)
    # Padding repeats the first row, without its counts.
    indices = np.pad(indices, (0, num_rows - len(indices)), constant_values=indices[0])
    slots = np.ascontiguousarray(presentations[indices].T, np.int32)
    first, second = stimulus[slots[:2]].astype(np.int32)
    first_wins, ties, second_wins = _sum_counts(data.counts, row_index, is_swapped, num_rows)
    pairs = Pairs(first, second, first_wins, ties, second_wins, observer[indices].astype(np.int32))
    row_sizes = {name: values[indices].astype(np.int32) for name, values in sizes.items()}
    return Responses(slots, pairs, **row_sizes), row_index, is_swapped


def _sum_counts(
    counts: np.ndarray, row_index: np.ndarray, is_swapped: np.ndarray, num_rows: int
) -> Float[np.ndarray, "3 rows"]:
    ordered = np.where(is_swapped[:, None], counts[:, ::-1], counts)
    return np.array([np.bincount(row_index, column, num_rows) for column in ordered.T])


def _build_predictor_matrix(
    matrix: csr_array, responses: Responses, data: Comparisons
) -> csr_array:
    slots = np.asarray(responses.presentations)
    by_slot = matrix[slots.ravel()]
    if data.task not in SLOT_WEIGHTS:
        return by_slot
    combination = kron(SLOT_WEIGHTS[data.task][None], eye_array(slots.shape[1]), format="csr")
    return combination @ by_slot


def compute_gram_matrix(matrix: csr_array, responses: Responses, data: Comparisons) -> np.ndarray:
    """Computes the mean over trials of the products of the columns' differences within a trial.

    The last row and column are those of a constant: the effect of a position.
    """
    differences = _build_predictor_matrix(matrix, responses, data)
    pairs = responses.pairs
    trials = np.asarray(pairs.first_wins) + pairs.ties + pairs.second_wins
    weights = trials[None]
    if responses.num_shown is not None:
        # Two stimuli of a set differ by √2 times as much as one differs from the set's mean.
        slots = np.arange(len(np.asarray(responses.presentations)))[:, None]
        num_shown = np.asarray(responses.num_shown)
        mean_weights = (slots < num_shown) / num_shown
        means = hstack([diags_array(each) for each in mean_weights], format="csr") @ differences
        differences -= vstack([means] * len(slots), format="csr")
        weights = 2 * mean_weights * trials
    differences = hstack([differences, np.ones((differences.shape[0], 1))], format="csr")
    weights = weights.ravel() / trials.sum()
    return (differences.T @ (differences * weights[:, None])).toarray()
