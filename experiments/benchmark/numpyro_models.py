"""Our multilevel models, written again in NumPyro as an expert would write them.

They are non-centred, sample only the deviations that a trial informs, sum equal trials, and work
with log-probabilities. They share no code with `thurstone`.

    python -m experiments.benchmark.numpyro_models SAMPLER FILE OUTPUT

SAMPLER is `ours` or `NumPyro`. OUTPUT.npz receives the draws, and the CPU seconds from the table in
memory to those draws, compilation included. A column `age` adds `FORMULA` and sensitivities.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.special import log_ndtr, ndtr

import thurstone
from experiments.benchmark.timing import OURS
from thurstone.inference.posterior import require_posterior
from thurstone.settings import LOGITS_PER_JND

FORMULA = "size + stimulus:age"
NUM_CHAINS = 4
NUM_WARMUP = 300
NUM_DRAWS = 1000
PRIOR = thurstone.Prior()

Draws = dict[str, np.ndarray]


def compute_sizes(num_stimuli: int) -> np.ndarray:
    """Computes the stimuli's covariate in `FORMULA`."""
    return np.linspace(0, 1, num_stimuli)


def _sum_equal_trials(data: thurstone.Comparisons) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct rows of observer, group and stimuli, and their counts."""
    stimuli, counts = data.stimuli, data.counts
    if data.task == "pairs":
        is_swapped = (data.first > data.second)[:, None]
        stimuli, counts = (np.where(is_swapped, each[:, ::-1], each) for each in (stimuli, counts))
    keys = np.column_stack([data.observer, data.group, stimuli])
    rows, inverse = np.unique(keys, axis=0, return_inverse=True)
    return rows, np.array([np.bincount(inverse.ravel(), column) for column in counts.T])


def _compute_log_likelihood(
    task: str, values: jax.Array, counts: np.ndarray, threshold: jax.Array | None
) -> jax.Array:
    first_wins, ties, second_wins = counts
    if task in ("rankings", "best-worst"):
        utilities = LOGITS_PER_JND * values
        stages = [utilities[:, rank:] for rank in range(values.shape[1] - 1)]
        if task == "best-worst":
            stages = [utilities, -utilities[:, 1:]]
        return jnp.stack([first_wins @ jax.nn.log_softmax(stage)[:, 0] for stage in stages]).sum()
    difference = values[:, 0] - values[:, 1]
    if task == "differences":
        difference = (difference - values[:, 2] + values[:, 3]) / np.sqrt(2)
    # Each response's term is evaluated only in the rows that have it.
    has_first, has_tie, has_second = counts > 0
    tau = 0 if threshold is None else threshold
    total = first_wins[has_first] @ log_ndtr(difference[has_first] - tau)
    total += second_wins[has_second] @ log_ndtr(-difference[has_second] - tau)
    distance = jnp.abs(difference[has_tie])
    return total + ties[has_tie] @ jnp.log(ndtr(tau - distance) - ndtr(-tau - distance))


def build_model(data: thurstone.Comparisons) -> Callable[[], None]:
    """Builds the model that `fit_model` fits to `data`."""
    numpyro = import_module("numpyro")
    dist = numpyro.distributions
    rows, counts = _sum_equal_trials(data)
    observer, group, stimuli = rows[:, :1], rows[:, 1:2], rows[:, 2:]
    num_stimuli, num_groups = len(data.labels), len(data.group_names)
    cells, cell = np.unique(observer * num_stimuli + stimuli, return_inverse=True)
    has_formula = "age" in data.covariates

    def draw_effects(name: str, shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
        spread = numpyro.sample(f"{name}_spread", dist.HalfNormal(getattr(PRIOR, f"{name}_spread")))
        return spread, spread * numpyro.sample(f"{name}_z", dist.Normal().expand(shape))

    def draw_scale() -> jax.Array:
        sd = PRIOR.fixed_scale_sd
        if has_formula:
            sizes = compute_sizes(num_stimuli)
            rms = np.sqrt(np.mean((sizes[data.first] - sizes[data.second]) ** 2))
            slope = numpyro.sample("slope", dist.Normal(0, np.sqrt(2) * sd / rms))
            return slope * sizes + draw_effects("stimulus", (num_stimuli,))[1]
        if data.task == "differences":
            degree_sums = np.array([3, *[4] * (num_stimuli - 3), 3])
            step_sds = sd * np.sqrt(degree_sums * num_stimuli / (2 * num_stimuli - 2))
            return jnp.append(0, numpyro.sample("steps", dist.Normal(0, step_sds)).cumsum())
        return numpyro.sample("centered", dist.ZeroSumNormal(sd, (num_stimuli,)))

    def model() -> None:
        scale = draw_scale()
        values = scale[stimuli]
        if num_groups > 1:
            values += draw_effects("group", (num_groups, num_stimuli))[1][group, stimuli]
        if has_formula:
            trial_ages = data.covariates["age"].astype(float)
            ages = np.bincount(data.observer, trial_ages) / np.bincount(data.observer)
            slopes = numpyro.sample(
                "slopes", dist.ZeroSumNormal(PRIOR.fixed_scale_sd, (num_stimuli,))
            )
            values += slopes[stimuli] * (ages[observer] - trial_ages.mean()) / trial_ages.std()
        omega, deviations = draw_effects("observer", cells.shape)
        gain = 1 if data.task == "differences" else jnp.sqrt(1 + 2 * omega**2)
        values = gain * values + deviations[cell.reshape(stimuli.shape)]
        if has_formula or data.task == "differences":
            _, log_sensitivities = draw_effects("sensitivity", (len(data.observers),))
            values *= len(data.observers) * jax.nn.softmax(log_sensitivities)[observer]
            scale *= jnp.exp(-log_sensitivities.mean())
        threshold = None
        if data.tie_share:
            threshold = gain * numpyro.sample("tie_threshold", dist.LogNormal(-1, PRIOR.log_tie_sd))
        numpyro.deterministic("scale", scale - scale.mean())
        numpyro.factor("likelihood", _compute_log_likelihood(data.task, values, counts, threshold))

    return model


def sample_with_numpyro(data: thurstone.Comparisons) -> Draws:
    """Runs the chains in one compiled loop, which is NumPyro's fastest method per CPU second."""
    infer = import_module("numpyro.infer")
    mcmc = infer.MCMC(
        infer.NUTS(build_model(data), init_strategy=infer.init_to_uniform(radius=0.1)),
        num_warmup=NUM_WARMUP,
        num_samples=NUM_DRAWS,
        num_chains=NUM_CHAINS,
        chain_method=lambda run_chain: partial(jax.lax.map, run_chain),
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    samples = mcmc.get_samples().items()
    return {k: np.asarray(v) for k, v in samples if k.endswith(("scale", "spread", "threshold"))}


def sample_with_thurstone(data: thurstone.Comparisons) -> Draws:
    """Runs `fit_model` with its defaults, including the diagnostics and the predictive check."""
    arguments: dict[str, Any] = {}
    if "age" in data.covariates:
        sizes = pd.DataFrame({"stimulus": data.labels, "size": compute_sizes(len(data.labels))})
        arguments = {"formula": FORMULA, "stimulus_table": sizes, "sensitivity": True}
    estimates = require_posterior(thurstone.fit_model(data, **arguments)).draws.estimates
    return estimates.group_params.to_dict() | estimates.spreads


def main(sampler: str, path: str, output_path: str) -> None:
    """Samples the trials at `path`."""
    data = thurstone.read(path)
    import_module("blackjax" if sampler == OURS else "numpyro")
    start_time = time.process_time()
    draws = (sample_with_thurstone if sampler == OURS else sample_with_numpyro)(data)
    seconds = time.process_time() - start_time
    quantities = np.column_stack([draws[name] for name in sorted(draws)])
    np.savez(output_path, seconds=seconds, draws=quantities.reshape(NUM_CHAINS, NUM_DRAWS, -1))


if __name__ == "__main__":
    main(*sys.argv[1:])
