"""`thurstone` against Bradley-Terry libraries and NumPyro. Each job first checks that they agree.

The check uses the maximum-likelihood log-odds. Ours is then timed with its default prior.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

import thurstone
from experiments.benchmark import peers
from experiments.benchmark.inputs import simulate_trials
from experiments.benchmark.timing import (
    NUM_ROUNDS,
    OURS,
    Row,
    Timer,
    format_speedup_row,
    get_script_path,
    measure_process,
    run_interleaved,
    time_call,
    time_process,
)
from thurstone.inference.mcmc_diagnostics import compute_ess

NUM_RESAMPLES = 2000
NUM_STUDIES = 1000
MAX_LOG_ODDS_ERROR = 5e-3
MAXIMUM_LIKELIHOOD_OPTIONS: dict[str, Any] = {"link": "logit", "unit": "logit", "prior": "none"}
DEFAULT_PEERS = ("choix", "evalica")


class _NutsRun(NamedTuple):
    seconds_per_1000_effective_draws: float
    ndl_mean: float
    ndl_sd: float


def check_agreement(ours: pd.Series, theirs: pd.Series, peer: str) -> None:
    """Raises `RuntimeError` unless both have the same labels and nearly equal log-odds."""
    max_error = (ours - theirs).abs().max(skipna=False)
    if not max_error < MAX_LOG_ODDS_ERROR:
        raise RuntimeError(f"{peer} differs from ours by {max_error:.2g} in log-odds.")


def measure_refits(comparisons_directory: Path) -> Iterator[Row]:
    """Times bootstrap refits. Ours is the whole `bootstrap` call, intervals and tests included."""
    small_table = simulate_trials(10, 12, 2_160, seed=1)
    yield _measure_refit_row(small_table, num_statsmodels_resamples=500)
    llmfao_table = pd.read_csv(comparisons_directory / "llmfao" / "canonical.csv")
    yield _measure_refit_row(llmfao_table, num_statsmodels_resamples=100)
    large_table = simulate_trials(200, 100, 40_000, seed=1)
    yield _measure_refit_row(large_table, num_statsmodels_resamples=3)


def measure_scale_command(comparisons_directory: Path, cache_directory: Path) -> Iterator[Row]:
    """Times whole processes on the public data sets, with an empty and with a filled cache."""
    for name in ("llmfao", "pwcmp_tmo"):
        path = comparisons_directory / name / "canonical.csv"
        command = _build_scale_command(path)
        measure_process(command, cache_directory=cache_directory)
        timers: dict[str, Timer] = {
            "cold": partial(time_process, command),
            "warm": partial(time_process, command, cache_directory),
        }
        for peer in DEFAULT_PEERS:
            run = measure_process(_build_peer_command(peer, path))
            _check_file_agreement(path, run.stdout, peer)
            timers[peer] = partial(time_process, _build_peer_command(peer, path, NUM_RESAMPLES))
        seconds = run_interleaved(timers)
        cold_seconds = seconds.pop("cold")
        warm_seconds = seconds.pop("warm")
        job = f"`thurstone scale` on {name}"
        yield format_speedup_row(f"{job}, first use", seconds | {OURS: cold_seconds})
        yield format_speedup_row(f"{job}, again", seconds | {OURS: warm_seconds})


def measure_large_fit(directory: Path) -> Iterator[Row]:
    """Times whole processes. The peers that build a stimuli × stimuli matrix run only once."""
    path = directory / "large.csv"
    simulate_trials(10_000, 1_000, 1_000_000, seed=1).to_csv(path, index=False)
    command = [*_build_scale_command(path), "--uncertainty", "none", "--json"]
    peak_megabytes = measure_process(command, cache_directory=directory).peak_megabytes
    seconds = {}
    for peer in ("arena-rank", *DEFAULT_PEERS):
        run = measure_process(_build_peer_command(peer, path))
        _check_file_agreement(path, run.stdout, peer)
        seconds[peer] = run.seconds
    timers = {
        OURS: partial(time_process, command, directory),
        "arena-rank": partial(time_process, _build_peer_command("arena-rank", path)),
    }
    seconds |= run_interleaved(timers)
    job = f"10,000 stimuli and 1,000,000 trials from a file ({peak_megabytes:.0f} MB)"
    yield format_speedup_row(job, seconds)


def measure_many_studies() -> Iterator[Row]:
    """Times many small fits. Both sides start from trials in memory, and sum them per pair."""
    table = _simulate_studies()
    data = thurstone.read(table)
    study_tables = [study_table for _, study_table in table.groupby("group")]
    fits = thurstone.fit_groups(data, **MAXIMUM_LIKELIHOOD_OPTIONS)
    ours = fits.set_index(["group", "label"]).scale
    timers: dict[str, Timer] = {OURS: partial(time_call, thurstone.fit_groups, data, link="logit")}
    for peer in DEFAULT_PEERS:
        scales = _fit_peer_studies(peer, study_tables)
        theirs = pd.concat(scales, keys=data.group_names, names=ours.index.names)
        check_agreement(ours, theirs, peer)
        timers[peer] = partial(time_call, _fit_peer_studies, peer, study_tables)
    job = "1,000 studies of 5 to 30 stimuli, `fit_groups`"
    yield format_speedup_row(job, run_interleaved(timers))

    groups = data.groups()
    jax.clear_caches()
    seconds = {OURS: time_call(_bootstrap_studies, groups)}
    # The peers bootstrap a subset of the studies, and their time is extrapolated.
    stride = 100
    for peer in DEFAULT_PEERS:
        subset_seconds = time_call(_fit_peer_studies, peer, study_tables[::stride], NUM_RESAMPLES)
        seconds[peer] = stride * subset_seconds
    yield format_speedup_row("The same, a `bootstrap` each, compilation included", seconds)


def measure_nuts(directory: Path) -> Iterator[Row]:
    """Times each sampler in a new process, so that compilation is included."""
    path = directory / "trials.csv"
    simulate_trials(10, 12, 2_160, seed=1).to_csv(path, index=False)
    for model, title in (("case5", "Case V"), ("case3", "Case III")):
        costs: dict[str, list[float]] = {OURS: [], "per-trial": [], "tuned": []}
        for seed in range(NUM_ROUNDS):
            runs = {sampler: _run_sampler(sampler, model, path, seed) for sampler in costs}
            _check_posterior_agreement(runs)
            for sampler, run in runs.items():
                costs[sampler].append(run.seconds_per_1000_effective_draws)
        job = f"NUTS, {title}, cold, per 1,000 effective draws"
        ours = {OURS: median(costs[OURS])}
        yield format_speedup_row(job, ours | {"NumPyro per trial": median(costs["per-trial"])})
        yield format_speedup_row(job, ours | {"NumPyro as ours": median(costs["tuned"])})


def _build_scale_command(path: Path) -> list[object]:
    return [get_script_path("thurstone"), "scale", path, "--link", "logit"]


def _build_peer_command(peer: str, path: Path, num_resamples: int = 0) -> list[object]:
    return [sys.executable, peers.__file__, peer, path, num_resamples]


def _check_file_agreement(path: Path, peer_json: str, peer: str) -> None:
    groups = thurstone.read(path).groups()
    for group, record in zip(groups, json.loads(peer_json), strict=True):
        ours = thurstone.fit(group, **MAXIMUM_LIKELIHOOD_OPTIONS).scale
        check_agreement(ours, pd.Series(record["scale"]), peer)


def _measure_refit_row(table: pd.DataFrame, *, num_statsmodels_resamples: int) -> Row:
    data = thurstone.read(table)
    counts = peers.count_wins(table, by_observer=True)
    ours = thurstone.fit(data, **MAXIMUM_LIKELIHOOD_OPTIONS).scale
    timers: dict[str, Timer] = {OURS: partial(time_call, thurstone.bootstrap, data, link="logit")}
    resample_counts = {
        "choix": NUM_RESAMPLES,
        "evalica": 500,
        "statsmodels": num_statsmodels_resamples,
    }
    for peer, num_resamples in resample_counts.items():
        estimate = peers.fit_peer(peer, counts).estimate
        check_agreement(ours, pd.Series(estimate, counts.labels), peer)
        timers[peer] = partial(_time_peer_refits, peer, counts, num_resamples)
    timers[OURS]()  # Compiles.
    job = f"2,000 refits, warm, {len(data.labels)} stimuli"
    return format_speedup_row(job, run_interleaved(timers))


def _time_peer_refits(peer: str, counts: peers.WinCounts, num_resamples: int) -> float:
    """Extrapolates the seconds for `NUM_RESAMPLES` refits from `num_resamples` of them."""
    fit_seconds = time_call(peers.fit_peer, peer, counts)
    refit_seconds = time_call(peers.fit_peer, peer, counts, num_resamples) - fit_seconds
    return fit_seconds + refit_seconds * NUM_RESAMPLES / num_resamples


def _simulate_studies() -> pd.DataFrame:
    """Simulates `NUM_STUDIES` groups whose maximum-likelihood estimates are finite."""
    num_observers = 12
    num_spare_studies = 20
    sizes = np.random.default_rng(0).integers(5, 31, NUM_STUDIES + num_spare_studies)
    tables = []
    for seed, num_stimuli in enumerate(sizes.tolist()):
        num_pairs = num_stimuli * (num_stimuli - 1) // 2
        trials = simulate_trials(num_stimuli, num_observers, num_observers * num_pairs, seed)
        tables.append(trials.assign(group=f"{seed:04}"))
    table = pd.concat(tables)
    fits = thurstone.fit_groups(thurstone.read(table))
    finite_groups = fits.group[~fits.lower_bound].unique()
    return table[table.group.isin(finite_groups[:NUM_STUDIES])]


def _fit_peer_studies(
    peer: str, tables: Sequence[pd.DataFrame], num_resamples: int = 0
) -> list[pd.Series]:
    scales = []
    for table in tables:
        counts = peers.count_wins(table, by_observer=num_resamples > 0)
        estimate = peers.fit_peer(peer, counts, num_resamples).estimate
        scales.append(pd.Series(estimate, counts.labels))
    return scales


def _bootstrap_studies(groups: Sequence[thurstone.Comparisons]) -> list[thurstone.Interval]:
    return [thurstone.bootstrap(group, link="logit").ndl for group in groups]


def _run_sampler(sampler: str, model: str, path: Path, seed: int) -> _NutsRun:
    module = "experiments.benchmark.samplers"
    measure_process([sys.executable, "-m", module, sampler, model, path, seed])
    with np.load(f"{path}.npz") as archive:
        seconds = float(archive["seconds"])
        draws = archive["ndl"]
    [ess] = compute_ess(draws[..., None])
    return _NutsRun(1000 * seconds / ess, draws.mean(), draws.std())


def _check_posterior_agreement(runs: dict[str, _NutsRun]) -> None:
    moments = [(run.ndl_mean, run.ndl_sd) for run in runs.values()]
    max_difference = np.ptp(moments, axis=0).max()
    if max_difference > 0.25 * runs[OURS].ndl_sd:
        raise RuntimeError(f"The posteriors of the NDL differ: {runs}")
