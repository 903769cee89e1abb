"""`fit_model` against NumPyro, statsmodels and choix: first their agreement, and then the time.

    python -m experiments.benchmark.linear_models COMPARISONS

prints the agreement as well. COMPARISONS holds NAME/canonical.csv for each of `PUBLIC_DATA`.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

import thurstone
from experiments.benchmark import numpyro_models
from experiments.benchmark.timing import (
    OURS,
    Row,
    format_speedup_row,
    measure_process,
    run_interleaved,
    time_call,
)
from experiments.scaling import simulated_tasks
from thurstone.inference.mcmc_diagnostics import compute_ess, compute_r_hat

PUBLIC_DATA = ("pwcmp_tmo", "cems", "llmfao")
_MAX_POINT_FIT_ERROR = 1e-4
# In Monte Carlo standard errors, over up to 61 quantities.
_MAX_MEAN_DIFFERENCE = 4.5


def compare_samplers(path: Path, directory: Path) -> dict[str, float]:
    """Checks that the posteriors agree, and returns the CPU seconds per 1,000 effective draws."""
    costs, means, errors, sds = {}, [], [], []
    for sampler in (OURS, "NumPyro"):
        output_path = directory / "draws.npz"
        measure_process([sys.executable, "-m", numpyro_models.__name__, sampler, path, output_path])
        with np.load(output_path) as archive:
            seconds, draws = float(archive["seconds"]), archive["draws"].astype(float)
        ess = compute_ess(draws)
        costs[sampler] = 1000 * seconds / ess.min()
        means.append(draws.mean(axis=(0, 1)))
        sds.append(draws.std(axis=(0, 1)))
        errors.append(sds[-1] / np.sqrt(ess))
        r_hat = compute_r_hat(draws).max()
        _log(f"{path}, {sampler}: {seconds:.1f} CPU-s, ESS {ess.min():.0f}, R-hat {r_hat:.3f}")
    max_difference = (np.abs(means[0] - means[1]) / np.hypot(*errors)).max()
    ratios = sds[0] / sds[1]
    _log(
        f"{len(ratios)} means within {max_difference:.1f} standard errors; "
        f"SD ratios {ratios.min():.2f} to {ratios.max():.2f}"
    )
    if max_difference > _MAX_MEAN_DIFFERENCE:
        raise RuntimeError(f"The posterior means differ by {max_difference:.1f} standard errors.")
    return costs


def check_simulated_posteriors(directory: Path) -> None:
    """Runs `compare_samplers` on the models for which there is no public data with observers."""
    rng = np.random.default_rng(0)
    scales = np.linspace(-1, 1, 7) + rng.normal(0, 0.3, (8, 7))
    sensitivities = np.exp(rng.normal(0, 0.4, (8, 1)))
    pairs = simulated_tasks.simulate_pairs(sensitivities * scales, 100, rng)
    tables = {
        "covariates": pairs.assign(age=20 + 5 * pd.factorize(pairs.observer)[0]),
        "differences": simulated_tasks.simulate_quadruples(2 * sensitivities * scales, 100, rng),
        "rankings": simulated_tasks.simulate_rankings(scales, 20, 4, rng),
        "best-worst": simulated_tasks.simulate_best_worst(scales, 20, 4, rng),
    }
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
        compare_samplers(directory / f"{name}.csv", directory)


def check_fixed_effects() -> None:
    """Compares a probit regression on all three kinds of covariate with statsmodels."""
    rng = np.random.default_rng(0)
    labels = simulated_tasks.list_labels(12)
    stimuli = pd.DataFrame({"size": rng.uniform(1, 9, 12), "codec": list("abc") * 4}, labels)
    scale = np.log(stimuli["size"]) + 0.5 * (stimuli.codec == "b")
    trials = simulated_tasks.simulate_pairs(np.tile(scale, (10, 1)), 300, rng)
    trials["age"] = 20 + 4 * pd.factorize(trials.observer)[0]
    trials["block"] = np.arange(len(trials)) % 5
    features = (
        pd.get_dummies(stimuli, drop_first=True).astype(float).assign(size=np.log(stimuli["size"]))
    )
    design = (
        features.loc[trials.left].reset_index(drop=True) - features.loc[trials.right].to_numpy()
    )
    design.insert(3, "first", 1.0)
    design = design.assign(by_age=design["size"] * trials.age, by_block=trials.block)
    peer = import_module("statsmodels.api").Probit(trials.choice == "left", design).fit(disp=False)
    formula = "log(size) + codec + first + log(size):age + first:block"
    ours = thurstone.fit_model(
        thurstone.read(trials),
        formula,
        stimulus_table=stimuli,
        residuals=False,
        pool_observers=True,
        prior="none",
        uncertainty="none",
    ).coefficients()
    errors = np.abs(ours.to_numpy() - np.column_stack([peer.params, peer.bse]))
    _check_point_fit("statsmodels' coefficients and standard errors", errors.max())


def measure_rankings() -> Iterator[Row]:
    """Times warm maximum-likelihood fits, from each library's own form of the data."""
    choix = import_module("choix")
    for num_stimuli, num_rankings, set_size in [(10, 1_000, 10), (50, 5_000, 5), (500, 50_000, 5)]:
        rng = np.random.default_rng(0)
        scales = rng.normal(0, 0.6, (1, num_stimuli))
        data = thurstone.read(
            simulated_tasks.simulate_rankings(scales, num_rankings, set_size, rng)
        )

        def fit_ours(data: thurstone.Comparisons = data) -> pd.Series:
            return thurstone.fit_model(data, prior="none", unit="logit", uncertainty="none").scale

        fit_peer = partial(choix.ilsr_rankings, num_stimuli, data.stimuli.tolist())
        _check_point_fit("choix's estimates", np.abs(fit_ours() - fit_peer()).max())
        timers = {OURS: partial(time_call, fit_ours), "choix": partial(time_call, fit_peer)}
        job = (
            f"Plackett-Luce, warm, {num_rankings:,} rankings of {set_size} of {num_stimuli} stimuli"
        )
        yield format_speedup_row(job, run_interleaved(timers))


def measure_rows(comparisons_directory: Path, directory: Path) -> Iterator[Row]:
    """Yields the benchmark's rows."""
    for name in PUBLIC_DATA:
        costs = compare_samplers(comparisons_directory / name / "canonical.csv", directory)
        yield format_speedup_row(
            f"`fit_model` on {name}, cold, CPU time per 1,000 effective draws", costs
        )
    yield from measure_rankings()


def _check_point_fit(name: str, error: float) -> None:
    _log(f"Largest difference from {name}: {error:.1e}")
    if not error <= _MAX_POINT_FIT_ERROR:
        raise RuntimeError(f"The fit differs from {name} by {error:.1e}.")


def _log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    check_fixed_effects()
    with tempfile.TemporaryDirectory() as temporary_directory:
        check_simulated_posteriors(Path(temporary_directory))
        for row in measure_rows(Path(sys.argv[1]), Path(temporary_directory)):
            print(row, flush=True)
