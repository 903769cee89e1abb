"""The solver for any model: Newton's method on the whole posterior."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from thurstone.core import Pairs, Params, Posterior, log_likelihood, probabilities
from thurstone.core.arrays import Position
from thurstone.core.laplace import (
    build_objective,
    compute_hessian_products,
    compute_laplace_correction,
    replace_spreads,
)
from thurstone.core.newton import minimize_newton
from thurstone.core.psychometric import compute_curve_probabilities
from thurstone.core.terms.registry import get_enabled_terms
from thurstone.solvers.base import BATCH_ROWS, Matrix, Mode, RefitFn
from thurstone.solvers.compilation import jit_by_input_size
from thurstone.solvers.design import CountBatch
from thurstone.solvers.problem import ModelInputs, ModelSpec, Problem, build_posterior

_MAX_BATCH_SIZE = 100
# A last Newton step of this size leaves an error near 1e-4 JND.
_REFIT_TOLERANCE = 3e-3
_REFIT_MAX_RESIDUAL = 3e-3


class NewtonSolver:
    """Implements `Solver` with programs that are compiled once per `ModelSpec` and row count."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        num_padded_rows = problem.design.counts.shape[1]
        self.batch_size = int(np.clip(BATCH_ROWS // num_padded_rows, 1, _MAX_BATCH_SIZE))
        self.count_dtype: np.dtype = np.dtype(np.float64)

    def find_mode(self, spread: float = 0.0) -> Mode:
        with jax.enable_x64(True):
            return jax.device_get(_find_mode(self.problem.spec, self.problem.inputs, spread))

    def compute_hessian(self, mode: Mode) -> Matrix:
        if mode.hessian is not None:
            return mode.hessian
        return np.asarray(_compute_hessian(self.problem.spec, self.problem.inputs, mode.position))

    def evaluate_offsets(self, mode: Mode, offsets: Float[np.ndarray, "draws size"]) -> Params:
        params = _evaluate_offsets(self.problem.spec, self.problem.inputs, mode.position, offsets)
        return self.problem.design.remove_padding(params)

    def build_refit_fn(self, mode: Mode, covariance: Matrix) -> RefitFn:
        problem = self.problem
        arguments = jax.device_put((problem.inputs, mode.position, covariance))

        def refit_batch(
            counts: CountBatch, has_finite_mode: np.ndarray, sigma_prior_means: np.ndarray | None
        ) -> tuple[Params, np.ndarray]:
            counts = counts.astype(self.count_dtype)
            params, converged = _refit_batch(problem.spec, *arguments, counts, sigma_prior_means)
            return problem.design.remove_padding(params), np.asarray(converged)

        return refit_batch


def _build_curvature_model(spec: ModelSpec, inputs: ModelInputs, position: Position) -> Posterior:
    """Builds the model whose Hessian measures the uncertainty at `position`.

    With some terms the observed Hessian can be singular. The Hessian of the counts that the fit
    expects is the Fisher information, which is not.
    """
    model, _ = build_posterior(spec, inputs)
    if not any(term.needs_fisher_information for term in get_enabled_terms(spec.terms)):
        return model
    pairs = inputs.pairs
    predicted = probabilities(model.params_fn(position), pairs, link=spec.terms.link)
    first_wins, ties, second_wins = pairs.trials * predicted.T
    expected_pairs = pairs._replace(first_wins=first_wins, ties=ties, second_wins=second_wins)
    expected_model, _ = build_posterior(spec, inputs._replace(pairs=expected_pairs))
    return expected_model


@jit_by_input_size
def _find_mode(spec: ModelSpec, inputs: ModelInputs, spread: float) -> Mode:
    model, classical = build_posterior(spec, inputs)
    objective = build_objective(model, replace_spreads(model.start, spread))
    vector, converged = minimize_newton(objective.loss_fn, objective.start, objective.precondition)
    position = objective.position_fn(vector)
    params = model.params_fn(position)
    if classical is not None:
        predicted = compute_curve_probabilities(position, classical, inputs.pairs)
        return Mode(position, converged, params, params, predicted, classical=classical)

    log_evidence = None
    hessian = None
    if spec.terms.observers:
        curvature_model = _build_curvature_model(spec, inputs, position)
        correction = compute_laplace_correction(curvature_model, position)
        log_evidence = model.log_density_fn(position) + correction
    elif spec.terms.sigma:
        hessian = _compute_hessian(spec, inputs, position)
        half_log_determinant = jnp.log(jnp.diagonal(jnp.linalg.cholesky(hessian))).sum()
        log_evidence = model.log_density_fn(position) - half_log_determinant
    return Mode(
        position=position,
        converged=converged,
        observer_params=params,
        group_params=model.group_fn(position),
        probabilities=probabilities(params, inputs.pairs, link=spec.terms.link),
        log_likelihood=log_likelihood(params, inputs.pairs, link=spec.terms.link),
        log_evidence=log_evidence,
        hessian=hessian,
    )


@partial(jax.jit, static_argnums=0)
def _compute_hessian(
    spec: ModelSpec, inputs: ModelInputs, position: Position
) -> Float[Array, "size size"]:
    objective = build_objective(_build_curvature_model(spec, inputs, position), position)
    return compute_hessian_products(objective, jnp.eye(len(objective.start)))


@partial(jax.jit, static_argnums=0)
def _evaluate_offsets(
    spec: ModelSpec, inputs: ModelInputs, position: Position, offsets: Float[Array, "draws size"]
) -> Params:
    model, _ = build_posterior(spec, inputs)
    objective = build_objective(model, position)
    positions = jax.vmap(objective.position_fn)(objective.start + offsets)
    return jax.vmap(model.group_fn)(positions)


@partial(jax.jit, static_argnums=0)
def _refit_batch(
    spec: ModelSpec,
    inputs: ModelInputs,
    position: Position,
    covariance: Float[Array, "size size"],
    counts: Float[Array, "batch 3 rows"],
    sigma_prior_means: Float[Array, "batch stimuli"] | None,
) -> tuple[Params, Bool[Array, " batch"]]:
    def refit(counts: Array, sigma_prior_mean: Array | None) -> tuple[Params, Array]:
        pairs = Pairs(inputs.pairs.first, inputs.pairs.second, *counts)
        model, _ = build_posterior(spec, inputs._replace(pairs=pairs))
        objective = build_objective(model, position)

        def compute_loss(vector: Array) -> Array:
            loss = objective.loss_fn(vector)
            if sigma_prior_mean is None:
                return loss
            # A linear term shifts the mean of a standard normal prior.
            return loss - (sigma_prior_mean * objective.position_fn(vector)["sigma_z"]).sum()

        vector, converged = minimize_newton(
            compute_loss,
            objective.start,
            lambda gradient: gradient @ covariance,
            _REFIT_TOLERANCE,
            _REFIT_MAX_RESIDUAL,
        )
        return model.group_fn(objective.position_fn(vector)), converged

    return jax.vmap(refit)(counts, sigma_prior_means)
