"""Cases V and III in NumPyro, with our priors and chain lengths, and our own sampler.

    python -m experiments.benchmark.samplers SAMPLER MODEL FILE SEED

SAMPLER is `ours`, `per-trial` or `tuned`. FILE.npz receives the NDL's draws, and the seconds from
the table in memory to those draws, compilation included.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS
from scipy.linalg import null_space
from scipy.stats import norm

from experiments.benchmark import peers
from experiments.benchmark.timing import OURS
from thurstone import Prior, read, sample

NUM_CHAINS = 4
NUM_WARMUP = 200
NUM_DRAWS = 1000
TARGET_ACCEPTANCE = 0.9
NUM_SCORING_STEPS = 8
PRIOR = Prior()

NumPyroModel = Callable[[], None]


def _compute_win_probability(
    scale: jax.Array, log_sigma: jax.Array | None, first: np.ndarray, second: np.ndarray
) -> jax.Array:
    difference = scale[first] - scale[second]
    if log_sigma is not None:
        variance = jnp.exp(2 * log_sigma)
        variance /= variance.mean()
        difference /= jnp.sqrt((variance[first] + variance[second]) / 2)
    return jax.scipy.special.ndtr(difference)


def build_per_trial_model(table: pd.DataFrame, *, is_case3: bool) -> NumPyroModel:
    """Builds a tutorial's model: a Bernoulli variable per trial, and centred parameters."""
    labels, first, second = peers.encode_stimuli(table)
    first_wins = table["first_wins"].to_numpy()
    shape = [len(labels)]

    def model() -> None:
        scale = numpyro.sample("scale", dist.Normal(0, PRIOR.fixed_scale_sd).expand(shape))
        numpyro.deterministic("ndl", jnp.ptp(scale))
        log_sigma = None
        if is_case3:
            log_sigma_sd = numpyro.sample("log_sigma_sd", dist.HalfNormal(PRIOR.sigma_spread))
            log_sigma = numpyro.sample("log_sigma", dist.Normal(0, log_sigma_sd).expand(shape))
        probability = _compute_win_probability(scale, log_sigma, first, second)
        numpyro.sample("first_wins", dist.Bernoulli(probability), obs=first_wins)

    return model


def _fit_probit(
    design: np.ndarray, wins: np.ndarray, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mode by Fisher scoring, and a square root of the inverse information."""
    mode = np.zeros(design.shape[1])
    for _ in range(NUM_SCORING_STEPS):
        predictor = design @ mode
        probability = norm.cdf(predictor)
        density = norm.pdf(predictor)
        residual_weight = density / (probability * (1 - probability))
        gradient = design.T @ (residual_weight * (wins - totals * probability))
        information = design.T * (totals * residual_weight * density) @ design
        mode += np.linalg.solve(information, gradient)
    return mode, np.linalg.inv(np.linalg.cholesky(information))


def build_tuned_model(table: pd.DataFrame, *, is_case3: bool) -> NumPyroModel:
    """Builds our model: counts per pair, non-centred σ, and a scale whitened about its mode."""
    counts = peers.count_wins(table, by_observer=False)
    num_stimuli = len(counts.labels)
    first, second = counts.pairs
    wins, losses = counts.wins.reshape(2, -1)
    basis = null_space(np.ones((1, num_stimuli)))
    mode, covariance_factor = _fit_probit(basis[first] - basis[second], wins, wins + losses)

    def model() -> None:
        flat_prior = dist.ImproperUniform(dist.constraints.real, (), (num_stimuli - 1,))
        whitened = numpyro.sample("whitened", flat_prior)
        scale = basis @ (mode + whitened @ covariance_factor)
        numpyro.deterministic("ndl", jnp.ptp(scale))
        numpyro.factor("prior", -(scale**2).sum() / (2 * PRIOR.fixed_scale_sd**2))
        log_sigma = None
        if is_case3:
            log_sigma_sd = numpyro.sample("log_sigma_sd", dist.Normal(0, PRIOR.sigma_spread))
            standardized = numpyro.sample("standardized", dist.Normal().expand([num_stimuli]))
            log_sigma = log_sigma_sd * standardized
        probability = _compute_win_probability(scale, log_sigma, first, second)
        log_likelihood = wins * jnp.log(probability) + losses * jnp.log1p(-probability)
        numpyro.factor("likelihood", log_likelihood.sum())

    return model


MODEL_BUILDERS = {"per-trial": build_per_trial_model, "tuned": build_tuned_model}


def _map_chains(run_chain: Callable[..., Any]) -> Callable[..., Any]:
    """Runs the chains in one compiled loop, which is NumPyro's fastest method on a CPU."""
    return partial(jax.lax.map, run_chain)


def sample_ndl(sampler: str, model: str, table: pd.DataFrame, seed: int) -> np.ndarray:
    """Returns the NDL's posterior draws, chain by chain."""
    if sampler == OURS:
        options: dict[str, Any] = {"model": model, "pool_observers": True, "seed": seed}
        return sample(read(table), **options).ndl_draws
    numpyro_model = MODEL_BUILDERS[sampler](table, is_case3=model == "case3")
    mcmc = MCMC(
        NUTS(numpyro_model, target_accept_prob=TARGET_ACCEPTANCE),
        num_warmup=NUM_WARMUP,
        num_samples=NUM_DRAWS,
        num_chains=NUM_CHAINS,
        chain_method=_map_chains,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(seed))
    return np.asarray(mcmc.get_samples()["ndl"])


def main(sampler: str, model: str, path: str, seed: int) -> None:
    """Samples the canonical table at `path`, and writes the result beside it."""
    table = pd.read_csv(path)
    numpyro.enable_x64()
    start_time = time.perf_counter()
    draws = sample_ndl(sampler, model, table, seed)
    seconds = time.perf_counter() - start_time
    np.savez(f"{path}.npz", seconds=seconds, ndl=draws.reshape(NUM_CHAINS, NUM_DRAWS))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
