"""The hierarchical prior, through the public calls. All studies have 40 stimuli."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import thurstone
from experiments.scaling.sparse_studies import NUM_OBSERVERS, SparseCell, simulate_sparse_study
from experiments.scaling.studies import OMEGA
from thurstone.inference import design_classes, modeling
from thurstone.inference.design_classes import uses_hierarchical_prior
from thurstone.inference.population import estimate_panel_sd
from thurstone.solvers import gaussian_marginals

pytestmark = pytest.mark.usefixtures("disable_xla_optimizations")


@cache
def simulate(pairing, shape, ndl, *, seed=0, num_comparisons=10, observers="unnamed"):
    cell = SparseCell(40, num_comparisons, pairing, shape, ndl, observers)
    return simulate_sparse_study(cell, np.random.default_rng(seed))


@cache
def analyse(data):
    """Runs the default analysis once per study."""
    return thurstone.bootstrap(data, num_resamples=100)


@pytest.fixture
def study():
    return simulate("random", "even", 3)


@pytest.mark.parametrize("observers", ["unnamed", "named"])
def test_equal_stimuli_under_swiss_pairing_do_not_differ(observers):
    studies = [simulate("swiss", "even", 0, seed=seed, observers=observers) for seed in range(7)]
    results = [analyse(study.data) for study in studies]
    assert sum(result.p_all_equal < 0.05 for result in results) <= 1
    assert np.median([result.ndl.estimate for result in results]) < 1.75
    checks = [thurstone.check(result).overall for result in results[:3]]
    assert np.median([each["separation_reliability"] for each in checks]) == 0
    assert checks[0]["reliability"] is None


@pytest.mark.parametrize(
    ("pairing", "shape", "observers"),
    [("random", "skewed", "unnamed"), ("swiss", "even", "unnamed"), ("swiss", "normal", "named")],
)
def test_ndl_is_covered_and_scale_error_is_below_the_weak_priors(pairing, shape, observers):
    rows = []
    for seed in range(4):
        data, scale, _ = simulate(pairing, shape, 3.6, seed=seed, observers=observers)
        result = analyse(data)
        estimate, low, high = result.ndl[:3]
        assert low <= estimate <= high
        assert (low > 0) == (result.p_all_equal < 0.05)
        weak_error = np.std(thurstone.fit(data, prior="weak").scale - scale)
        rows.append((estimate, low <= 3.6 <= high, np.std(result.scale - scale) / weak_error))
    estimate, coverage, error_ratio = np.mean(rows, axis=0)
    assert estimate == pytest.approx(3.6, rel=0.35)
    assert coverage >= 0.75
    assert error_ratio < 0.75


def test_two_clusters_are_not_stretched_to_a_gaussian():
    studies = [simulate("random", "clusters", 2, seed=i, num_comparisons=20) for i in range(3)]
    ndls = [thurstone.fit(study.data).ndl for study in studies]
    assert np.median(ndls) == pytest.approx(2, abs=0.4)


@pytest.mark.parametrize("pairing", ["random", "swiss"])
def test_far_clusters_have_no_upper_limit(pairing):
    data, scale, _ = simulate(pairing, "clusters", 8)
    result = analyse(data)
    table = result.table()
    assert ((table.low < scale) & (scale < table.high)).mean() >= 0.95
    assert result.ndl.high == np.inf
    assert result.to_dict()["ndl"]["high"] is None
    assert "no upper limit" in result.warnings[0]


def test_stimulus_that_never_lost_has_a_flat_likelihood_above_its_opponents():
    data = simulate("random", "skewed", 3.6, num_comparisons=20).data
    is_top = np.stack([data.first, data.second], axis=1) == 0
    counts = np.where(is_top.any(axis=1, keepdims=True), np.insert(is_top, 1, 0, 1), data.counts)
    fit = thurstone.fit(replace(data, counts=counts))
    likelihoods = fit.posterior.best_fit.likelihoods.evaluate(np.array([0.0, 3.0, 5.0]))[:, 0]
    assert likelihoods[0] < 1e-3
    assert likelihoods[1:].min() > 0.2


def test_two_clusters_are_found_under_nearest_neighbour_pairing():
    cell = SparseCell(100, 20, "nearest", "clusters", 2, "unnamed")
    data, scale, _ = simulate_sparse_study(cell, np.random.default_rng(0))
    result = analyse(data)
    assert 1 < result.ndl.low < 2 < result.ndl.high
    assert np.corrcoef(result.scale, scale)[0, 1] > 0.95


def test_population_bounds_a_stimulus_that_never_lost(study):
    assert thurstone.fit(study.data, prior="weak").lower_bound
    assert analyse(study.data).ndl.high < np.inf


@pytest.mark.parametrize(("max_distance", "repeats"), [(1, 1), (1, 20), (3, 5)])
def test_chains_keep_the_prior_on_differences(read_counts, max_distance, repeats):
    rows = [
        (f"s{index}", f"s{index + distance}", repeats, 0)
        for distance in range(1, max_distance + 1)
        for index in range(40 - distance)
    ]
    assert not uses_hierarchical_prior(read_counts(*rows), thurstone.Settings())


@pytest.mark.parametrize(
    ("prior", "name"),
    [
        ("auto", "hierarchical"),
        (thurstone.Prior(position_sd=1), "hierarchical"),
        ("weak", "weak"),
        (thurstone.Prior(scale_sd=3), "weak"),
        (thurstone.Prior(scale_sd=2), "custom"),
    ],
)
def test_only_a_given_scale_sd_fixes_the_prior(study, prior, name):
    record = thurstone.bootstrap(study.data, prior=prior, num_resamples=100).to_dict()
    assert record["prior"]["name"] == name
    assert record["interval"] == ("posterior" if name == "hierarchical" else "corrected")


def test_sparse_design_over_the_size_limit_needs_a_fixed_prior(study, monkeypatch):
    monkeypatch.setattr(design_classes, "MAX_HIERARCHICAL_STIMULI", 39)
    with pytest.raises(thurstone.InputError, match=r"up to 39 stimuli.*prior='weak'"):
        thurstone.fit(study.data)
    assert thurstone.fit(study.data, prior="weak").posterior is None


def test_approximate_marginals_give_nearly_the_exact_fit(study, monkeypatch):
    expected = analyse(study.data).fit
    monkeypatch.setattr(gaussian_marginals, "MAX_EXACT_STIMULI", 39)
    actual = thurstone.fit(study.data)
    assert actual.ndl == pytest.approx(expected.ndl, rel=0.1)
    assert 0 < np.std(actual.scale - expected.scale) < 0.1


def test_fit_groups_matches_fit(study, simulate_study):
    tables = {"sparse": study.data.table(), "dense": simulate_study(np.arange(7) / 3, 10)}
    data = thurstone.read(pd.concat(t.assign(group=g, observer="") for g, t in tables.items()))
    fits = thurstone.fit_groups(data).set_index(["group", "label"])
    for group in data.groups():
        expected = thurstone.fit(group)
        actual = fits.loc[group.name]
        np.testing.assert_allclose(actual.scale, expected.scale, atol=1e-6)
        np.testing.assert_allclose(actual.ndl, expected.ndl, atol=1e-6)
        assert set(actual.lower_bound) == {expected.lower_bound}


def test_panel_sd_is_the_standard_error_of_the_observers_mean():
    studies = [
        simulate("random", "even", 1, seed=seed, num_comparisons=40, observers="named")
        for seed in range(5)
    ]
    estimates = [estimate_panel_sd(study.data, thurstone.Settings()) for study in studies]
    expected = OMEGA / np.sqrt((1 + 2 * OMEGA**2) * NUM_OBSERVERS)
    assert np.mean(estimates) == pytest.approx(expected, rel=0.2)
    assert estimate_panel_sd(studies[0].data, thurstone.Settings(pool_observers=True)) == 0


def test_position_effect_is_fitted_with_the_hierarchical_scale(study):
    data, scale, _ = study
    probability = ndtr(scale[data.first] - scale[data.second] + 0.8)
    wins = np.random.default_rng(0).binomial(3, probability)
    data = replace(data, counts=np.stack([wins, 0 * wins, 3 - wins], axis=1).astype(float))
    result = thurstone.bootstrap(data, position=True, num_resamples=201)
    assert result.position_effect.estimate == pytest.approx(0.8, abs=0.2)
    assert 0 < result.position_effect.low < result.position_effect.high < 1
    assert result.ndl.low < 3 < result.ndl.high
    assert np.std(result.scale - scale) < np.std(thurstone.fit(data).scale - scale)
    difference = result.scale.to_numpy()[data.first] - result.scale.to_numpy()[data.second]
    fitted = ndtr(difference + result.fit.position_effect)
    expected = wins @ np.log(fitted) + (3 - wins) @ np.log1p(-fitted)
    assert result.fit.log_likelihood == pytest.approx(expected)


def test_separation_reliability_is_the_squared_correlation_with_the_truth():
    studies = [simulate("random", "normal", 3, seed=seed) for seed in range(3)]
    fits = [analyse(study.data).fit for study in studies]
    actual = [thurstone.check(fit).overall["separation_reliability"] for fit in fits]
    expected = [
        np.corrcoef(f.scale, s.scale)[0, 1] ** 2 for f, s in zip(fits, studies, strict=True)
    ]
    assert np.mean(actual) == pytest.approx(np.mean(expected), abs=0.07)


def simulate_blocks(omega):
    """Simulates 40 observers who each judge all pairs of 5 stimuli once, on a scale of 3 JNDs.

    The design is fixed, so that the sampler's tests share one compiled program.
    """
    rng = np.random.default_rng(0)
    blocks = np.concatenate([rng.permutation(40) for _ in range(5)]).reshape(40, 5)
    values = np.sqrt(1 + 2 * omega**2) * np.linspace(0, 3, 40)[blocks]
    values += omega * rng.standard_normal(blocks.shape)
    first, second = np.triu_indices(5, 1)
    wins = rng.binomial(1, ndtr(values[:, first] - values[:, second]))
    columns = {"first": blocks[:, first], "second": blocks[:, second], "first_wins": wins}
    columns |= {"second_wins": 1 - wins, "observer": np.indices(wins.shape)[0]}
    return thurstone.read(pd.DataFrame({name: each.ravel() for name, each in columns.items()}))


@pytest.mark.slow
def test_nuts_agrees_with_expectation_propagation():
    result = thurstone.sample(simulate_blocks(omega=0), num_chains=1, num_warmup=100, num_draws=300)
    assert result.fit.posterior is not None
    assert result.ndl.estimate == pytest.approx(np.median(result.ndl_draws), abs=0.01)
    assert result.ndl.estimate == pytest.approx(result.fit.ndl, rel=0.15)
    assert result.ndl.low < 3 < result.ndl.high
    assert np.std(result.scale - result.fit.scale) < 0.1


@pytest.mark.slow
def test_point_fit_recovers_a_large_observer_spread_from_single_trials(monkeypatch):
    short_chain = modeling._POINT_FIT_CHAIN._replace(num_warmup=100, num_draws=100)
    monkeypatch.setattr(modeling, "_POINT_FIT_CHAIN", short_chain)
    result = thurstone.fit_model(simulate_blocks(omega=2), uncertainty="none")
    # Laplace's method gives 0.6, and the posterior's standard deviation is 0.35.
    assert result.effects["observer_spread"] == pytest.approx(2, abs=0.7)
    assert isinstance(result.ndl, float)
