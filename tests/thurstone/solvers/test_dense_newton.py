import jax
import numpy as np
import pytest

import thurstone
from thurstone.solvers import case5
from thurstone.solvers.case5 import compute_row_precision
from thurstone.solvers.dense_newton import find_dense_mode
from thurstone.solvers.problem import build_problem


def find_scale(data, **options):
    settings = thurstone.Settings(**options)
    problem = build_problem(data, settings, settings.terms)
    design = problem.design
    scale_sd = settings.prior_scales.fixed_scale_sd
    with jax.enable_x64(True):
        mode = find_dense_mode(
            problem, compute_row_precision(design.pairs, design.num_stimuli, scale_sd)
        )
    return mode and mode.scale[: design.num_labels]


@pytest.mark.parametrize("prior", ["weak", "none"])
def test_mode_with_a_tie_threshold_matches_the_general_solver(simulate_study, prior):
    data = thurstone.read(simulate_study(np.linspace(-1, 1, 7), 10, tie=0.5))
    expected = thurstone.fit(data, ties="threshold", prior=prior)
    np.testing.assert_allclose(
        find_scale(data, ties="threshold", prior=prior), expected.scale, atol=1e-6
    )
    assert thurstone.fit(data, prior=prior).ndl_by_ties == pytest.approx(expected.ndl_by_ties)


def test_case5_fit_and_resamples_match_conjugate_gradients(simulate_study, monkeypatch):
    data = thurstone.read(simulate_study(np.linspace(-3, 3, 11), 4, observers=5))
    actual = thurstone.bootstrap(data, num_resamples=100)
    monkeypatch.setattr(case5, "find_sparse_mode", lambda design, link, row_precision: None)
    expected = thurstone.bootstrap(data, num_resamples=100)
    assert actual.fit.log_likelihood == pytest.approx(expected.fit.log_likelihood)
    np.testing.assert_allclose(actual.scale, expected.scale, atol=1e-7)
    np.testing.assert_allclose(actual.table(), expected.table(), atol=1e-3)


def test_divergent_and_unsupported_models_have_no_mode(read_counts):
    assert find_scale(read_counts(("a", "b", 5, 0)), prior="none") is None
    assert find_scale(read_counts(("a", "b", 5, 2)), model="case3") is None
