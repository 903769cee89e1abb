"""The scales and coefficients that a linear model's draws imply, in the caller's unit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from thurstone.core import Params
from thurstone.errors import InputError
from thurstone.inference.draws import Draws
from thurstone.settings import UNITS_PER_JND
from thurstone.solvers.linear_problem import LinearProblem

Scales = Float[np.ndarray, "draws stimuli"]


@dataclass(frozen=True, eq=False)
class ScaleView:
    """One scale of a model: the overall one or a group's, at mean or at `given` covariates."""

    problem: LinearProblem
    group: int | None = None
    given: Mapping[str, object] = field(default_factory=dict)

    @cached_property
    def rows(self) -> np.ndarray:
        """A mask of the data's rows that belong to the scale."""
        data = self.problem.data
        return np.full(len(data.group), True) if self.group is None else data.group == self.group

    @cached_property
    def stimuli(self) -> Int[np.ndarray, " stimuli"]:
        """The indices of the stimuli that those rows show."""
        data = self.problem.data
        stimuli = np.unique(data.stimuli[self.rows])
        stimuli = stimuli[stimuli >= 0]
        if np.ptp(data.component_index[stimuli]):
            raise InputError(
                "The groups have separate stimuli, so there is no overall scale. "
                "Each of `groups` has its own."
            )
        return stimuli

    def compute_scale(self, draws: Draws) -> Scales:
        """Computes the mean-centred scale values in JNDs."""
        return self.project(draws.estimates.coefficients)

    def project(self, coefficients: Float[np.ndarray, "draws shared"]) -> Scales:
        """Maps shared coefficients, or changes of them, to mean-centred scale values."""
        return coefficients @ self._build_matrix(self.rows).T

    def compute_params(self, draws: Draws) -> Params:
        """Computes the parameters that predict a new observer's responses."""
        params = draws.estimates.group_params
        sigma = None if params.sigma is None else params.sigma[:, self.stimuli]
        return params._replace(scale=self.compute_scale(draws), sigma=sigma)

    def compute_observer_scale(self, draws: Draws, observer: int) -> Scales:
        """Computes one observer's scale, in JNDs of that observer's own noise."""
        estimates = draws.estimates
        matrix = self._build_matrix(self.rows & (self.problem.data.observer == observer))
        scale = estimates.gain[:, None] * (estimates.coefficients @ matrix.T)
        scale += draws.compute_observer_deviations(observer)[:, self.stimuli]
        if estimates.sensitivity is not None:
            scale *= estimates.sensitivity[:, observer, None]
        return scale

    def convert_scale(self, scale: Scales) -> Scales:
        """Applies the unit and the origin: the anchor, the lowest MLDS level or the mean."""
        settings = self.problem.settings
        labels = [self.problem.data.labels[index] for index in self.stimuli]
        if settings.anchor in labels:
            origin = scale[..., labels.index(settings.anchor)]
        elif self.problem.data.task == "differences":
            origin = scale[..., 0]
        else:
            origin = scale.mean(axis=-1)
        return (scale - origin[..., None]) * UNITS_PER_JND[settings.unit]

    def _build_matrix(self, rows: np.ndarray) -> Float[np.ndarray, "stimuli shared"]:
        matrix = self.problem.build_scale_matrix(rows, self.given, self.group)[self.stimuli]
        return matrix - matrix.mean(axis=0)


def convert_coefficients(
    problem: LinearProblem, coefficients: Float[np.ndarray, "draws shared"]
) -> Float[np.ndarray, "draws columns"]:
    """Selects the formula's coefficients, and applies the unit.

    The interactions of the stimuli are centred within each component, as scale values are.
    """
    component_index = problem.data.component_index
    is_connected = component_index[:, None] == component_index
    centering = np.eye(len(is_connected)) - is_connected / is_connected.sum(axis=1)
    blocks = [coefficients[:, :0]]
    for term, columns in zip(problem.formula.terms, problem.formula.term_slices, strict=True):
        block = coefficients[:, columns]
        if term.is_per_stimulus:
            by_stimulus = block.reshape(len(block), len(centering), term.context_part.shape[1])
            block = (centering @ by_stimulus).reshape(block.shape)
        blocks.append(block)
    return np.hstack(blocks) * UNITS_PER_JND[problem.settings.unit]
