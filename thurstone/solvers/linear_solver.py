"""The mode of a linear model and its Laplace approximation, by Newton's method on sparse matrices.

One small compiled program gives the gradient and a Hessian-vector product. The observers'
deviations, which are most of the variables, are eliminated by a sparse factorisation.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.sparse import csc_array, csr_array, eye_array, hstack

from thurstone.core.linear_posterior import (
    SPREAD_OF_VARIABLES,
    LinearInputs,
    LinearPosterior,
    LinearSpec,
)
from thurstone.errors import InputError
from thurstone.solvers.compilation import jit_by_input_size
from thurstone.solvers.linear_problem import LinearProblem
from thurstone.solvers.sparse_hessian import SparseHessian

type HostPosition = dict[str, np.ndarray]

_MAX_ITERATIONS = 200
_MAX_QUASI_NEWTON_STEPS = 16
_MAX_BACKTRACKS = 40
_INITIAL_SPREAD = 0.5
_INITIAL_SIGMA_SPREAD = 0.3
_MAX_LOG_SPREAD_STEP = 1.0
# A mode is unbounded if it leaves some predictor with a variance above this, in JND².
_MAX_VARIANCE = 1e10


class _Derivatives(NamedTuple):
    """Of the negative log posterior. `row_product` is the Hessian product for the predictors."""

    loss: Any
    log_prior: Any
    gain: Any
    gradient: Any
    product: Any
    row_product: Any
    log_probabilities: Any


@dataclass(frozen=True, eq=False)
class LaplaceApproximation:
    """A mode at fixed spreads, and the curvature there.

    Attributes:
        position: All variables. The hierarchical prior's population is Gaussian.
        prior_sds: The prior standard deviations of the variables that are held fixed.
        slices: The indices in `hessian` of each of the other variables.
        multipliers: The factor from each variable of a block to its coefficient.
        num_effective: For each random term, the number of its variables that the data determines.
        log_likelihood: At `position`, in nats.
    """

    position: HostPosition
    prior_sds: dict[str, float]
    slices: dict[str, slice]
    hessian: SparseHessian
    multipliers: Float[np.ndarray, " columns"]
    num_effective: dict[str, float]
    log_likelihood: float


def get_spread(name: str, position: HostPosition) -> float:
    """Returns the factor on the standard normal variables `name`."""
    value = float(position[SPREAD_OF_VARIABLES[name]])
    return math.exp(value) if name == "scale_z" else value


def approximate_linear_posterior(
    problem: LinearProblem, tolerance: float, max_spread_updates: int = _MAX_ITERATIONS
) -> LaplaceApproximation:
    """Alternates Newton steps with MacKay's (1992) fixed-point updates of the spreads.

    Args:
        problem: The model and its data.
        tolerance: The relative change of the spreads, and the Newton step, at which to stop.
            Without spreads, the step must be below a tenth of it.
        max_spread_updates: After this many, the spreads stay as they are.

    Raises:
        InputError: If no finite mode is found.
    """
    with jax.enable_x64(True):
        solver = _LinearSolver(problem)
        step_tolerance = tolerance if solver.has_spreads else tolerance / 10
        for iteration in range(_MAX_ITERATIONS):
            approximation, step_size = solver.descend(step_tolerance / 10)
            if not solver.is_bounded(approximation):
                break
            change = solver.update_spreads(approximation) if iteration < max_spread_updates else 0
            if change < tolerance and step_size < step_tolerance:
                return (
                    solver.linearize_noise(approximation) if solver.holds_noise else approximation
                )
    advice = "Use the default prior." if problem.settings.has_flat_prior else "Try a simpler model."
    raise InputError(f"The fit did not converge: the data does not bound it. {advice}")


class _LinearSolver:
    """The state of the iteration.

    The vector of variables has the terms' variables, and then those of the design's blocks.
    """

    def __init__(self, problem: LinearProblem) -> None:
        self._problem = problem
        self._inputs = jax.device_put(problem.inputs)
        self._variables: dict[str, Any] = LinearPosterior(problem.spec, problem.inputs).variables
        self._random_names = [name for name in SPREAD_OF_VARIABLES if name in self._variables]
        self._position = {
            name: np.full(variable.shape, variable.mean, float)
            for name, variable in self._variables.items()
        }
        blocks = dict(problem.spec.blocks)
        self._position["fixed"] = np.zeros(blocks["fixed"])
        held_values = {SPREAD_OF_VARIABLES[name]: _INITIAL_SPREAD for name in self._random_names}
        if problem.spec.terms.sigma:
            held_values["sigma_spread"] = _INITIAL_SIGMA_SPREAD
        if "scale_z" in blocks:
            held_values |= dict.fromkeys(["log_scale_sd", "skewness", "log_tail_weight"], 0.0)
        self._position |= {name: np.array(value) for name, value in held_values.items()}
        self._prior_sds = {
            name: np.asarray(self._variables[name].sd).item() for name in held_values
        }

        names = [name for name in self._variables if name not in held_values | blocks]
        self._num_term_variables = sum(self._position[name].size for name in names)
        self._slices = {}
        size = 0
        for name in [*names, *blocks]:
            self._slices[name] = slice(size, size + self._position[name].size)
            size = self._slices[name].stop
        self._size = size
        num_rows = np.size(problem.inputs.responses.pairs.first)
        self._predictor_shape = (problem.predictor_matrix.shape[0] // num_rows, num_rows)
        fixed_columns = problem.matrix[:, problem.columns["fixed"]].tocoo()
        # A fixed coefficient depends on its covariate's unit, and its effect in JNDs does not.
        self._effect_sizes = np.ones(size)
        self._effect_sizes[self._slices["fixed"]] = 0
        fixed_indices = self._slices["fixed"].start + fixed_columns.col
        np.maximum.at(self._effect_sizes, fixed_indices, np.abs(fixed_columns.data))
        # With random coefficients, the mode would shrink some σ until those fit every response.
        self.holds_noise = problem.spec.terms.sigma and len(blocks) > 1
        self._is_free = np.ones(size, bool)
        if self.holds_noise:
            self._is_free[self._slices["sigma_z"]] = False
        self.has_spreads = bool(self._random_names)

    def descend(self, tolerance: float) -> tuple[LaplaceApproximation, float]:
        """Takes a Newton step at the present spreads, and then L-BFGS steps from its Hessian.

        Returns:
            The approximation, and the largest change of a variable in the Newton step.
        """
        derivatives = self._evaluate(self._position)
        multipliers = self._compute_multipliers(float(derivatives.gain))
        hessian = self._build_hessian(multipliers)
        secants: list[tuple[np.ndarray, np.ndarray]] = []
        step_sizes = []
        for _ in range(_MAX_QUASI_NEWTON_STEPS):
            gradient = self._flatten(derivatives.gradient) * self._is_free
            step = -_solve_with_secants(hessian, secants, gradient)
            step_sizes.append(float(np.abs(step * self._effect_sizes).max()))
            step, derivatives = self._search_line(step, derivatives)
            if step_sizes[-1] < tolerance:
                break
            gradient_change = self._flatten(derivatives.gradient) * self._is_free - gradient
            if step @ gradient_change > 0:
                secants.append((step, gradient_change))
        approximation = LaplaceApproximation(
            dict(self._position),
            self._prior_sds,
            self._slices,
            hessian,
            multipliers,
            self._count_effective_variables(hessian),
            float(-derivatives.loss - derivatives.log_prior),
        )
        return approximation, step_sizes[0]

    def update_spreads(self, approximation: LaplaceApproximation) -> float:
        """Moves each log spread toward its marginal mode, and returns the largest change."""
        max_change = 0.0
        for name, num_effective in approximation.num_effective.items():
            if name == "sigma_z" and self.holds_noise:
                continue
            spread_name = SPREAD_OF_VARIABLES[name]
            value = float(self._position[spread_name])
            variable = self._variables[spread_name]
            # The derivative of the log prior density of the log spread.
            prior_slope = float((variable.mean - value) / variable.sd**2)
            if name != "scale_z":
                prior_slope = 1 + value * prior_slope
            z = self._position[name]
            upward = 1 + z @ z + max(prior_slope, 0)
            downward = 1 + num_effective + max(-prior_slope, 0)
            limit = _MAX_LOG_SPREAD_STEP
            change = float(np.clip(math.log(upward / downward) / 2, -limit, limit))
            new_value = value + change if name == "scale_z" else value * math.exp(change)
            self._position[spread_name] = np.array(new_value)
            self._position[name] = z * math.exp(-change)
            max_change = max(max_change, abs(change))
        return max_change

    def linearize_noise(self, approximation: LaplaceApproximation) -> LaplaceApproximation:
        """Frees the σ that were held equal, and takes one step of Fisher scoring. Call it last."""
        self._position = approximation.position
        derivatives = self._evaluate(self._position)
        responses = self._problem.inputs.responses
        trials = np.asarray(responses.pairs.trials)
        first_wins, ties, second_wins = (
            0 * trials if each is None else trials * np.exp(each)
            for each in derivatives.log_probabilities
        )
        # The Hessian of the expected counts is the Fisher information.
        pairs = responses.pairs._replace(first_wins=first_wins, ties=ties, second_wins=second_wins)
        self._inputs = self._inputs._replace(responses=responses._replace(pairs=pairs))
        self._is_free[:] = True
        hessian = self._build_hessian(approximation.multipliers)
        vector = self._flatten(self._position) - hessian.solve(self._flatten(derivatives.gradient))
        return replace(
            approximation,
            position=self._unflatten(vector, self._position),
            hessian=hessian,
            num_effective=self._count_effective_variables(hessian),
        )

    def is_bounded(self, approximation: LaplaceApproximation) -> bool:
        """Tests that rounding has not stalled a fit whose mode is at infinity."""
        fixed = self._slices["fixed"]
        variances = approximation.hessian.covariance.diagonal()[fixed]
        return bool((variances * self._effect_sizes[fixed] ** 2 < _MAX_VARIANCE).all())

    def _count_effective_variables(self, hessian: SparseHessian) -> dict[str, float]:
        if not self._random_names:
            return {}
        shrinkage = (1 - hessian.estimate_variances()).clip(0)
        return {name: float(shrinkage[self._slices[name]].sum()) for name in self._random_names}

    def _search_line(
        self, step: np.ndarray, derivatives: _Derivatives
    ) -> tuple[np.ndarray, _Derivatives]:
        """Halves `step` until it does not raise the loss, and takes it."""
        max_loss = derivatives.loss + 1e-12 * abs(derivatives.loss)
        for _ in range(_MAX_BACKTRACKS):
            position = self._unflatten(self._flatten(self._position) + step, self._position)
            candidate = self._evaluate(position)
            if candidate.loss <= max_loss:
                self._position = position
                return step, candidate
            step = step / 2
        return 0 * step, derivatives

    def _flatten(self, position: HostPosition) -> np.ndarray:
        return np.concatenate([np.ravel(position[name]) for name in self._slices])

    def _unflatten(self, vector: np.ndarray, template: HostPosition) -> HostPosition:
        return template | {
            name: vector[indices].reshape(template[name].shape)
            for name, indices in self._slices.items()
        }

    def _evaluate(
        self, position: HostPosition, variable: int | None = None, predictor: int | None = None
    ) -> _Derivatives:
        """Multiplies the Hessian by the unit vector of a variable, or of all rows' predictor."""
        zeros = {name: np.zeros_like(values) for name, values in position.items()}
        direction = self._unflatten((np.arange(self._size) == variable).astype(float), zeros)
        row_direction = np.zeros(self._predictor_shape)
        if predictor is not None:
            row_direction[predictor] = 1
        arguments = (self._inputs, position, direction, row_direction)
        has_one_predictor = len(row_direction) == 1
        compiled_fn = _differentiate_one_predictor if has_one_predictor else _differentiate_slots
        return jax.tree.map(np.asarray, compiled_fn(self._problem.spec, *arguments))

    def _compute_multipliers(self, gain: float) -> np.ndarray:
        multipliers = []
        for name, size in self._problem.spec.blocks:
            spread = 1 if name == "fixed" else get_spread(name, self._position)
            multipliers.append(np.full(size, spread if name == "observer_z" else gain * spread))
        return np.concatenate(multipliers)

    def _build_row_hessian(self) -> csr_array:
        """Builds the Hessian in the predictors, which couples only those of one row."""
        num_predictors, num_rows = self._predictor_shape
        products = [
            self._evaluate(self._position, predictor=predictor).row_product
            for predictor in range(num_predictors)
        ]
        entries = np.transpose(products, (0, 2, 1))
        if num_predictors == 1:
            # With lapses, the log-likelihood of a surprising response is convex.
            entries = entries.clip(0)
        columns = np.arange(num_rows)[:, None] + num_rows * np.arange(num_predictors)
        size = num_predictors * num_rows
        indices = np.broadcast_to(columns, entries.shape).ravel()
        row_starts = np.arange(size + 1) * num_predictors
        return csr_array((entries.ravel(), indices, row_starts), (size, size))

    def _build_hessian(self, multipliers: np.ndarray) -> SparseHessian:
        problem = self._problem
        matrix = problem.predictor_matrix
        information = (matrix.T @ (self._build_row_hessian() @ matrix)).tocsc()
        columns = np.repeat(np.arange(len(multipliers)), np.diff(information.indptr))
        information.data *= multipliers[information.indices] * multipliers[columns]
        num_terms, num_shared = self._num_term_variables, problem.spec.num_shared
        shared = np.eye(num_terms + num_shared)
        shared[self._slices["fixed"], self._slices["fixed"]] = problem.inputs.fixed_precision
        shared[num_terms:, num_terms:] += information[:num_shared, :num_shared].toarray()
        cross_blocks = []
        for variable in range(num_terms):
            product = (np.arange(self._size) == variable).astype(float)
            if self._is_free[variable]:
                product = self._flatten(self._evaluate(self._position, variable).product)
                product *= self._is_free
            shared[variable] = shared[:, variable] = product[: len(shared)]
            cross_blocks.append(csc_array(product[len(shared) :, None]))
        cross = hstack([*cross_blocks, information[num_shared:, :num_shared]], format="csc")
        deviations = information[num_shared:, num_shared:]
        return SparseHessian(shared, cross, deviations + eye_array(cross.shape[0], format="csc"))


def _solve_with_secants(
    hessian: SparseHessian, secants: list[tuple[np.ndarray, np.ndarray]], gradient: np.ndarray
) -> np.ndarray:
    """Multiplies by the inverse Hessian after a BFGS update per step and change of gradient."""
    if not secants:
        return hessian.solve(gradient)
    *earlier, (step, change) = secants
    weight = step @ gradient / (step @ change)
    direction = _solve_with_secants(hessian, earlier, gradient - weight * change)
    return direction + (weight - change @ direction / (step @ change)) * step


def _differentiate(
    spec: LinearSpec, inputs: LinearInputs, position: Any, direction: Any, row_direction: jax.Array
) -> _Derivatives:
    posterior = LinearPosterior(spec, inputs)

    def compute_loss(position: Any, offsets: jax.Array) -> jax.Array:
        return -posterior.compute_log_density(position, offsets)

    (loss, (gradient, _)), (_, (product, row_product)) = jax.jvp(
        jax.value_and_grad(compute_loss, argnums=(0, 1)),
        (position, jnp.zeros_like(row_direction)),
        (direction, row_direction),
    )
    return _Derivatives(
        loss,
        posterior.compute_log_prior(position),
        posterior.compute_gain(position),
        gradient,
        product,
        row_product,
        posterior.compute_log_probabilities(position),
    )


# A Hessian takes a call per predictor, so with only one, optimisation pays later.
_differentiate_one_predictor = jit_by_input_size(_differentiate, max_unoptimized_size=20_000)
_differentiate_slots = jit_by_input_size(_differentiate)
