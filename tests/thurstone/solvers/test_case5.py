"""The Case V solver gives the results of the general solver."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import thurstone
from thurstone.solvers import case5, factory
from thurstone.solvers.case5 import Case5Solver
from thurstone.solvers.general import NewtonSolver


def draw_random_table(rng, num_observers=5):
    """Draws a sparse design with ties, unanimous pairs and a stimulus compared with itself."""
    num_stimuli = rng.integers(2, 12)
    chain = [range(num_stimuli - 1), range(1, num_stimuli)]
    random_pairs = rng.integers(num_stimuli, size=(2, 2 * num_stimuli))
    first, second = np.hstack([chain, random_pairs, [[0], [0]]])
    scale = rng.choice([0.3, 1, 3]) * rng.standard_normal(num_stimuli)
    trials = rng.choice([1, 4, 30, 100_000])
    wins = rng.binomial(trials, norm.cdf(scale[first] - scale[second]))
    columns = {"first": first, "second": second, "first_wins": wins, "second_wins": trials - wins}
    # Above 5% ties, a fit would also compile the threshold model, which is not under test.
    is_tie = rng.random(len(wins)) < 0.03
    columns["ties"] = is_tie & (is_tie.mean() < 0.05 * trials)
    columns["observer"] = np.arange(len(wins)) % num_observers
    return pd.DataFrame(columns).astype(int)


def assert_same_bootstrap(actual, expected):
    np.testing.assert_allclose(actual.scale, expected.scale, atol=1e-6)
    assert actual.fit.log_likelihood == pytest.approx(expected.fit.log_likelihood, abs=1e-5)
    np.testing.assert_allclose(actual.draws, expected.draws, atol=0.05)
    np.testing.assert_allclose(actual.ndl[:4], expected.ndl[:4], atol=0.01)


@pytest.fixture
def disable_convergence(monkeypatch):
    """Returns a function that makes conjugate gradients return zeros and report failure."""

    def disable():
        fit_single = case5.solve_single

        def fail_fit(*arguments):
            scale, converged, *others = jax.device_get(fit_single(*arguments))
            return np.zeros_like(scale), np.zeros_like(converged), *others

        def fail_refit(link, pair_indices, row_precision, start, covariance, counts):
            shape = (len(start), counts.shape[-1])
            return np.zeros(shape), np.zeros(shape, bool)

        monkeypatch.setattr(case5, "solve_single", fail_fit)
        monkeypatch.setattr(case5, "solve_batch", fail_refit)
        monkeypatch.setattr(case5, "_choose_batch_size", lambda num_rows: 100)

    return disable


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_fits_and_resamples_match_the_newton_solver(monkeypatch, link):
    studies = [thurstone.read(draw_random_table(np.random.default_rng(seed))) for seed in range(25)]
    options = {"link": link, "prior": "weak", "num_resamples": 100}
    results = [thurstone.bootstrap(data, **options) for data in studies]
    monkeypatch.setattr(factory, "Case5Solver", NewtonSolver)
    for data, result in zip(studies, results, strict=True):
        expected = thurstone.bootstrap(data, **options)
        assert (type(result.fit.solver), type(expected.fit.solver)) == (Case5Solver, NewtonSolver)
        assert_same_bootstrap(result, expected)


def test_solver_falls_back_to_newton_without_convergence(simulate_study, disable_convergence):
    data = thurstone.read(simulate_study(np.linspace(-1, 1, 7), 4, observers=6))
    expected = thurstone.bootstrap(data, num_resamples=100)
    disable_convergence()
    assert_same_bootstrap(thurstone.bootstrap(data, num_resamples=100), expected)
    np.testing.assert_allclose(thurstone.fit_groups(data).scale, expected.scale, atol=1e-6)


def test_fit_of_a_long_chain_sums_its_steps(read_counts):
    data = read_counts(*((f"s{i:03}", f"s{i + 1:03}", 16, 84) for i in range(300)))
    assert thurstone.fit(data, prior="none").ndl == pytest.approx(300 * norm.ppf(0.84))


@pytest.mark.parametrize("options", [{}, {"link": "logit", "unit": "jod"}])
def test_fit_groups_matches_separate_fits(options):
    rng = np.random.default_rng(0)
    tables = [draw_random_table(rng).assign(group=f"g{index}") for index in range(30)]
    disconnected = tables[0].assign(first=tables[0]["first"] + 50, second=tables[0].second + 50)
    data = thurstone.read(pd.concat([*tables, disconnected]))
    parts = thurstone.fit_groups(data, **options).groupby(["group", "part"])
    assert len(parts) == 31
    for (_, rows), group in zip(parts, data.groups(), strict=True):
        expected = thurstone.fit(group, **options)
        scale = rows.set_index("label").scale[expected.labels]
        np.testing.assert_allclose(scale, expected.scale, atol=1e-5)
        assert rows.ndl.iloc[0] == pytest.approx(expected.ndl, abs=1e-5)
        assert set(rows.lower_bound) == {expected.lower_bound}


def test_fit_groups_without_a_prior_names_the_unbounded_group():
    rows = [("mixed", "a", "b", 3, 1), ("unanimous", "a", "b", 4, 0)]
    table = pd.DataFrame(rows, columns=["group", "first", "second", "first_wins", "second_wins"])
    with pytest.raises(thurstone.InputError, match="'unanimous' has no maximum"):
        thurstone.fit_groups(thurstone.read(table), prior="none")
    fits = thurstone.fit_groups(thurstone.read(table[:1]), prior="none")
    assert fits.ndl.tolist() == pytest.approx([norm.ppf(0.75)] * 2)


def test_study_in_the_same_size_bucket_compiles_nothing(simulate_study, caplog):
    def run_bootstrap(num_stimuli, repeats, observers):
        table = simulate_study(np.linspace(0, 1, num_stimuli), repeats, observers=observers)
        caplog.clear()
        with jax.log_compiles():
            thurstone.bootstrap(thurstone.read(table))
        return caplog.text

    # The positive control: without its in-memory cache, the same program is logged.
    case5.solve_batch.clear_cache()
    assert "Compiling jit(solve_batch)" in run_bootstrap(10, 4, observers=12)
    assert "Compiling" not in run_bootstrap(6, 3, observers=7)
