"""Markov chains of a linear model: their warm-up, and their parallel execution."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from thurstone.formatting.records import SamplerName
from thurstone.inference.hamiltonian import (
    UNKNOWN_LOG_DENSITY,
    ChainState,
    Segment,
    Tuning,
    advance_chain,
)
from thurstone.inference.mcmc_diagnostics import compute_ess
from thurstone.inference.preconditioning import Preconditioner
from thurstone.settings import ChainConfig
from thurstone.solvers.linear_problem import LinearProblem

# With more variables, building NUTS's trees costs more than the gradients do.
MAX_NUTS_VARIABLES = 1_000
# The program takes this many draws, so that chains of any length share it.
_SEGMENT_LENGTH = 25
# Up to this many trials, float32 rounds the log-density by under 0.02.
_MAX_FLOAT32_TRIALS = 200_000
# The proportions of the warm-up between which the means and variances are measured.
_WINDOW = (0.125, 0.625)
# A mean counts as 0, and a variance as 1, within this many standard errors.
_SHRINKAGE_THRESHOLD = 3.0
# A quarter of a rotation gives an independent draw from a standard normal distribution.
_BASE_DURATION = math.pi / 2
_MAX_DURATION_FACTOR = 4.0
_MIN_SQUARED_JUMP = 1.5
# Draws with a divergence are taken again at half the step size, up to this many times.
_MAX_STEP_REDUCTIONS = 2
# Chains with fewer effective draws per draw run longer, up to this factor, and are thinned.
_MIN_EFFICIENCY = 0.25
_MAX_THINNING = 4


class Chains(NamedTuple):
    """The draws of each variable and the sampler's statistics, with the axes (chain, draw, ...)."""

    sampler: SamplerName
    positions: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]


def run_chains(
    problem: LinearProblem, preconditioner: Preconditioner, config: ChainConfig, seed: int
) -> Chains:
    """Runs the chains in parallel threads. They share the tuning that all of them measured."""
    with ThreadPoolExecutor(min(config.num_chains, os.cpu_count() or 1)) as executor:
        runner = _ChainRunner(problem, preconditioner, config, seed, executor)
        try:
            start, stop = (round(proportion * config.num_warmup) for proportion in _WINDOW)
            runner.standardize(runner.run_stage(stop).standardized[:, start:])
            num_steps = config.num_warmup - stop
            runner.fix_trajectories(runner.run_stage(num_steps), num_steps // 3)
            draws = runner.run_stage(config.num_draws, is_warmup=False)
            for _ in range(_MAX_STEP_REDUCTIONS):
                if not draws.stats["diverging"].any():
                    break
                runner.set_step_size(draws.stats["step_size"].mean() / 2)
                draws = runner.run_stage(config.num_draws, is_warmup=False)
            draws = runner.extend_if_correlated(draws)
        finally:
            runner.is_cancelled = True
    return Chains(runner.sampler, draws.positions, draws.stats)


class _ChainRunner:
    """The chains' states between the stages.

    Attributes:
        is_cancelled: Stops the threads, as after an interrupt.
    """

    def __init__(
        self,
        problem: LinearProblem,
        preconditioner: Preconditioner,
        config: ChainConfig,
        seed: int,
        executor: ThreadPoolExecutor,
    ) -> None:
        size = preconditioner.size
        self.is_cancelled = False
        self.sampler: SamplerName = "NUTS" if size <= MAX_NUTS_VARIABLES else "HMC"
        self._executor = executor
        self._num_shared = preconditioner.num_shared
        self._needs_x64 = bool(problem.data.counts.sum() > _MAX_FLOAT32_TRIALS)
        self._rngs = np.random.default_rng(seed).spawn(config.num_chains)
        starts = [rng.uniform(-2, 2, size) for rng in self._rngs]
        self._states = [ChainState(each, UNKNOWN_LOG_DENSITY, -each, -1.0) for each in starts]
        self._tuning = Tuning(
            np.zeros(size), np.ones(size), _BASE_DURATION, config.target_acceptance
        )
        with jax.enable_x64(self._needs_x64):
            self._model = jax.device_put(self._convert((problem.inputs, preconditioner)))
            arguments = self._convert((self._tuning, self._states[0], np.zeros(_SEGMENT_LENGTH)))
            key_data = np.zeros((_SEGMENT_LENGTH, 4), np.uint32)
            lowered = advance_chain.lower(
                problem.spec, self.sampler, *self._model, *arguments, key_data
            )
            self._advance_fn = lowered.compile()

    def run_stage(self, num_draws: int, *, is_warmup: bool = True) -> Segment:
        """Advances all chains. A warm-up stage starts a Robbins-Monro search for the step size."""
        learning_rates = is_warmup / np.sqrt(1 + np.arange(num_draws))
        chains = self._executor.map(
            partial(self._run_chain, learning_rates), range(len(self._rngs))
        )
        return jax.tree.map(lambda *parts: np.stack(parts), *chains)

    def standardize(self, draws: Float[np.ndarray, "chains draws size"]) -> None:
        """Removes the means and variances that the preconditioner missed."""
        # Consecutive draws are worth about half as many independent ones.
        error_variance = 2 / (draws.shape[0] * draws.shape[1])
        variance = draws.var(axis=(0, 1)).clip(1e-6)
        mean = _shrink(draws.mean(axis=(0, 1)), variance * error_variance)
        sd = np.exp(_shrink(np.log(variance), 2 * error_variance) / 2)
        self._tuning = self._tuning._replace(mean=mean, sd=sd)
        self._states = [
            state._replace(position=(state.position - mean) / sd, gradient=state.gradient * sd)
            for state in self._states
        ]

    def fix_trajectories(self, stage: Segment, start: int) -> None:
        """Sets the step size, and a duration that suits the slowest shared variable."""
        self.set_step_size(np.exp(np.log(stage.stats["step_size"][:, start:]).mean()))
        draws = stage.standardized[..., : self._num_shared]
        jumps = (np.diff(draws, axis=1) ** 2).mean(axis=(0, 1)) / draws.var(axis=(0, 1)).clip(1e-6)
        # A short trajectory's squared jump grows as its duration squared. It is 2 at independence.
        factor = 1 / math.sqrt(
            np.clip(jumps.min() / _MIN_SQUARED_JUMP, _MAX_DURATION_FACTOR**-2, 1)
        )
        self._tuning = self._tuning._replace(duration=factor * _BASE_DURATION)

    def extend_if_correlated(self, stage: Segment) -> Segment:
        """Returns as many draws as `stage` has, from chains that are longer if it mixed slowly."""
        num_chains, num_draws, _ = stage.standardized.shape
        ess = compute_ess(stage.standardized[..., : self._num_shared]).min()
        efficiency = np.fmax(ess / (num_chains * num_draws), _MIN_EFFICIENCY / _MAX_THINNING)
        thinning = math.ceil(_MIN_EFFICIENCY / efficiency)
        parts = []
        for index in range(thinning):
            if index:
                stage = self.run_stage(num_draws, is_warmup=False)
            selection = np.s_[:, -index * num_draws % thinning :: thinning]
            parts.append(jax.tree.map(itemgetter(selection), stage))
        return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1), *parts)

    def set_step_size(self, step_size: float) -> None:
        """Gives every chain the same step size."""
        self._states = [state._replace(log_step_size=np.log(step_size)) for state in self._states]

    def _run_chain(self, learning_rates: np.ndarray, chain: int) -> Segment:
        padded_rates = np.pad(learning_rates, (0, -len(learning_rates) % _SEGMENT_LENGTH))
        arguments = (self._tuning, self._states[chain], padded_rates.reshape(-1, _SEGMENT_LENGTH))
        tuning, state, segment_rates = self._convert(arguments)
        segments = []
        with jax.enable_x64(self._needs_x64):
            for rates in segment_rates:
                if self.is_cancelled:
                    raise InterruptedError("The chains were cancelled.")
                key_data = self._rngs[chain].integers(2**32, size=(len(rates), 4), dtype=np.uint32)
                state, segment = self._advance_fn(*self._model, tuning, state, rates, key_data)
                segments.append(jax.device_get(segment))
        self._states[chain] = jax.device_get(state)
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(learning_rates)], *segments)

    def _convert(self, tree: Any) -> Any:
        """Gives every leaf the dtype that the program was compiled for."""
        float_dtype = np.float64 if self._needs_x64 else np.float32

        def convert_leaf(leaf: Any) -> np.ndarray:
            return np.asarray(leaf, float_dtype if np.asarray(leaf).dtype.kind == "f" else np.int32)

        return jax.tree.map(convert_leaf, tree)


def _shrink(estimates: np.ndarray, error_variance: np.ndarray | float) -> np.ndarray:
    """Applies the non-negative garrote, which sets small estimates to 0 and keeps large ones."""
    threshold = _SHRINKAGE_THRESHOLD**2 * error_variance
    return estimates * (1 - threshold / np.maximum(estimates**2, threshold))
