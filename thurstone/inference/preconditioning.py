"""A change of variables under which a linear model's posterior is nearly standard normal.

A random term is a funnel in any fixed coordinates: its variables are wide where its spread is
small, and narrow where the data determines them. So each vector of variables is whitened by the
Laplace approximation of its conditional posterior, given the spread and the earlier vectors, as
that changes with the spread. The Jacobian is triangular, and sampling stays exact.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.linalg import solve_triangular

from thurstone.core.arrays import Position
from thurstone.core.linear import gather
from thurstone.core.linear_posterior import SPREAD_OF_VARIABLES, compute_spread, multiply_vector
from thurstone.solvers.linear_problem import LinearProblem
from thurstone.solvers.linear_solver import LaplaceApproximation, get_spread

# With this value, ω mixes best where observers differ by several JNDs. It affects only speed.
_MAX_SATURATION = 0.7
_MAX_DENSE_CELLS = 1_000


class _RandomBlock(NamedTuple):
    """A shared random term at the mode, in the eigenbasis of its conditional precision.

    Attributes:
        information: The eigenvalues, less the prior's 1.
        coupling: Maps the earlier blocks' changes to the change of `center`.
    """

    spread: Float[Any, ""]
    mode: Float[Any, " size"]
    basis: Float[Any, "size size"]
    center: Float[Any, " size"]
    information: Float[Any, " size"]
    coupling: Float[Any, "size earlier"]


class _FixedBlock(NamedTuple):
    """The variables without a spread. `factor` maps the changes and then the noise to theirs."""

    mode: dict[str, Any]
    factor: Float[Any, "size shared"]


class _ObserverBlock(NamedTuple):
    """The observers' deviations, with a diagonal precision apart from each observer's mean.

    Attributes:
        coupling: Maps the shared variables' changes to the change of each stimulus's value.
        mean_information: The mean of `information` over each observer's cells.
        inverse_count: One over the number of those cells.
        saturation: From 0 to 1, how far the information falls as the spread grows. Single trials
            only ever give the sign of a difference, and many give its size.
    """

    spread: Float[Any, ""]
    mode: Float[Any, " cells"]
    information: Float[Any, " cells"]
    stimulus: Int[Any, " cells"]
    observer: Int[Any, " cells"]
    coupling: Float[Any, "stimuli shared"]
    mean_information: Float[Any, " observers"]
    inverse_count: Float[Any, " observers"]
    saturation: Float[Any, ""]


class Preconditioner(NamedTuple):
    """The arrays of the change of variables. `hyperparameters` has a center and a scale each."""

    hyperparameters: dict[str, Any]
    random_blocks: dict[str, _RandomBlock]
    fixed_block: _FixedBlock
    observer_block: _ObserverBlock | None

    @property
    def num_shared(self) -> int:
        """The number of variables before the observers' deviations."""
        return len(self.hyperparameters) + self.fixed_block.factor.shape[1]

    @property
    def size(self) -> int:
        """The number of variables."""
        num_cells = 0 if self.observer_block is None else len(self.observer_block.mode)
        return self.num_shared + num_cells


def transform_noise(preconditioner: Preconditioner, noise: Array) -> tuple[Position, Array]:
    """Maps whitened variables to a position, and to the log-determinant up to a constant."""
    hyperparameters, random_blocks, fixed_block, observer_block = preconditioner
    position = {
        name: center + scale * noise[index]
        for index, (name, (center, scale)) in enumerate(sorted(hyperparameters.items()))
    }
    noise = noise[len(position) :]
    log_determinant = jnp.zeros((), noise.dtype)
    # Each variable's change from the mode, as if its spread were the mode's.
    changes = noise[:0]
    for name in filter(random_blocks.__contains__, SPREAD_OF_VARIABLES):
        block = random_blocks[name]
        block_noise, noise = jnp.split(noise, [len(block.mode)])
        ratio = compute_spread(name, position) / block.spread
        sd = jax.lax.rsqrt(1 + block.information * ratio**2)
        center = block.center + multiply_vector(block.coupling, changes)
        mean = ratio * (1 + block.information) * center * sd**2
        position[name] = multiply_vector(block.basis, mean + sd * block_noise)
        changes = jnp.concatenate([changes, ratio * position[name] - block.mode])
        log_determinant += jnp.log(sd).sum()

    block_noise, noise = jnp.split(noise, [len(fixed_block.factor)])
    fixed_changes = multiply_vector(fixed_block.factor, jnp.concatenate([changes, block_noise]))
    start = 0
    for name, mode in sorted(fixed_block.mode.items()):
        position[name] = mode + fixed_changes[start : start + mode.size].reshape(mode.shape)
        start += mode.size
    if observer_block is None:
        return position, log_determinant
    changes = jnp.concatenate([changes, fixed_changes])
    ratio = position["observer_spread"] / observer_block.spread
    variances = 1 + 2 * jnp.array([observer_block.spread, position["observer_spread"]]) ** 2
    ratio *= (variances[0] / variances[1]) ** (observer_block.saturation / 2)
    z, observer_log_determinant = _transform_deviations(observer_block, ratio, changes, noise)
    return position | {"observer_z": z}, log_determinant + observer_log_determinant


def _transform_deviations(
    block: _ObserverBlock, ratio: Array, changes: Array, noise: Array
) -> tuple[Array, Array]:
    sd = jax.lax.rsqrt(1 + block.information * ratio**2)
    value_changes = gather(multiply_vector(block.coupling, changes), block.stimulus)
    score = block.mode + block.information * (block.mode - value_changes)
    errors = sd * noise
    # No response depends on an observer's mean deviation, which so keeps the prior's width.
    mean_factor = jnp.sqrt(1 + block.mean_information * ratio**2)
    sums = jax.ops.segment_sum(errors, block.observer, len(mean_factor), mode="promise_in_bounds")
    mean_errors = (mean_factor - 1) * block.inverse_count * sums
    z = ratio * score * sd**2 + errors + gather(mean_errors, block.observer)
    return z, jnp.log(sd).sum() + jnp.log(mean_factor).sum()


def build_preconditioner(problem: LinearProblem, laplace: LaplaceApproximation) -> Preconditioner:
    """Factorises the Laplace approximation into conditional distributions."""
    position = laplace.position
    hyperparameters = {name: (position[name], sd) for name, sd in laplace.prior_sds.items()}
    for name, num_effective in laplace.num_effective.items():
        # The Fisher information on the log spread, if all informed variables are informed alike.
        log_sd = 1 / math.sqrt(1 + 2 * num_effective**2 / position[name].size)
        value = position[SPREAD_OF_VARIABLES[name]]
        hyperparameters[SPREAD_OF_VARIABLES[name]] = (
            value,
            log_sd * (1 if name == "scale_z" else value),
        )

    # An observer's deviations can mimic their sensitivity, and a difference scale's are strongly
    # correlated. A diagonal precision misses both.
    is_coupled = problem.structure.sensitivity or problem.data.task == "differences"
    num_cells = len(laplace.hessian.deviation_diagonal)
    is_dense = is_coupled and num_cells <= _MAX_DENSE_CELLS
    covariance = laplace.hessian.covariance
    if is_dense:
        covariance = laplace.hessian.solve(np.eye(len(covariance) + num_cells))
    random_names = [name for name in laplace.num_effective if is_dense or name != "observer_z"]
    fixed_names = sorted(laplace.slices.keys() - laplace.num_effective.keys())
    slices = [laplace.slices[name] for name in random_names + fixed_names]
    order = np.concatenate([np.arange(each.start, each.stop) for each in slices])
    # With this factor of the covariance, the changes are `factor @ noise`.
    factor = np.linalg.cholesky(covariance[np.ix_(order, order)])

    def condition_block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the regression on the earlier variables, and the residuals' factor."""
        coupling = solve_triangular(factor[:start, :start].T, factor[start:stop, :start].T).T
        return coupling, factor[start:stop, start:stop]

    random_blocks = {}
    start = 0
    for name in random_names:
        mode = position[name]
        coupling, block_factor = condition_block(start, start + len(mode))
        start += len(mode)
        variances, basis = np.linalg.eigh(block_factor @ block_factor.T)
        information = (1 / variances - 1).clip(0)
        spread = get_spread(name, position)
        random_blocks[name] = _RandomBlock(
            spread, mode, basis, mode @ basis, information, basis.T @ coupling
        )
    fixed_mode = {name: position[name] for name in fixed_names}
    fixed_block = _FixedBlock(fixed_mode, np.hstack(condition_block(start, len(order))))
    observer_block = None
    if num_cells and not is_dense:
        observer_block = _build_observer_block(problem, laplace, order)
    return Preconditioner(hyperparameters, random_blocks, fixed_block, observer_block)


def _build_observer_block(
    problem: LinearProblem, laplace: LaplaceApproximation, order: np.ndarray
) -> _ObserverBlock:
    mode = laplace.position["observer_z"]
    spread = get_spread("observer_z", laplace.position)
    cells = problem.cells["observer_z"]
    padding = (0, len(mode) - len(cells.owner))
    # Padding belongs to one more observer, who has no information.
    num_observers = problem.num_padded_observers + 1
    observer = np.pad(cells.owner, padding, constant_values=num_observers - 1).astype(np.int32)
    counts = np.bincount(observer, minlength=num_observers)
    # The diagonal understates the information on all directions but the mean.
    correction = counts / (counts - 1).clip(1)
    information = (laplace.hessian.deviation_diagonal - 1) * correction[observer]
    inverse_count = 1 / counts.clip(1)

    # A stimulus's value is its mean over the groups, which the data determines best.
    num_groups = len(problem.data.group_names) if problem.structure.groups else 0
    values = problem.build_scale_matrix(slice(None), {})
    if num_groups:
        group_cells = problem.cells["group_z"]
        columns = problem.columns["group_z"].start + np.arange(len(group_cells.owner))
        weights = 1 / np.bincount(group_cells.stimulus)
        values[group_cells.stimulus, columns] = weights[group_cells.stimulus]
    values = (values - values.mean(axis=0)) * laplace.multipliers[: values.shape[1]] / spread
    coupling = np.zeros((problem.spec.num_stimuli, len(order)))
    coupling[: len(values), len(order) - values.shape[1] :] = values
    return _ObserverBlock(
        spread=spread,
        mode=mode,
        information=information,
        stimulus=np.pad(cells.stimulus, padding).astype(np.int32),
        observer=observer,
        coupling=coupling[:, order],
        mean_information=np.bincount(observer, information, num_observers) * inverse_count,
        inverse_count=inverse_count,
        saturation=_MAX_SATURATION
        * min((problem.row_index.max() + 1) / problem.data.counts.sum(), 1),
    )
