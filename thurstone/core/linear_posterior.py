"""The priors of a linear model's fixed and random terms, and its log posterior density.

The coefficients are, in the order of the design's columns: `fixed`, and for each random term its
spread times its standard normal variables `NAME_z`. A spread's sign has no meaning.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from thurstone.core.arrays import Params, Position
from thurstone.core.likelihood import compute_row_log_likelihood
from thurstone.core.linear import (
    DesignMatrix,
    Responses,
    compute_log_probabilities,
    compute_predictors,
)
from thurstone.core.population_prior import compute_population_scale, declare_population_variables
from thurstone.core.terms.base import LogProbabilities, NormalVariable, TermContext
from thurstone.core.terms.observer_deviation import ObserverDeviation
from thurstone.core.terms.registry import get_enabled_terms
from thurstone.core.variables import (
    Variables,
    compute_penalty,
    constrain_terms,
    marginalize_terms,
)
from thurstone.settings import Prior, Task, Terms

# The spread that multiplies each vector of standard normal variables. A preconditioner conditions
# each vector on those before it.
SPREAD_OF_VARIABLES = {
    "sensitivity_z": "sensitivity_spread",
    "sigma_z": "sigma_spread",
    "scale_z": "log_scale_sd",
    "stimulus_z": "stimulus_spread",
    "group_z": "group_spread",
    "observer_z": "observer_spread",
}


class LinearSpec(NamedTuple):
    """The static description of a model, with padded sizes. It selects a compiled program.

    Attributes:
        terms: The link and the terms that act on the predictor. `observers` is not set.
        blocks: The name and size of each vector of coefficients: `fixed`, and then any of
            `scale_z` (the hierarchical prior), `stimulus_z`, `group_z` and `observer_z`.
        num_sensitivities: The number of observers if each has a sensitivity, and otherwise 0.
    """

    task: Task
    terms: Terms
    num_stimuli: int
    blocks: tuple[tuple[str, int], ...]
    num_sensitivities: int = 0

    @property
    def num_shared(self) -> int:
        """The number of coefficients before the observers' deviations."""
        return sum(size for name, size in self.blocks if name != "observer_z")


class LinearInputs(NamedTuple):
    """The traced description of a model.

    Attributes:
        fixed_precision: The inverse covariance of the zero-mean prior on `fixed`.
        scale_matrix: Maps the shared coefficients to the overall scale.
        stimulus_weights: Average over the stimuli, and ignore padding.
        observer_weights: Average over the sensitivities, and ignore padding.
    """

    design: DesignMatrix
    responses: Responses
    prior: Prior
    fixed_precision: Float[ArrayLike, "fixed fixed"]
    scale_matrix: Float[ArrayLike, "stimuli shared"]
    stimulus_weights: Float[ArrayLike, " stimuli"]
    observer_weights: Float[ArrayLike, " sensitivities"]


class Estimates(NamedTuple):
    """What results report about a position. Distances are in JNDs.

    Attributes:
        coefficients: The shared coefficients of the population of observers.
        group_params: The overall scale and the terms' parameters of that population.
        observer_params: The same as the likelihood takes them, without deviations.
        gain: The factor from `coefficients` to those of an observer with sensitivity 1.
        spreads: The standard deviation of each random term.
        sensitivity: Each observer's factor on the scale, with mean 1.
    """

    coefficients: Float[Any, " shared"]
    group_params: Params
    observer_params: Params
    gain: Float[Any, ""]
    spreads: dict[str, Any]
    sensitivity: Float[Any, " sensitivities"] | None


def compute_spread(name: str, position: Position) -> Array:
    """Computes the factor on the standard normal variables `name`."""
    value = position[SPREAD_OF_VARIABLES[name]]
    return jnp.exp(value) if name == "scale_z" else value


class LinearPosterior:
    """A linear model bound to its data. Every method is a pure function of a position.

    Attributes:
        variables: The priors of all variables except `fixed`.
    """

    def __init__(self, spec: LinearSpec, inputs: LinearInputs) -> None:
        self._spec = spec
        self._inputs = inputs
        self._terms = get_enabled_terms(spec.terms)
        # Only `NormalVariable.curvature` depends on the total information, and it is not used.
        self._context = TermContext(inputs.prior, spec.num_stimuli, 0, 1, inputs.stimulus_weights)
        self.variables: Variables = {}
        for term in self._terms:
            self.variables |= term.declare_variables(self._context)
        sizes = dict(spec.blocks[1:])
        if spec.num_sensitivities:
            sizes["sensitivity_z"] = spec.num_sensitivities
        if "scale_z" in sizes:
            self.variables |= declare_population_variables(sizes.pop("scale_z"))
        for name, size in sizes.items():
            spread_name = SPREAD_OF_VARIABLES[name]
            self.variables[name] = NormalVariable(0, 1, shape=(size,))
            self.variables[spread_name] = NormalVariable(0, getattr(inputs.prior, spread_name))

    def compute_gain(self, position: Position) -> Array | int:
        """Computes the factor by which one observer's distances exceed those that are reported.

        The reported scale is the one that predicts a new observer's choice between two stimuli.
        A difference scale is the mean of the observers' scales, as is usual in that method.
        """
        if self._spec.task != "differences" and "observer_z" in position:
            return ObserverDeviation().compute_gain(position)
        return 1

    def compute_predictors(self, position: Position) -> Float[Array, "predictors rows"]:
        """Computes the input of the link."""
        inputs = self._inputs
        coefficients = self.compute_gain(position) * self._compute_shared_coefficients(position)
        if "observer_z" in position:
            deviations = position["observer_spread"] * position["observer_z"]
            coefficients = jnp.concatenate([coefficients, deviations])
        return compute_predictors(coefficients, inputs.design, inputs.responses, self._spec.task)

    def apply_sensitivity(
        self, predictors: Array, position: Position, new_z: Array | None = None
    ) -> Array:
        """Multiplies each row's predictors by its observer's sensitivity, if the model has any.

        `new_z` replaces `sensitivity_z` by the values of new observers from the same population.
        """
        if not self._spec.num_sensitivities:
            return predictors
        sensitivity = self._compute_sensitivity(position, new_z)
        return predictors * sensitivity[self._inputs.responses.pairs.observer]

    def compute_log_probabilities(self, position: Position, offsets: Any = 0) -> LogProbabilities:
        """Computes each row's log-probabilities, with `offsets` added to its predictors."""
        predictors = self.apply_sensitivity(self.compute_predictors(position) + offsets, position)
        return self.apply_link(predictors, position)

    def apply_link(self, predictors: Array, position: Position) -> LogProbabilities:
        """Computes each row's log-probabilities from its final predictors."""
        spec = self._spec
        params = self._compute_params(position)
        return compute_log_probabilities(
            predictors, params, self._inputs.responses, spec.task, spec.terms.link
        )

    def compute_log_likelihoods(
        self, position: Position, offsets: Any = 0
    ) -> Float[Array, " rows"]:
        """Computes each row's log-likelihood, without multinomial coefficients."""
        log_probs = self.compute_log_probabilities(position, offsets)
        return compute_row_log_likelihood(log_probs, self._inputs.responses.pairs)

    def compute_log_prior(self, position: Position) -> Float[Array, ""]:
        """Computes the log prior density, up to a constant."""
        fixed = position["fixed"]
        fixed_penalty = (multiply_vector(self._inputs.fixed_precision, fixed) * fixed).sum()
        return -(fixed_penalty + compute_penalty(self.variables, position)) / 2

    def compute_log_density(self, position: Position, offsets: Any = 0) -> Float[Array, ""]:
        """Computes the log posterior density, up to a constant."""
        log_likelihood = self.compute_log_likelihoods(position, offsets).sum()
        return log_likelihood + self.compute_log_prior(position)

    def compute_estimates(self, position: Position) -> Estimates:
        """Converts a position to what results report."""
        params = self._compute_params(position)
        gain = jnp.asarray(self.compute_gain(position), params.scale.dtype)
        group_params = marginalize_terms(params, self._terms, gain)
        coefficients = self._compute_shared_coefficients(position)
        sensitivity = None
        if self._spec.num_sensitivities:
            sensitivity = self._compute_sensitivity(position)
            # The likelihood ignores the mean of `sensitivity_z`, which so keeps its prior: that
            # of the sample's mean log sensitivity about the population's.
            mean = (self._inputs.observer_weights * position["sensitivity_z"]).sum()
            factor = jnp.exp(-position["sensitivity_spread"] * mean)
            coefficients *= factor
            gain /= factor
            group_params = group_params._replace(scale=factor * group_params.scale)
        spreads = {
            spread_name: jnp.abs(position[spread_name])
            for name, spread_name in SPREAD_OF_VARIABLES.items()
            if name in position and name != "scale_z"
        }
        return Estimates(coefficients, group_params, params, gain, spreads, sensitivity)

    def _compute_shared_coefficients(self, position: Position) -> Float[Array, " shared"]:
        blocks = [position["fixed"]]
        for name, _ in self._spec.blocks[1:]:
            if name == "scale_z":
                blocks.append(compute_population_scale(position))
            elif name != "observer_z":
                blocks.append(compute_spread(name, position) * position[name])
        return jnp.concatenate(blocks)

    def _compute_params(self, position: Position) -> Params:
        coefficients = self._compute_shared_coefficients(position)
        scale = multiply_vector(self._inputs.scale_matrix, coefficients)
        gain = self.compute_gain(position)
        return constrain_terms(scale, self._terms, position, self._context, gain)

    def _compute_sensitivity(self, position: Position, new_z: Array | None = None) -> Array:
        # A geometric mean would let the vague logarithm of one careless observer move all others.
        z, spread = position["sensitivity_z"], position["sensitivity_spread"]
        mean = (self._inputs.observer_weights * jnp.exp(spread * z)).sum()
        return jnp.exp(spread * (z if new_z is None else new_z)) / mean


def multiply_vector(matrix: ArrayLike, vector: Array) -> Array:
    """Computes `matrix @ vector` at the full precision of their dtype, on any device."""
    return jnp.matmul(matrix, vector, precision="highest")
