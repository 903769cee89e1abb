"""The limits of linear models under separation.

Normal draws replace the sampler's, as only the extension of their limits is under test.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import thurstone
from experiments.scaling import simulated_tasks
from experiments.scaling.sparse_studies import SparseCell, simulate_sparse_study
from thurstone.inference import modeling
from thurstone.inference.draws import Draws
from thurstone.inference.posterior import SampledPosterior
from thurstone.inference.structure import ModelArguments
from thurstone.solvers.linear_separation import compute_null_p_value, find_gap_directions

pytestmark = pytest.mark.usefixtures("disable_xla_optimizations")

STIMULI = pd.DataFrame({"label": list("abcd"), "size": [1e6, 2e6, 1e6, 3e6], "gloss": [1, 1, 0, 0]})


@pytest.fixture
def fit_model(monkeypatch):
    """Runs `fit_model` with a posterior in which each fixed coefficient is near its `means`."""
    monkeypatch.setattr(SampledPosterior, "check", None)

    def fit(data, means, formula=None, **arguments):
        def sample_posterior(problem, config, seed):
            padded = np.pad(means, (0, problem.spec.num_shared - len(means)))
            fixed = padded * np.random.default_rng(seed).normal(1, 0.01, (20, len(padded)))
            draws = Draws(problem, {"fixed": fixed}, seed)
            return SampledPosterior(draws, config, "NUTS", {"diverging": np.zeros(20)})

        monkeypatch.setattr(modeling, "sample_posterior", sample_posterior)
        return thurstone.fit_model(data, formula, num_chains=1, num_draws=20, **arguments)

    return fit


def build_problem(data, formula=None, stimulus_table=None):
    arguments = ModelArguments(formula, stimulus_table, residuals=False)
    return modeling.prepare_model(data, thurstone.Settings(), arguments, chains=None)


@pytest.mark.parametrize(("num_wins", "may_be_chance"), [(3, True), (6, False)])
def test_limits_include_equality_only_if_unanimity_may_be_chance(
    fit_model, read_counts, num_wins, may_be_chance
):
    result = fit_model(read_counts(("a", "b", num_wins, 0)), [1, -1])
    difference, probability = result.difference("a", "b"), result.predict("a", "b")
    assert (difference.high, probability.high, result.ndl.high) == (np.inf, 1, np.inf)
    is_at_equality = [difference.low == 0, probability.low == 0.5, result.ndl.low == 0]
    assert [*is_at_equality, result.table().rank_high["a"] == 2] == [may_be_chance] * 4


def test_only_the_separating_coefficient_loses_its_limit(fit_model, read_counts):
    data = read_counts(("a", "b", 4, 6), ("c", "d", 3, 7), ("b", "c", 10, 0), ("a", "d", 10, 0))
    result = fit_model(data, [1e-7, 3], "size + gloss", stimulus_table=STIMULI, residuals=False)
    limits = result.coefficients()[["low", "high"]]
    assert np.isinf(limits).to_numpy().tolist() == [[False, False], [False, True]]
    assert result.to_dict()["coefficients"][1]["high"] is None


def test_gap_in_one_group_leaves_the_other_bounded(fit_model):
    table = pd.DataFrame({"group": list("xy"), "first_wins": [4, 10], "second_wins": [6, 0]})
    data = thurstone.read(table.assign(first="a", second="b"), by="group")
    result = fit_model(data, [1, -1, 1, -1], "stimulus:group")
    bounded, separated = result.groups.values()
    assert (bounded.lower_bound, separated.lower_bound) == (False, True)
    for limits in (result.coefficients(), separated.contrast(bounded)):
        assert np.isinf(limits[["low", "high"]]).to_numpy().tolist() == [[0, 1], [1, 0]]


def test_directions_reach_every_unbounded_coefficient():
    rng = np.random.default_rng(0)
    labels = simulated_tasks.list_labels(8)
    num_unbounded = 0
    for _ in range(10):
        features = rng.integers(3, size=(8, 3))
        table = simulated_tasks.simulate_pairs((features @ [3, 0.3, 0])[None], 25, rng)
        stimuli = pd.DataFrame(features, columns=list("uvw")).assign(label=labels)
        problem = build_problem(thurstone.read(table), "u + v + w", stimuli)
        directions = find_gap_directions(problem, lambda rows: rows)

        left, right = (features[labels.searchsorted(table[side])] for side in ("left", "right"))
        margins = np.where(table.choice == "left", 1, -1)[:, None] * (left - right)
        assert (margins @ directions.T > -1e-6).all()
        for objective in np.concatenate([np.eye(3), -np.eye(3)]):
            solution = optimize.linprog(-objective, -margins, 0 * margins[:, 0], bounds=(-1, 1))
            assert (directions @ objective > 1e-6).any() == (solution.fun < -1e-6)
            num_unbounded += solution.fun < -1e-6
    assert 5 < num_unbounded < 55


@pytest.mark.parametrize(("ndl", "has_gap"), [(8, True), (1.5, False)])
def test_hierarchical_scale_has_a_gap_only_between_far_clusters(ndl, has_gap):
    cell = SparseCell(40, 10, "random", "clusters", ndl, "unnamed")
    data = simulate_sparse_study(cell, np.random.default_rng(0)).data
    assert thurstone.fit(data, prior="weak").lower_bound
    assert bool(len(find_gap_directions(build_problem(data), lambda rows: rows))) == has_gap


def test_null_p_value_of_full_rankings_is_friedmans():
    rng = np.random.default_rng(0)
    data = thurstone.read(simulated_tasks.simulate_rankings(np.arange(5)[None] / 5, 8, 5, rng))
    ranks = np.repeat(data.stimuli.argsort(axis=1), data.counts[:, 0].astype(int), axis=0)
    expected = stats.friedmanchisquare(*ranks.T).pvalue
    assert compute_null_p_value(build_problem(data)) == pytest.approx(expected)
