"""Positions of a linear model, and what they imply. They are a posterior, a prior or one mode."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from thurstone.core import Params
from thurstone.core.linear_posterior import Estimates, LinearInputs, LinearPosterior, LinearSpec
from thurstone.solvers.linear_problem import LinearProblem

# Per draw and row, a value for each of first wins, tie and second wins.
ResponseArray = Float[np.ndarray, "draws rows 3"]

MAX_PREDICTED_ROWS = 100_000_000
# Programs take this many draws at a time, so that any number of draws shares them.
BATCH_SIZE = 20
# These programs do too little arithmetic to repay optimisation.
_UNOPTIMIZED = {"xla_backend_optimization_level": 0}


class RowPredictions(NamedTuple):
    """A batch of predictions for each row of the data.

    Attributes:
        log_probabilities: Of each response. For a choice from a set, the first is that of the
            observed order, and the others have no meaning.
        values: For a choice from a set, the value of each slot in JNDs.
    """

    log_probabilities: ResponseArray
    values: Float[np.ndarray, "draws rows slots"]

    @property
    def probabilities(self) -> ResponseArray:
        """The probabilities, normalised exactly."""
        probabilities = np.exp(self.log_probabilities)
        return probabilities / probabilities.sum(axis=-1, keepdims=True)

    def compute_log_likelihoods(self, counts: np.ndarray) -> Float[np.ndarray, "draws rows"]:
        """Weights the log-probabilities by `counts`, without multinomial coefficients."""
        return (np.where(counts > 0, self.log_probabilities, 0) * counts).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Draws:
    """Positions along the first axis of each variable.

    Attributes:
        seed: Seeds the deviations that no trial informs, and all simulations.
        is_mode: Whether the only position is a mode.
    """

    problem: LinearProblem
    positions: dict[str, np.ndarray]
    seed: int
    is_mode: bool = False

    def __len__(self) -> int:
        return len(self.positions["fixed"])

    @cached_property
    def estimates(self) -> Estimates:
        """What results report, without the padding of stimuli and observers."""
        # The estimates depend on whether there are deviations, and not on their values.
        positions = {
            name: values[:, :0] if name == "observer_z" else values
            for name, values in self.positions.items()
        }
        batches = map_batches(_compute_estimates, self.problem, positions, np.arange(len(self)))
        estimates = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
        data = self.problem.data

        def remove_padding(params: Params) -> Params:
            sigma = None if params.sigma is None else params.sigma[:, : len(data.labels)]
            return params._replace(scale=params.scale[:, : len(data.labels)], sigma=sigma)

        sensitivity = estimates.sensitivity
        return estimates._replace(
            group_params=remove_padding(estimates.group_params),
            observer_params=remove_padding(estimates.observer_params),
            sensitivity=None if sensitivity is None else sensitivity[:, : len(data.observers)],
        )

    def predict_rows(self, indices: np.ndarray | None = None) -> Iterator[RowPredictions]:
        """Yields the predictions of the draws with `indices`, or of all, in batches."""
        problem = self.problem
        indices = np.arange(len(self)) if indices is None else indices
        outcomes = np.where(problem.is_swapped[:, None], [2, 1, 0], [0, 1, 2])
        cells = (
            outcomes * np.size(problem.inputs.responses.pairs.first) + problem.row_index[:, None]
        )
        for log_probs, values in map_batches(_predict_rows, problem, self.positions, indices):
            by_row = log_probs.reshape(len(log_probs), -1)[:, cells]
            yield RowPredictions(by_row, values[..., problem.row_index].swapaxes(1, 2))

    def compute_observer_deviations(self, observer: int) -> Float[np.ndarray, "draws stimuli"]:
        """Computes what an observer adds to the scale, in JNDs.

        A stimulus that the observer was not shown gets a draw from the prior, or 0 at a mode.
        """
        shape = (len(self), len(self.problem.data.labels))
        if not self.problem.structure.observers:
            return np.zeros(shape)
        z = np.random.default_rng([self.seed, observer]).standard_normal(shape)
        if self.is_mode:
            z[:] = 0
        cells = self.problem.cells["observer_z"]
        (indices,) = np.nonzero(cells.owner == observer)
        z[:, cells.stimulus[indices]] = self.positions["observer_z"][:, indices]
        return self.positions["observer_spread"][:, None] * z

    def compute_deviations(self) -> Float[np.ndarray, "draws observers stimuli"]:
        """Runs `compute_observer_deviations` for every observer."""
        observers = range(len(self.problem.data.observers))
        return np.stack([self.compute_observer_deviations(index) for index in observers], axis=1)


def map_batches(
    compiled_fn: Callable[..., Any],
    problem: LinearProblem,
    positions: dict[str, np.ndarray],
    indices: Int[np.ndarray, " draws"],
) -> Iterator[Any]:
    """Yields `compiled_fn(spec, inputs, batch)` in float64, for each batch of the draws."""
    with jax.enable_x64(True):
        inputs = jax.device_put(problem.inputs)
    for start in range(0, len(indices), BATCH_SIZE):
        batch_indices = indices[start : start + BATCH_SIZE]
        padded = np.resize(batch_indices, BATCH_SIZE)
        batch = {name: values[padded].astype(float) for name, values in positions.items()}
        with jax.enable_x64(True):
            outputs = compiled_fn(problem.spec, inputs, batch)
        yield jax.tree.map(partial(_take_leading, len(batch_indices)), outputs)


def draw_from_prior(problem: LinearProblem, num_draws: int, seed: int) -> Draws | None:
    """Draws positions from the prior. Returns `None` if it is improper, or its draws overflow."""
    if problem.settings.has_flat_prior:
        return None
    rng = np.random.default_rng(seed)
    variables = LinearPosterior(problem.spec, problem.inputs).variables
    with jax.enable_x64(True):
        positions = {
            name: rng.normal(variable.mean, variable.sd, (num_draws, *variable.shape))
            for name, variable in variables.items()
        }
    eigenvalues, vectors = np.linalg.eigh(problem.inputs.fixed_precision)
    noise = rng.standard_normal((num_draws, len(eigenvalues)))
    with np.errstate(all="ignore"):
        positions["fixed"] = noise / np.sqrt(eigenvalues) @ vectors.T
    draws = Draws(problem, positions, seed)
    is_finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(draws.estimates))
    return draws if is_finite else None


def _take_leading(count: int, values: jax.Array) -> np.ndarray:
    return np.asarray(values)[:count]


@partial(jax.jit, static_argnums=0, compiler_options=_UNOPTIMIZED)
def _compute_estimates(spec: LinearSpec, inputs: LinearInputs, positions: Any) -> Estimates:
    return jax.vmap(LinearPosterior(spec, inputs).compute_estimates)(positions)


@partial(jax.jit, static_argnums=0)
def _predict_rows(spec: LinearSpec, inputs: LinearInputs, positions: Any) -> tuple:
    posterior = LinearPosterior(spec, inputs)

    def predict(position: Any) -> tuple:
        predictors = posterior.apply_sensitivity(posterior.compute_predictors(position), position)
        first, tie, second = posterior.apply_link(predictors, position)
        tie = jnp.full_like(first, -jnp.inf) if tie is None else tie
        return jnp.stack([first, tie, second]), predictors

    return jax.lax.map(predict, positions)
