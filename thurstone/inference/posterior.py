"""The sampled posterior of a linear model, and the methods of every result that has one."""

__lazy_modules__ = ["thurstone.inference.arviz_export", "thurstone.io.writers"]

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from thurstone.errors import InputError, Parameter, require_extra
from thurstone.formatting.records import McmcDiagnostics, SamplerName
from thurstone.inference.arviz_export import build_data_tree
from thurstone.inference.chains import run_chains
from thurstone.inference.draws import Draws
from thurstone.inference.intervals import compute_percentile_bounds, compute_range
from thurstone.inference.mcmc_diagnostics import MAX_R_HAT, MIN_ESS, compute_ess, compute_r_hat
from thurstone.inference.preconditioning import build_preconditioner
from thurstone.inference.predictive import PredictiveCheck, run_predictive_check
from thurstone.io.outputs import SCALE_DRAWS, check_output
from thurstone.io.writers import write_netcdf
from thurstone.settings import ChainConfig
from thurstone.solvers.linear_problem import LinearProblem
from thurstone.solvers.linear_solver import approximate_linear_posterior

_MAX_SAMPLED_VALUES = 250_000_000
# The preconditioner needs the spreads only roughly.
_PRECONDITIONER_TOLERANCE = 0.03
_MAX_SPREAD_UPDATES = 5


@dataclass(frozen=True, eq=False)
class SampledPosterior:
    """Markov chains, one after another in `draws`. `stats` has the axes (chain, draw)."""

    draws: Draws
    config: ChainConfig
    sampler: SamplerName
    stats: dict[str, np.ndarray]

    @cached_property
    def check(self) -> PredictiveCheck | None:
        """The posterior predictive check of a task with two or three responses."""
        has_counts = self.draws.problem.data.task in ("pairs", "differences")
        return run_predictive_check(self.draws) if has_counts else None

    @cached_property
    def diagnostics(self) -> McmcDiagnostics:
        """R-hat and the effective sample size, over everything that results report."""
        problem = self.draws.problem
        estimates = self.draws.estimates
        ndls = compute_range(estimates.group_params.scale)
        monitored = [ndls, estimates.group_params, estimates.spreads, estimates.sensitivity]
        monitored.append(estimates.coefficients[:, : len(problem.formula.names)])
        if problem.structure.groups:
            num_cells = len(problem.cells["group_z"].owner)
            monitored.append(estimates.coefficients[:, problem.columns["group_z"]][:, :num_cells])
        quantities = np.column_stack(jax.tree.leaves(monitored))
        quantities = quantities[:, np.ptp(quantities, axis=0) > 0]
        quantities = quantities.reshape(self.config.num_chains, self.config.num_draws, -1)
        ess = compute_ess(quantities)
        return McmcDiagnostics(
            num_chains=self.config.num_chains,
            num_draws=self.config.num_draws,
            r_hat=float(compute_r_hat(quantities).max()),
            ess=float(ess.min()),
            ess_ndl=float(ess[0]),
            num_divergences=int(self.stats["diverging"].sum()),
            p_predictive=None if self.check is None else self.check.p_value,
            credible_low=float(compute_percentile_bounds(ndls, alpha=problem.settings.alpha).low),
            sampler=self.sampler,
        )

    def to_arviz(self) -> Any:
        """Builds the `xarray.DataTree` that ArviZ takes."""
        return build_data_tree(self.draws, self.stats)

    def list_warnings(self) -> list[str]:
        """Lists the signs that the chains have not explored the posterior."""
        diagnostics = self.diagnostics
        warnings = []
        # The comparisons are negated so that NaN also warns.
        if not diagnostics.r_hat <= MAX_R_HAT:
            warnings.append(
                f"The chains disagree (R-hat {diagnostics.r_hat:.3f}, above {MAX_R_HAT}), so do "
                "not rely on these intervals. Take more draws."
            )
        if not diagnostics.ess >= MIN_ESS:
            warnings.append(
                f"The draws are worth only {diagnostics.ess:.0f} independent ones (under "
                f"{MIN_ESS}), so the limits are noisy. Take more draws."
            )
        if diagnostics.num_divergences:
            warnings.append(
                f"{diagnostics.num_divergences} of the sampler's steps diverged, so it may have "
                "missed part of the posterior. Raise the target acceptance."
            )
        return warnings


def validate_chains(problem: LinearProblem, config: ChainConfig) -> None:
    """Raises `InputError` if `config` is invalid, or its draws would not fit in memory."""
    config.validate()
    num_values = config.num_chains * config.num_draws * problem.matrix.shape[1]
    if num_values > _MAX_SAMPLED_VALUES:
        raise InputError(
            f"The chains would hold {num_values:,} values, and the limit is "
            f"{_MAX_SAMPLED_VALUES:,}. Reduce ",
            Parameter("num_draws"),
            ", or set ",
            Parameter("pool_observers", True),
            ".",
        )


def sample_posterior(problem: LinearProblem, config: ChainConfig, seed: int) -> SampledPosterior:
    """Finds the mode, whitens the posterior about it, and runs the chains."""
    laplace = approximate_linear_posterior(problem, _PRECONDITIONER_TOLERANCE, _MAX_SPREAD_UPDATES)
    chains = run_chains(problem, build_preconditioner(problem, laplace), config, seed)
    num_draws = config.num_chains * config.num_draws
    positions = {
        name: values.reshape(num_draws, *values.shape[2:])
        for name, values in chains.positions.items()
    }
    return SampledPosterior(Draws(problem, positions, seed), config, chains.sampler, chains.stats)


def require_posterior(result: object) -> SampledPosterior:
    """Returns the posterior of a result, or raises `InputError` if it has none."""
    sampled = getattr(result, "sampled", None)
    if sampled is None:
        raise InputError("This needs posterior draws, from ", Parameter("uncertainty", "mcmc"), ".")
    return sampled


def require_netcdf() -> None:
    """Raises `InputError` unless the packages that write NetCDF are installed."""
    require_extra("arviz", "xarray", "netCDF4")


class PosteriorMethods:
    """The methods that `Sample` and `ModelFit` have in common."""

    def predictive_check(self) -> pd.DataFrame:
        """Compares the responses to each pair, triad or quadruple with the posterior's predictions.

        Returns:
            A row per group and pair: `first`, `second` (or `s1` to `s4`), the first's `observed`
            proportion of wins, and the median (`predicted`) and range (`low`, `high`) of the
            simulated proportions.

        Raises:
            InputError: If there are no draws, or the trials are rankings or best-worst choices.

        Example:
            >>> pairs = result.predictive_check()
            >>> mispredicted = pairs[~pairs.observed.between(pairs.low, pairs.high)]
        """
        check = require_posterior(self).check
        if check is None:
            raise InputError("Orders of several stimuli have no such table; use simulate().")
        return check.table.copy()

    def to_arviz(self) -> Any:
        """Exports the draws with their log-likelihoods, their predictions and the prior.

        Returns:
            An `xarray.DataTree` for ArviZ. One observation is a row of the data, whose variable
            is `first_wins`, or `winner` for a choice from a set. If draws × rows exceeds 10⁸, the
            groups with a value per row are omitted.

        Raises:
            InputError: If there are no draws, or the `arviz` extra is not installed.

        Example:
            >>> arviz.loo(result.to_arviz())
        """
        return require_posterior(self).to_arviz()

    def save_draws(self, path: str | os.PathLike, *, force: bool = False) -> None:
        """Writes `to_arviz()` as NetCDF, which `arviz.from_netcdf` reads.

        Args:
            path: Ends in `.nc`. The file has the observers' real names.
            force: Whether to replace a file that is not an earlier output of this kind.

        Raises:
            InputError: As `to_arviz` does, or if `path` is an input, another file or unwritable.

        Example:
            >>> result.save_draws("draws.nc")
        """
        require_netcdf()
        inputs = require_posterior(self).draws.problem.data.files
        write_netcdf(check_output(path, SCALE_DRAWS, inputs=inputs, force=force), self.to_arviz())
