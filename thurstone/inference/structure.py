"""The choice of a linear model's random terms, from the data and the caller's arguments."""

from dataclasses import dataclass, replace

import numpy as np

from thurstone.data.comparisons import Comparisons
from thurstone.data.formula import STIMULUS, Factor, parse_formula
from thurstone.data.indexing import encode_rows
from thurstone.errors import InputError, Parameter
from thurstone.inference.clusters import is_clustered
from thurstone.inference.design_classes import is_sparse, uses_hierarchical_prior
from thurstone.io.covariates import CovariateSource
from thurstone.io.variables import mark_columns_used, resolve_variables
from thurstone.settings import Settings
from thurstone.solvers.formula_columns import FormulaColumns
from thurstone.solvers.linear_problem import LinearProblem, Structure, build_linear_problem

# An observer's deviation differs from noise only in that it recurs in another trial.
_MIN_REPEATED_PROPORTION = 0.05


@dataclass(frozen=True, eq=False)
class ModelArguments:
    """The arguments of `fit_model` that `fit` does not have."""

    formula: str | None = None
    stimulus_table: CovariateSource | None = None
    observer_table: CovariateSource | None = None
    residuals: bool = True
    sensitivity: bool | None = None


def build_model_problem(
    data: Comparisons, settings: Settings, arguments: ModelArguments | None = None
) -> LinearProblem:
    """Builds the model with every random term that the data can inform.

    Raises:
        InputError: If the formula or a table is invalid, or an argument has no effect.
    """
    arguments = arguments or ModelArguments()
    if not data.tie_share:
        settings = replace(settings, ties="half")
    terms = [] if arguments.formula is None else parse_formula(arguments.formula)
    variables = resolve_variables(data, terms, arguments.stimulus_table, arguments.observer_table)
    data = mark_columns_used(data, variables)
    formula = FormulaColumns(data, terms, variables)

    stimuli: str | None
    if all(variable.kind != "stimulus" for variable in variables.values()):
        stimuli = "scale_z" if _is_population_needed(data, settings) else "fixed"
    elif formula.has_fixed_scale:
        stimuli = "fixed"
    else:
        stimuli = "stimulus_z" if arguments.residuals else None
    has_fixed_groups = any(set(term) == {STIMULUS, Factor("group")} for term in terms)
    has_observers = is_clustered(data, settings)
    sensitivity = arguments.sensitivity
    if sensitivity is None:
        sensitivity = has_observers and data.task == "differences"
    if sensitivity and data.num_observers < 2:
        raise InputError(Parameter("sensitivity", True), " needs two or more named observers.")
    structure = Structure(
        stimuli=stimuli,
        groups=arguments.residuals and not has_fixed_groups and _has_shared_stimuli(data),
        observers=has_observers and (data.task == "pairs" or _has_repeated_stimuli(data)),
        sensitivity=sensitivity,
    )
    return build_linear_problem(data, settings, structure, formula)


def _is_population_needed(data: Comparisons, settings: Settings) -> bool:
    if data.task == "pairs":
        return uses_hierarchical_prior(data.pool_groups(), settings)
    if data.task == "differences" or not settings.estimates_population:
        return False
    # An order of n stimuli says about as much as n - 1 pairs do.
    num_pairs = ((data.stimuli >= 0).sum(axis=1) - 1) @ data.counts.sum(axis=1)
    return bool(is_sparse(len(data.labels), num_pairs))


def _count_cell_rows(data: Comparisons, owner: np.ndarray) -> np.ndarray:
    """Counts the slots of each combination of an owner and a stimulus that occurs."""
    rows, slots = np.nonzero(data.stimuli >= 0)
    return np.bincount(encode_rows([owner[rows], data.stimuli[rows, slots]])[1])


def _has_shared_stimuli(data: Comparisons) -> bool:
    return len(data.group_names) > 1 and len(_count_cell_rows(data, data.group)) > len(data.labels)


def _has_repeated_stimuli(data: Comparisons) -> bool:
    return bool((_count_cell_rows(data, data.observer) > 1).mean() >= _MIN_REPEATED_PROPORTION)
