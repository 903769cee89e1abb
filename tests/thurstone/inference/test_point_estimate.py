import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import thurstone
from thurstone import InputError

SCALE = np.linspace(-1, 1, 7)


def test_difference_of_two_stimuli_is_the_normal_deviate(read_counts):
    fit = thurstone.fit(read_counts(("a", "b", 7, 3)), prior="none")
    assert fit.scale.to_dict() == pytest.approx({"a": 0.2622003, "b": -0.2622003})
    assert fit.ndl == pytest.approx(stats.norm.ppf(0.7))


@pytest.mark.parametrize(("unit", "factor"), [("jod", 1.4826022), ("dprime", 2**0.5)])
def test_unit_and_anchor_change_the_scale_but_not_the_ndl(read_counts, unit, factor):
    data = read_counts(("a", "b", 7, 3), ("b", "c", 8, 2))
    default = thurstone.fit(data)
    converted = thurstone.fit(data, unit=unit, anchor="b")
    expected = factor * (default.scale - default.scale["b"])
    np.testing.assert_allclose(converted.scale, expected, rtol=1e-6)
    assert converted.ndl == default.ndl


def test_logit_link_matches_zermelo_iteration(simulate_study):
    data = thurstone.read(simulate_study(SCALE, 30))
    wins = data.wins().toarray()
    strength = np.ones(7)
    for _ in range(2000):
        strength = wins.sum(1) / ((wins + wins.T) / (strength + strength[:, None])).sum(1)
    fit = thurstone.fit(data, link="logit", prior="none", unit="logit")
    np.testing.assert_allclose(fit.scale, np.log(strength) - np.log(strength).mean(), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_fit_is_invariant_to_order_and_labels_and_negated_by_swapped_wins(simulate_study, seed):
    rng = np.random.default_rng(seed)
    table = simulate_study(rng.normal(size=rng.integers(2, 10)), 5, seed=seed)
    scale = thurstone.fit(thurstone.read(table)).scale
    negated = table.rename(columns={"first_wins": "second_wins", "second_wins": "first_wins"})
    np.testing.assert_allclose(thurstone.fit(thurstone.read(negated)).scale, -scale, atol=1e-7)

    swapped = negated.rename(columns={"first": "second", "second": "first"})
    new_labels = dict(zip(scale.index, rng.permutation(scale.index), strict=True))
    shuffled = pd.concat([table[::2], swapped[1::2]]).sample(frac=1, random_state=seed)
    relabeled_scale = thurstone.fit(thurstone.read(shuffled.replace(new_labels))).scale
    np.testing.assert_allclose(relabeled_scale[list(new_labels.values())], scale, atol=1e-7)


def test_prior_does_not_shrink_a_long_chain(read_counts):
    chain = read_counts(*[(f"s{i:02}", f"s{i + 1:02}", 42, 8) for i in range(58)])
    assert thurstone.fit(chain).ndl == pytest.approx(58 * stats.norm.ppf(0.84), rel=0.01)


def test_case3_recovers_sigma_and_rejects_case5_only_if_unequal(simulate_study):
    sigma = np.array([1.4, 0.6, 1.1, 0.7, 1.3, 0.8, 0.9])
    sigma /= np.sqrt(np.mean(sigma**2))
    fit = thurstone.fit(thurstone.read(simulate_study(SCALE, 20000, sigma=sigma)), model="case3")
    np.testing.assert_allclose(fit.sigma, sigma, atol=0.06)
    np.testing.assert_allclose(fit.scale, SCALE, atol=0.04)
    assert np.mean(fit.sigma**2) == pytest.approx(1)
    equal_fit = thurstone.fit(thurstone.read(simulate_study(SCALE, 20000)), model="case3")
    assert fit.p_no_spread < 1e-6 < 0.05 < equal_fit.p_no_spread
    np.testing.assert_allclose(equal_fit.sigma, 1, atol=0.02)


def test_fit_recovers_tie_threshold_position_effect_and_lapse_rate(simulate_study):
    table = simulate_study(3 * SCALE, 20000, tie=0.4, position=-0.25, lapse=0.06)
    fit = thurstone.fit(thurstone.read(table), ties="threshold", position=True, lapse=True)
    effects = (fit.tie_threshold, fit.position_effect, fit.lapse_rate)
    assert effects == pytest.approx((0.4, -0.25, 0.06), abs=0.006)
    np.testing.assert_allclose(fit.scale, 3 * SCALE, atol=0.03)


def test_observers_model_recovers_omega_and_bounds_a_deterministic_observer(simulate_study):
    table = simulate_study(SCALE, 20, observers=40, omega=0.8)
    deterministic = table[table.observer == "o00"].assign(
        observer="x", first_wins=0, second_wins=20
    )
    fit = thurstone.fit(thurstone.read(pd.concat([table, deterministic])), model="observers")
    assert fit.spread == pytest.approx(0.8, abs=0.15)
    assert fit.p_no_spread < 1e-6
    # The mean of 41 observers has a standard error of 0.08 per stimulus.
    np.testing.assert_allclose(fit.scale, SCALE / np.sqrt(1 + 2 * 0.8**2), atol=0.22)
    ndls = fit.observers().ndl
    assert 2 * fit.ndl < ndls.median() < ndls["x"] == ndls.max() < 12
    assert fit.observer_scales().loc["x"].is_monotonic_increasing


def test_psychometric_model_matches_separate_binomial_fits(simulate_study):
    data = thurstone.read(simulate_study(1.5 * SCALE, 40))
    wins = data.wins().toarray()
    assert (wins == 40).any()
    proportions = np.where(np.eye(7), 0.5, np.clip(wins / 40, 1 / 80, 79 / 80))
    classical = stats.norm.ppf(proportions).mean(axis=1)

    def fit_curve(index):
        def compute_loss(parameters):
            z = (parameters[0] - classical) / parameters[1]
            return -wins[index] @ special.log_ndtr(z) - wins[:, index] @ special.log_ndtr(-z)

        start = [classical[index], 1]
        return optimize.minimize(compute_loss, start, method="Nelder-Mead", tol=1e-9).x

    bias, threshold = np.array([fit_curve(index) for index in range(7)]).T
    fit = thurstone.fit(data, model="psychometric", prior="none")
    np.testing.assert_allclose(fit.table().T, [bias - bias.mean(), threshold, classical], atol=1e-5)
    assert fit.ndl == pytest.approx(np.ptp(bias), abs=1e-5)
    capped_fit = thurstone.fit(data, model="psychometric", cap=0.1)
    expected = stats.norm.ppf(np.clip(proportions, 0.1, 0.9)).mean(axis=1)
    np.testing.assert_allclose(capped_fit.table().classical, expected, atol=1e-7)
    assert "capped at 0.1" in repr(capped_fit)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", "b", 10, 0)], "'[ab]' never"),
        ([("a", "b", 6, 4), ("a", "c", 10, 0), ("b", "c", 10, 0)], "'c' never won"),
        ([("a", "b", 10, 0), ("a", "c", 10, 0), ("b", "c", 6, 4)], "'a' never lost"),
        ([("a", "b", 9, 0), ("b", "c", 9, 0), ("c", "d", 9, 0)], "'[ad]' never"),
    ],
)
def test_separated_data_has_no_upper_limit_or_without_a_prior_no_fit(read_counts, rows, message):
    result = thurstone.bootstrap(read_counts(*rows), num_resamples=200)
    assert result.fit.lower_bound
    assert "no upper limit" in result.warnings[0]
    assert "lower bound" not in repr(result)
    assert 0 <= result.ndl.low < result.ndl.estimate < 30
    assert result.ndl.high == np.inf
    table = result.table()
    assert np.isfinite(table.drop(columns=["low", "high"])).all().all()
    assert (table.high.iloc[0], table.low.iloc[-1]) == (np.inf, -np.inf)
    assert np.isfinite([table.low.iloc[0], table.high.iloc[-1]]).all()
    assert result.scale.is_monotonic_decreasing
    with pytest.raises(InputError, match=message):
        thurstone.fit(read_counts(*rows), prior="none")


def test_unanimous_pair_is_bounded_by_other_pairs(read_counts):
    data = read_counts(("a", "b", 8, 2), ("b", "c", 8, 2), ("a", "c", 10, 0))
    fit = thurstone.fit(data, prior="none")
    assert not fit.lower_bound
    assert 2 * stats.norm.ppf(0.8) < fit.ndl < 2.2


def test_ties_alone_do_not_bound_a_threshold_model(read_counts):
    data = read_counts(("a", "b", 5, 0, 5), ("b", "c", 5, 0, 5))
    assert not thurstone.fit(data).lower_bound
    assert thurstone.fit(data, ties="threshold").lower_bound
    bounded = read_counts(("a", "b", 5, 0, 0), ("b", "c", 5, 0, 0), ("a", "c", 0, 0, 5))
    assert not thurstone.fit(bounded, ties="threshold", prior="none").lower_bound


def test_self_comparison_informs_only_the_position_effect(read_counts):
    data = read_counts(("a", "b", 7, 3), ("a", "a", 9, 1))
    expected_ndl = thurstone.fit(read_counts(("a", "b", 7, 3))).ndl
    assert thurstone.fit(data).ndl == pytest.approx(expected_ndl)
    fit = thurstone.fit(data, position=True, prior="none")
    assert fit.position_effect == pytest.approx(stats.norm.ppf(0.9))


def test_disconnected_parts_are_scaled_separately(read_counts):
    data = read_counts(("a", "b", 7, 3), ("c", "d", 2, 8), ("e", "e", 1, 1))
    with pytest.raises(InputError, match="3 disconnected parts"):
        thurstone.fit(data)
    parts = data.groups()
    assert {part.name: part.labels for part in parts} == {
        "part 1": ("a", "b"),
        "part 2": ("c", "d"),
    }
    warnings = " ".join(thurstone.fit(parts[1]).warnings)
    assert "'e'" in warnings
    assert "never compared" in warnings


@pytest.mark.parametrize("reversed_row", [("b", "a", 5, 0), ("b", "a", 3, 2)])
def test_unbounded_position_effect_raises_without_a_prior(read_counts, reversed_row):
    with pytest.raises(InputError, match="no answer limits"):
        thurstone.fit(read_counts(("a", "b", 5, 0), reversed_row), position=True, prior="none")


def test_fit_raises_without_convergence(read_counts):
    data = read_counts(
        ("a", "b", 0, 9), ("b", "c", 0, 9), ("c", "d", 0, 9), ("a", "d", 1, 8), ("b", "d", 0, 9)
    )
    with pytest.raises(InputError, match="did not converge"):
        thurstone.fit(data, model="psychometric", prior="none")
