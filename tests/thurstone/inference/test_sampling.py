import numpy as np
import pytest
from scipy import special, stats

import thurstone


@pytest.mark.parametrize(("wins", "losses"), [(14, 6), (10, 0)])
def test_posterior_of_two_stimuli_matches_quadrature(read_counts, wins, losses):
    grid = np.linspace(-5, 20, 20001)
    log_likelihood = wins * special.log_ndtr(grid) + losses * special.log_ndtr(-grid)
    density = np.exp(log_likelihood - grid**2 / 36)
    cdf = np.cumsum(density) / density.sum()
    result = thurstone.sample(read_counts(("a", "b", wins, losses)))
    difference = result.difference("a", "b")
    levels = np.interp([difference.low, difference.posterior_median, difference.high], grid, cdf)
    # About 1,000 effective draws leave a standard error of 0.016 at the median.
    assert levels == pytest.approx([0.025, 0.5, 0.975], abs=0.04)
    assert result.diagnostics["r_hat"] < 1.02
    assert losses or result.ndl.low > 0.5


def test_predictive_check_detects_circular_preferences(read_counts):
    circular = thurstone.sample(
        read_counts(("a", "b", 45, 5), ("b", "c", 45, 5), ("c", "a", 45, 5))
    )
    linear = thurstone.sample(
        read_counts(("a", "b", 35, 15), ("b", "c", 35, 15), ("a", "c", 43, 7))
    )
    assert circular.diagnostics["p_predictive"] < 0.01 < 0.2 < linear.diagnostics["p_predictive"]
    pairs = circular.predictive_check()
    assert pairs.observed.tolist() == [0.9, 0.1, 0.9]
    assert not pairs.observed.between(pairs.low, pairs.high).any()


def test_to_arviz_holds_the_binomial_log_likelihood_of_each_draw(read_counts):
    result = thurstone.sample(read_counts(("a", "b", 14, 6)), prior="none")
    tree = result.to_arviz()
    scale = tree["posterior"]["scale"]
    probability = stats.norm.cdf(scale.sel(stimulus="a") - scale.sel(stimulus="b"))
    expected = stats.binom.logpmf(14, 20, probability)
    np.testing.assert_allclose(tree["log_likelihood"]["first_wins"].sel(row=0), expected)
    assert tree["observed_data"]["first_wins"].item() == 14
    assert tree["constant_data"]["counts"].sel(answer="second_wins").item() == 6
    assert "prior" not in tree.children


@pytest.mark.slow
def test_sample_recovers_the_observer_spread_and_the_group_scale(simulate_study):
    # These are the demo's sizes, so that the two share their compiled sampler.
    data = thurstone.read(simulate_study(np.linspace(-1, 1, 10), 4, observers=12, omega=0.6))
    result = thurstone.sample(data, model="observers")
    assert 0.3 < result.observer_spread.low < 0.6 < result.observer_spread.high < 0.9
    # The observers' common scale has range 2, which their deviations shorten for the group.
    assert 0 < result.ndl.low < 2 / np.sqrt(1 + 2 * 0.6**2) < result.ndl.high < 2
    observers = result.observers()
    assert observers.ndl.between(observers.low, observers.high).all()
    assert [each["ndl"]["low"] for each in result.to_dict()["observers"]] == observers.low.tolist()
    assert len(observers) == 12


@pytest.mark.usefixtures("disable_xla_optimizations")
def test_sample_fits_a_tie_threshold_and_warns_about_short_chains(read_counts):
    data = read_counts(("a", "b", 6000, 3600, 400))
    result = thurstone.sample(data, num_chains=1, num_warmup=100, num_draws=100)
    # P(first) = Φ(d - τ) and P(second) = Φ(-d - τ) have one solution.
    z_first, z_second = stats.norm.ppf([0.6, 0.36])
    expected_threshold = -(z_first + z_second) / 2
    assert result.tie_threshold.posterior_median == pytest.approx(expected_threshold, abs=0.002)
    assert result.ndl.posterior_median == pytest.approx((z_first - z_second) / 2, abs=0.01)
    assert any("Take more draws" in warning for warning in result.warnings)
