"""Cross-validation that leaves out one observer at a time.

An observer's trials share that observer's random effects, so leaving out single trials neither
estimates how a model predicts new observers nor gives stable importance weights. Here the random
effects are integrated out of each observer's likelihood (Merkle, Furr and Rabe-Hesketh 2019).
"""

import math
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import solve_triangular
from scipy.special import gammaln, logsumexp

from thurstone.core.likelihood import compute_row_log_likelihood
from thurstone.core.linear_posterior import LinearInputs, LinearPosterior, LinearSpec
from thurstone.errors import InputError, format_names, require_extra
from thurstone.inference.draws import Draws, map_batches
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.posterior import require_posterior, sample_posterior
from thurstone.inference.sample_result import Sample

_MAX_DRAWS = 1000
# Importance samples of an observer's random effects for each draw.
_NUM_INNER_SAMPLES = 8
# The limit of Vehtari et al. (2024) for 1,000 draws, rounded up.
_MAX_PARETO_K = 0.7
_NUM_REFIT_DRAWS = 250


class _Proposal(NamedTuple):
    """A multivariate t distribution of one observer's standard normal variables."""

    cells: np.ndarray
    mean: np.ndarray
    factor: np.ndarray

    @property
    def degrees_of_freedom(self) -> int:
        """Enough that the heavy tails cost little in many dimensions."""
        return 5 + len(self.mean)

    def draw(self, rng: np.random.Generator, num_draws: int) -> Float[np.ndarray, "draws size"]:
        """Draws the variables."""
        df = self.degrees_of_freedom
        noise = rng.standard_normal((num_draws, len(self.mean)))
        return self.mean + noise @ self.factor.T / np.sqrt(rng.chisquare(df, (num_draws, 1)) / df)

    def compute_log_weights(self, z: Float[np.ndarray, "draws size"]) -> np.ndarray:
        """Computes the log of the prior density over the proposal density."""
        df, size = self.degrees_of_freedom, len(self.mean)
        distances = (solve_triangular(self.factor, (z - self.mean).T, lower=True) ** 2).sum(axis=0)
        log_proposal = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * math.log(df / 2)
        log_proposal -= np.log(self.factor.diagonal()).sum()
        log_proposal -= (df + size) / 2 * np.log1p(distances / df)
        return -(z**2).sum(axis=1) / 2 - log_proposal


def cross_validate(result: Sample | ModelFit) -> pd.DataFrame:
    """Estimates how well a model predicts each observer from the others.

    It uses Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017). Where that is
    unreliable, with a `pareto_k` above 0.7, the model is sampled again without the observer.

    Args:
        result: From `sample` or `fit_model`, with draws.

    Returns:
        A row per observer: `elpd`, the log predictive probability of their responses in nats,
        `pareto_k`, and whether the model was `refitted`.

    Raises:
        InputError: If there are no draws, the data has fewer than two observers, or the `arviz`
            extra is not installed.

    Example:
        >>> least_typical = thurstone.cross_validate(result).elpd.idxmin()
    """
    sampled = require_posterior(result)
    problem = sampled.draws.problem
    observers = problem.data.observers
    if len(observers) < 2:
        raise InputError("Leaving out an observer needs two or more. For trials, use arviz.loo.")
    require_extra("arviz", "arviz_stats")
    # Not a module-level import: before Python 3.15 that is eager, and ArviZ is optional.
    array_stats = import_module("arviz_stats.base").array_stats

    proposals = _fit_proposals(sampled.draws)
    log_likelihoods = _integrate_observers(sampled.draws, proposals, reuses_draws=True)
    log_weights, pareto_k = array_stats.psislw(log_likelihoods.T)
    elpd = logsumexp(log_weights + log_likelihoods.T, axis=1) - logsumexp(log_weights, axis=1)
    is_refitted = ~(pareto_k <= _MAX_PARETO_K)
    config = sampled.config._replace(num_draws=min(sampled.config.num_draws, _NUM_REFIT_DRAWS))
    for observer in np.flatnonzero(is_refitted).tolist():
        refit = sample_posterior(problem.omit_observer(observer), config, sampled.draws.seed)
        draws = Draws(problem, refit.draws.positions, sampled.draws.seed)
        held_out = _integrate_observers(draws, proposals, reuses_draws=False)[:, observer]
        elpd[observer] = logsumexp(held_out) - math.log(len(held_out))
    columns = {"elpd": elpd, "pareto_k": pareto_k, "refitted": is_refitted}
    return pd.DataFrame(columns, pd.Index(observers, name="observer"))


def compare_models(results: Mapping[str, Sample | ModelFit]) -> pd.DataFrame:
    """Ranks models of the same trials by how well they predict a new observer.

    Args:
        results: From `sample` or `fit_model`, by name.

    Returns:
        A row per model, the best first: `elpd`, the sum over `cross_validate` in nats, its
        `difference` from the best with that difference's `standard_error` over observers,
        `max_pareto_k` and `num_refitted`. A difference within two standard errors is weak evidence.

    Raises:
        InputError: If the models have different trials, or as `cross_validate` does.

    Example:
        >>> thurstone.compare_models({"joint": joint, "pooled": pooled}).index[0]
    """
    if len(results) < 2:
        raise InputError(f"Expected two or more models to compare, got {len(results)}.")
    first, *others = (require_posterior(each).draws.problem.data for each in results.values())
    for other in others:
        fields = ("labels", "observers", "stimuli", "observer", "counts")
        if not all(np.array_equal(getattr(first, name), getattr(other, name)) for name in fields):
            raise InputError(f"The models {format_names(results)} have different trials.")
    tables = {name: cross_validate(result) for name, result in results.items()}
    elpds = pd.DataFrame({name: table.elpd for name, table in tables.items()})
    differences = elpds.sub(elpds[elpds.sum().idxmax()], axis=0)
    columns = {
        "elpd": elpds.sum(),
        "difference": differences.sum(),
        "standard_error": differences.std() * math.sqrt(len(differences)),
        "max_pareto_k": {name: table.pareto_k.max() for name, table in tables.items()},
        "num_refitted": {name: table.refitted.sum() for name, table in tables.items()},
    }
    return pd.DataFrame(columns).sort_values("elpd", ascending=False).rename_axis("model")


def _fit_proposals(draws: Draws) -> list[_Proposal]:
    """Matches the posterior's moments of each observer's deviations, and then sensitivity."""
    problem = draws.problem
    if not (problem.structure.observers or problem.structure.sensitivity):
        return []
    owner = problem.cells["observer_z"].owner if problem.structure.observers else np.zeros(0)
    proposals = []
    for observer in range(len(problem.data.observers)):
        (cells,) = np.nonzero(owner == observer)
        z = _select_variables(draws.positions, observer, cells)
        # With few draws per variable, the covariance is shrunk toward the prior's.
        weight = 1 / (1 + len(z) / z.shape[1])
        covariance = (1 - weight) * np.cov(z, rowvar=False) + weight * np.eye(z.shape[1])
        proposals.append(_Proposal(cells, z.mean(axis=0), np.linalg.cholesky(covariance)))
    return proposals


def _select_variables(
    positions: dict[str, np.ndarray], observer: int, cells: np.ndarray
) -> Float[np.ndarray, "draws size"]:
    selections = {"observer_z": cells, "sensitivity_z": [observer]}
    columns = [positions[name][:, each] for name, each in selections.items() if name in positions]
    return np.hstack(columns).astype(float)


def _integrate_observers(
    draws: Draws, proposals: list[_Proposal], *, reuses_draws: bool
) -> Float[np.ndarray, "draws observers"]:
    """Estimates each observer's marginal log-likelihood by importance sampling.

    The estimate of the likelihood is unbiased. With `reuses_draws`, one sample is the posterior
    draw itself, and then that of its inverse is, which the leave-one-out weights need.
    """
    problem = draws.problem
    data = problem.data
    indices = np.arange(0, len(draws), math.ceil(len(draws) / _MAX_DRAWS))
    if not proposals:
        batches = (
            each.compute_log_likelihoods(data.counts) for each in draws.predict_rows(indices)
        )
        return np.array([np.bincount(data.observer, row) for batch in batches for row in batch])

    rng = np.random.default_rng(draws.seed)
    positions = {name: values[indices] for name, values in draws.positions.items()}
    positions["proposed_sensitivity_z"] = np.zeros((len(indices), problem.num_padded_observers))
    log_terms = np.empty((_NUM_INNER_SAMPLES, len(indices), len(proposals)))
    for sample_index, log_term in enumerate(log_terms):
        for observer, proposal in enumerate(proposals):
            if reuses_draws and sample_index == 0:
                z = _select_variables(positions, observer, proposal.cells)
            else:
                z = proposal.draw(rng, len(indices))
            log_term[:, observer] = proposal.compute_log_weights(z)
            positions["proposed_sensitivity_z"][:, observer] = z[:, -1]
            if problem.structure.observers:
                positions["observer_z"][:, proposal.cells] = z[:, : len(proposal.cells)]
        sums = map_batches(_sum_by_observer, problem, positions, np.arange(len(indices)))
        log_term += np.concatenate(list(sums))[:, : len(proposals)]
    return logsumexp(log_terms, axis=0) - math.log(_NUM_INNER_SAMPLES)


@partial(jax.jit, static_argnums=0)
def _sum_by_observer(spec: LinearSpec, inputs: LinearInputs, positions: Any) -> jax.Array:
    posterior = LinearPosterior(spec, inputs)
    pairs = inputs.responses.pairs

    def compute_sums(position: Any) -> jax.Array:
        proposed_z = position["proposed_sensitivity_z"]
        predictors = posterior.compute_predictors(position)
        predictors = posterior.apply_sensitivity(predictors, position, proposed_z)
        rows = compute_row_log_likelihood(posterior.apply_link(predictors, position), pairs)
        return jnp.zeros_like(proposed_z).at[pairs.observer].add(rows)

    return jax.lax.map(compute_sums, positions)
