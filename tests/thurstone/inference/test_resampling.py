import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thurstone

SCALE = np.linspace(-1, 1, 7)


def test_interval_of_many_trials_matches_the_delta_method(read_counts):
    result = thurstone.bootstrap(read_counts(("a", "b", 7000, 3000)))
    z = stats.norm.ppf(0.7)
    half_width = 1.96 * np.sqrt(0.21 / 10000) / stats.norm.pdf(z)
    expected = (z, z - half_width, z + half_width, z)
    for interval in (result.ndl, result.difference("a", "b")):
        assert interval[:4] == pytest.approx(expected, abs=0.1 * half_width)


def test_each_draw_is_the_fit_of_a_resample_of_observers(simulate_study):
    table = simulate_study(SCALE, 6, observers=2, omega=0.7)
    first, second = (table[table.observer == name] for name in ("o00", "o01"))
    resamples = map(pd.concat, [(first, first), (first, second), (second, second)])
    scales = np.array([thurstone.fit(thurstone.read(resample)).scale for resample in resamples])
    draws = thurstone.bootstrap(thurstone.read(table)).draws.to_numpy()
    distances = np.abs(draws[:, None] - scales).max(axis=2)
    assert distances.min(axis=1).max() < 1e-3
    frequencies = np.bincount(distances.argmin(axis=1)) / 2000
    assert frequencies == pytest.approx([0.25, 0.5, 0.25], abs=0.04)


def test_seed_determines_the_result(simulate_study):
    data = thurstone.read(simulate_study(SCALE, 20, observers=12, omega=0.8))
    first, repeated, reseeded = (thurstone.bootstrap(data, seed=seed).ndl for seed in (0, 0, 1))
    assert first == repeated != reseeded


def test_pooling_observers_narrows_the_interval(simulate_study):
    data = thurstone.read(simulate_study(SCALE, 20, observers=12, omega=0.8))
    clustered = thurstone.bootstrap(data)
    pooled = thurstone.bootstrap(data, pool_observers=True)
    assert clustered.to_dict()["resampling_unit"] == "observers"
    assert pooled.to_dict()["resampling_unit"] == "trials"
    assert clustered.ndl.high - clustered.ndl.low > 2.5 * (pooled.ndl.high - pooled.ndl.low)


@pytest.mark.parametrize(
    ("truth", "observers", "omega"),
    [(np.zeros(6), 12, 0.7), (np.repeat([0, 1.6], 3), 12, 0.7), (np.linspace(0, 6, 9), 0, 0)],
)
def test_ndl_interval_covers_equal_tied_and_long_scales(simulate_study, truth, observers, omega):
    common_scale = truth * np.sqrt(1 + 2 * omega**2)
    num_covered = 0
    for seed in range(40):
        table = simulate_study(common_scale, 4, seed=seed, observers=observers, omega=omega)
        ndl = thurstone.bootstrap(thurstone.read(table), num_resamples=200).ndl
        num_covered += ndl.low <= np.ptp(truth) <= ndl.high
    # At 93% coverage, fewer than 33 of 40 has a probability below 1%.
    assert num_covered >= 33


def test_upper_limit_is_positive_for_an_estimate_of_zero(read_counts):
    result = thurstone.bootstrap(read_counts(("a", "b", 5, 5)))
    assert (result.ndl.low, result.p_all_equal) == (0, 1)
    assert result.ndl.high == pytest.approx(1.96 * np.sqrt(np.pi / 20), rel=0.2)


def test_resample_without_a_stimulus_is_infinite_only_without_a_prior():
    rows = [(name, "a", "b", 3, 2) for name in "vwxy"] + [("z", "b", "c", 3, 2)]
    columns = ["observer", "first", "second", "first_wins", "second_wins"]
    data = thurstone.read(pd.DataFrame(rows, columns=columns))
    assert np.isfinite(thurstone.bootstrap(data).ndl_draws).all()
    result = thurstone.bootstrap(data, prior="none")
    assert len(result.ndl_draws) == 2000
    assert np.isinf(result.ndl_draws).mean() == pytest.approx(0.8**5, abs=0.03)
    assert (result.ndl.high, result.to_dict()["ndl"]["high"]) == (np.inf, None)
    assert ", inf]" in repr(result)


def test_simulated_ties_give_the_variance_of_half_wins(read_counts):
    result = thurstone.bootstrap(read_counts(("a", "b", 4000, 2000, 4000)))
    proportion_sd = np.sqrt((0.4 + 0.25 * 0.4 - 0.6**2) / 10000)
    z = stats.norm.ppf(0.6)
    assert result.ndl_draws.mean() == pytest.approx(z, abs=1e-3)
    assert result.ndl_draws.std() == pytest.approx(proportion_sd / stats.norm.pdf(z), rel=0.06)


def test_limits_are_infinite_across_a_gap_that_no_response_crosses(simulate_study):
    truth = np.repeat([-4.0, 4.0], [4, 3])
    data = thurstone.read(simulate_study(truth, 50))
    result = thurstone.bootstrap(data, num_resamples=200)
    table = result.table()
    assert np.isinf(table.low).tolist() == np.isfinite(table.high).tolist() == list(truth < 0)
    assert (table.low < truth - truth.mean()).all()
    assert (table.high > truth - truth.mean()).all()
    assert 2 < result.difference("s04", "s00").low < result.difference("s04", "s00").high == np.inf
    assert -1 < result.difference("s01", "s00").low < result.difference("s01", "s00").high < 1
    assert result.predict("s00", "s04").low == 0 < result.predict("s00", "s04").high < 0.05
    assert result.to_dict()["stimuli"][0]["low"] is None

    anchored = thurstone.bootstrap(data, num_resamples=200, anchor="s00", unit="jod").table()
    assert np.isfinite(anchored.low).all()
    assert np.isinf(anchored.high).tolist() == list(truth > 0)


def test_one_stimulus_beyond_a_gap_widens_the_other_limits_by_its_share(simulate_study):
    truth = np.append(np.linspace(0, 1, 6), 8)
    table = thurstone.bootstrap(
        thurstone.read(simulate_study(truth, 200)), num_resamples=200
    ).table()
    assert np.isinf(table.high).tolist() == list(truth == 8)
    assert np.isfinite(table.low).all()
    assert ((table.low < truth - truth.mean()) & (truth - truth.mean() < table.high)).all()


def test_stimuli_that_never_lost_and_never_met_share_their_ranks(read_counts):
    data = read_counts(("a", "c", 500, 0), ("b", "c", 3, 0), ("c", "d", 50, 50))
    ranks = thurstone.bootstrap(data, num_resamples=200).table()
    assert ranks.rank_low[["a", "b"]].tolist() == [1, 1]


def test_level_sets_the_width_of_every_interval(read_counts):
    result = thurstone.bootstrap(read_counts(("a", "b", 7000, 3000)), level=0.6)
    standard_error = np.sqrt(0.21 / 10000)
    _, low, high, *_ = result.predict("a", "b")
    assert high - low == pytest.approx(2 * stats.norm.ppf(0.8) * standard_error, rel=0.1)
    expected = (high - low) / stats.norm.pdf(stats.norm.ppf(0.7))
    assert result.ndl.high - result.ndl.low == pytest.approx(expected, rel=0.2)


def test_rank_intervals_of_equal_stimuli_overlap(read_counts):
    data = read_counts(("a", "b", 90, 10), ("a", "c", 91, 9), ("b", "c", 49, 51), ("c", "d", 95, 5))
    ranks = thurstone.bootstrap(data).table()[["rank_low", "rank_high"]]
    assert ranks.to_numpy().tolist() == [[1, 1], [2, 3], [2, 3], [4, 4]]


def test_case3_intervals_cover_sigma_and_separate_a_noisy_stimulus(simulate_study):
    sigma = np.array([1, 1, 1, 2, 1, 1, 1]) / np.sqrt(10 / 7)
    data = thurstone.read(simulate_study(SCALE, 1000, sigma=sigma))
    table = thurstone.bootstrap(data, model="case3", num_resamples=300).table()
    assert ((table.sigma_low < sigma) & (sigma < table.sigma_high)).sum() >= 6
    assert table.sigma_low["s03"] > table.sigma_high.drop("s03").max()


@pytest.mark.parametrize("seed", range(12))
def test_case3_intervals_are_finite_for_random_small_studies(simulate_study, seed):
    rng = np.random.default_rng(seed)
    scale = rng.choice([0, 1, 6]) * SCALE
    sigma = np.exp(rng.normal(size=7))
    data = thurstone.read(simulate_study(scale, rng.choice([2, 10, 1000]), seed=seed, sigma=sigma))
    result = thurstone.bootstrap(data, model="case3", num_resamples=100)
    estimate, low, high, corrected, _ = result.ndl
    table = result.table()
    limits = table[["low", "high"]].to_numpy()
    assert np.isfinite(
        [estimate, low, corrected, *table.drop(columns=["low", "high"]).stack()]
    ).all()
    assert not np.isnan(limits).any()
    assert np.isfinite(high) == np.isfinite(limits).all() != result.fit.lower_bound


def test_paper_interval_is_the_percentile_interval_of_simulated_trials(simulate_study):
    data = thurstone.read(simulate_study(SCALE, 4, observers=12))
    result = thurstone.bootstrap(data, model="psychometric", interval="paper")
    assert result.ndl[1:3] == pytest.approx(np.percentile(result.ndl_draws, [2.5, 97.5]), abs=0.005)
    assert result.ndl.low < 2 < result.ndl.high
    assert result.to_dict()["resampling_unit"] == "trials"
    assert {"threshold", "threshold_low", "classical"} <= set(result.table())


def test_ndl_interval_covers_despite_prior_shrinkage_of_a_long_scale(simulate_study):
    truth = np.linspace(-6, 6, 30)
    tables = (simulate_study(truth, 1, seed=seed, observers=5) for seed in range(30))
    ndls = [thurstone.bootstrap(thurstone.read(table), num_resamples=200).ndl for table in tables]
    assert np.mean([ndl.corrected for ndl in ndls]) < 11.5
    assert sum(ndl.low <= 12 <= ndl.high for ndl in ndls) >= 26


def test_chain_of_single_trials_separates_no_stimuli(read_counts):
    # Equal stimuli give this outcome as often as any other, so no interval may exclude 0.
    data = read_counts(*((f"s{index}", f"s{index + 1}", 1, 0) for index in range(14)))
    result = thurstone.bootstrap(data, num_resamples=100)
    table = result.table()
    assert result.p_all_equal > 0.05
    assert result.ndl.low == 0
    assert ((table.low <= 0) & (table.high >= 0)).all()
    assert set(zip(table.rank_low, table.rank_high, strict=True)) == {(1, 15)}
    assert result.difference("s0", "s14").low <= 0
    assert result.predict("s0", "s14").low <= 0.5
