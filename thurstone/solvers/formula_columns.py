"""The columns that a formula adds to the design matrix.

Each term's columns are the products of its stimulus part and its context part. A context is a
distinct combination of the variables that do not describe the stimulus: those of the observer, the
group, the trial and the slot.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise, product, starmap

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.sparse import csr_array, eye_array, hstack, kron

from thurstone.data.comparisons import Comparisons
from thurstone.data.formula import STIMULUS, Factor, Term, build_formula_error, format_term
from thurstone.data.indexing import encode_rows
from thurstone.errors import InputError, format_names
from thurstone.io.cells import parse_number
from thurstone.io.variables import Variable

MAX_COLUMNS = 4_000

_ELEMENTWISE_FUNCTIONS: dict[str | None, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "square": np.square,
}


@dataclass(frozen=True)
class _Encoder:
    """Converts a variable's values to a factor's columns: one per level, or one number."""

    factor: Factor
    levels: tuple[str, ...] | None = None
    drops_reference: bool = False
    center: float = 0.0
    scale: float = 1.0

    @property
    def column_names(self) -> list[str]:
        if self.levels is None:
            return [str(self.factor)]
        return [f"{self.factor}[{level}]" for level in self.levels[self.drops_reference :]]

    def encode(self, values: np.ndarray) -> Float[np.ndarray, "values columns"]:
        if self.levels is not None:
            levels = np.array(self.levels[self.drops_reference :], object)
            return (values[:, None] == levels).astype(float)
        with np.errstate(all="ignore"):
            numbers = _ELEMENTWISE_FUNCTIONS.get(self.factor.function, np.asarray)(values)
        if not np.isfinite(numbers).all():
            value = values[~np.isfinite(numbers)][0]
            raise build_formula_error(f"{self.factor} is not finite at {value:g}.")
        return (numbers[:, None] - self.center) / self.scale

    def parse_value(self, value: object) -> np.ndarray:
        """Converts a caller's value of the variable to an array of one element."""
        text = str(value)
        if self.levels is None and np.isfinite(number := parse_number(text)):
            return np.array([number])
        if self.levels is not None and text in self.levels:
            return np.array([text], object)
        expected = "a number" if self.levels is None else f"one of {format_names(self.levels)}"
        raise InputError(f"{self.factor.variable!r} must be {expected}, got {value!r}.")


@dataclass(frozen=True)
class TermColumns:
    """One term's columns, ordered by stimulus part and then by context part.

    Attributes:
        is_per_stimulus: Whether the stimulus part has a column per stimulus. The context part is
            then centred, so that the term leaves the mean scale to the stimuli's own values.
    """

    term: Term
    names: list[str]
    is_per_stimulus: bool
    stimulus_part: csr_array
    context_encoders: list[_Encoder]
    context_part: Float[np.ndarray, "contexts columns"]
    context_offset: Float[np.ndarray, " columns"]


class FormulaColumns:
    """A formula evaluated on some data.

    Attributes:
        terms: The terms that can affect a response, apart from a bare `stimulus`.
        context: The context of each row and slot.
        has_fixed_scale: Whether the formula has the term `stimulus`.
    """

    def __init__(
        self,
        data: Comparisons,
        terms: Sequence[Term],
        variables: Mapping[Factor, Variable],
    ) -> None:
        self._data = data
        self.has_fixed_scale = (STIMULUS,) in terms
        self._variables = variables

        shape = data.stimuli.shape
        slot_values = {
            factor: np.broadcast_to(values.reshape(shape[0], -1), shape).ravel()
            for factor, (kind, values) in self._variables.items()
            if kind != "stimulus"
        }
        codes = [pd.factorize(values)[0] for values in slot_values.values()]
        first_indices, context = encode_rows(codes or [np.zeros(data.stimuli.size, int)])
        self.context: Int[np.ndarray, "rows slots"] = context.reshape(shape)
        self._context_values = {key: values[first_indices] for key, values in slot_values.items()}
        self._context_weights = self._weigh_contexts(slice(None))

        present_terms = {frozenset(term) for term in [*terms, (STIMULUS,)]}
        varying_terms = [term for term in terms if not self._cancels(term)]
        if terms and not varying_terms:
            raise build_formula_error(
                "no term differs between the stimuli of a trial. A covariate of observers or "
                "trials needs an interaction, as in 'stimulus:expert'."
            )
        self.terms = [
            self._build_term(term, present_terms) for term in varying_terms if term != (STIMULUS,)
        ]

    @property
    def names(self) -> list[str]:
        """The names of all columns."""
        return [name for term in self.terms for name in term.names]

    @property
    def term_slices(self) -> list[slice]:
        """The columns of each term."""
        boundaries = accumulate((len(term.names) for term in self.terms), initial=0)
        return list(starmap(slice, pairwise(boundaries)))

    def build_matrix(self, stimulus: np.ndarray, context: np.ndarray) -> csr_array:
        """Builds the columns of the presentations with these stimuli and contexts."""
        blocks = [csr_array((len(stimulus), 0))]
        for term in self.terms:
            left = term.stimulus_part[stimulus].tocoo()
            right = term.context_part[context[left.row]]
            width = right.shape[1]
            columns = left.col[:, None] * width + np.arange(width)
            entries = (left.data[:, None] * right).ravel()
            indices = (np.repeat(left.row, width), columns.ravel())
            blocks.append(csr_array((entries, indices), (len(stimulus), len(term.names))))
        return hstack(blocks, format="csr")

    def build_mean_matrix(self, rows: np.ndarray | slice, given: Mapping[str, object]) -> csr_array:
        """Builds a row per stimulus: its mean columns in the contexts of the data's `rows`.

        `given` replaces variables of those contexts by constants.
        """
        known_names = {factor.variable for factor in self._context_values}
        if unknown_names := given.keys() - known_names:
            raise InputError(
                f"{format_names(unknown_names)} is not a covariate of observers or trials in the "
                f"formula, which has {format_names(sorted(known_names)) or 'none'}."
            )
        weights = self._weigh_contexts(rows)
        blocks = [csr_array((len(self._data.labels), 0))]
        for term in self.terms:
            context_part = self._encode_contexts(term.context_encoders, given)
            mean = weights @ context_part - term.context_offset
            blocks.append(kron(term.stimulus_part, mean[None], format="csr"))
        return hstack(blocks, format="csr")

    def compute_context_sds(self, term: TermColumns) -> Float[np.ndarray, " columns"]:
        """Computes the standard deviation over trials of a centred context part."""
        return np.sqrt(self._context_weights @ term.context_part**2)

    def _weigh_contexts(self, rows: np.ndarray | slice) -> Float[np.ndarray, " contexts"]:
        data = self._data
        slot_weights = (data.stimuli[rows] >= 0) * data.counts[rows].sum(axis=1, keepdims=True)
        weights = np.bincount(
            self.context[rows].ravel(), slot_weights.ravel(), self.context.max() + 1
        )
        return weights / weights.sum()

    def _cancels(self, term: Term) -> bool:
        """Tests whether a term is equal for all stimuli of any trial."""
        return all(factor != STIMULUS and self._variables[factor].kind == "row" for factor in term)

    def _build_term(self, term: Term, present_terms: set[frozenset[Factor]]) -> TermColumns:
        labels = self._data.labels
        is_per_stimulus = STIMULUS in term
        stimulus_encoders: list[_Encoder] = []
        context_encoders: list[_Encoder] = []
        for factor in term:
            if factor == STIMULUS:
                continue
            kind = self._variables[factor].kind
            if is_per_stimulus and kind != "row":
                raise build_formula_error(
                    f"in {format_term(term)}, 'stimulus' can interact only with covariates of "
                    f"observers or trials, and {factor.variable!r} differs within a trial."
                )
            # As in R, a factor loses its first level if the rest of the term spans that level.
            rest = tuple(other for other in term if other != factor)
            is_spanned = frozenset(rest) in present_terms or self._cancels(rest)
            encoders = stimulus_encoders if kind == "stimulus" else context_encoders
            encoders.append(self._build_encoder(factor, drops_reference=is_spanned))

        name_parts = [encoder.column_names for encoder in stimulus_encoders + context_encoders]
        if is_per_stimulus:
            name_parts.insert(0, [f"stimulus[{label}]" for label in labels])
        num_columns = np.prod([len(names) for names in name_parts], dtype=float)
        if num_columns > MAX_COLUMNS:
            raise build_formula_error(
                f"{format_term(term)} has {num_columns:,.0f} columns, and the limit is "
                f"{MAX_COLUMNS:,}."
            )
        stimulus_columns = [
            encoder.encode(self._variables[encoder.factor].values) for encoder in stimulus_encoders
        ]
        stimulus_part = csr_array(_multiply_columns(stimulus_columns, len(labels)))
        context_part = self._encode_contexts(context_encoders, {})
        offset = self._context_weights @ context_part * is_per_stimulus
        return TermColumns(
            term=term,
            names=[":".join(parts) for parts in product(*name_parts)],
            is_per_stimulus=is_per_stimulus,
            stimulus_part=eye_array(len(labels), format="csr")
            if is_per_stimulus
            else stimulus_part,
            context_encoders=context_encoders,
            context_part=context_part - offset,
            context_offset=offset,
        )

    def _build_encoder(self, factor: Factor, *, drops_reference: bool) -> _Encoder:
        kind, values = self._variables[factor]
        weights = None
        if kind != "stimulus":
            values, weights = self._context_values[factor], self._context_weights
        if len(pd.unique(values)) < 2:
            raise build_formula_error(f"{factor.variable!r} has only one value.")
        if values.dtype == object:
            if factor.function not in (None, "C"):
                raise build_formula_error(f"{factor} needs numbers, and got {values[0]!r}.")
            levels = sorted(set(values))
            numbers = [parse_number(level) for level in levels]
            if np.isfinite(numbers).all():
                levels = [levels[index] for index in np.argsort(numbers, kind="stable")]
            return _Encoder(factor, tuple(levels), drops_reference)
        if factor.function not in ("center", "scale"):
            return _Encoder(factor)
        center = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - center) ** 2, weights=weights))
        return _Encoder(factor, center=center, scale=sd if factor.function == "scale" else 1.0)

    def _encode_contexts(self, encoders: list[_Encoder], given: Mapping[str, object]) -> np.ndarray:
        columns = []
        for encoder in encoders:
            values = self._context_values[encoder.factor]
            if encoder.factor.variable in given:
                values = encoder.parse_value(given[encoder.factor.variable])
            columns.append(encoder.encode(values))
        return _multiply_columns(columns, len(self._context_weights))


def _multiply_columns(matrices: list[np.ndarray], num_rows: int) -> np.ndarray:
    """Computes the Kronecker product of each row."""

    def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (left[:, :, None] * right[:, None]).reshape(num_rows, -1)

    return reduce(multiply, matrices, np.ones((num_rows, 1)))
