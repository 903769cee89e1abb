import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thurstone
from thurstone.core.link_formulas import compute_loss_derivatives
from thurstone.settings import LOGITS_PER_JND, Terms
from thurstone.solvers.design import build_design
from thurstone.solvers.sparse_newton import NUMPY_BACKEND, find_sparse_mode

DISTRIBUTIONS = {"probit": stats.norm(), "logit": stats.logistic(scale=1 / LOGITS_PER_JND)}


def find_mode_without_prior(data, link):
    design = build_design(data, Terms(link))
    return design, find_sparse_mode(design, link, np.zeros(design.counts.shape[1]))


@pytest.mark.parametrize("link", DISTRIBUTIONS)
def test_loss_derivatives_match_differences_of_scipy(link):
    z, step = np.array([-30, -9.5, -1, 0, 0.4, 12]), 1e-3
    points = z + step * np.array([[-1], [0], [1]])
    log_cdf = DISTRIBUTIONS[link].logcdf
    below, center, above = 0.1 * points**2 / 2 - 3 * log_cdf(points) - 0.5 * log_cdf(-points)
    slope, curvature = compute_loss_derivatives(z, (3, 0.5), 0.1, link, NUMPY_BACKEND)
    np.testing.assert_allclose(slope, (above - below) / (2 * step), rtol=1e-5)
    np.testing.assert_allclose(curvature, (above - 2 * center + below) / step**2, rtol=1e-3)


@pytest.mark.parametrize("link", DISTRIBUTIONS)
@pytest.mark.parametrize("num_stimuli", [20, 200])
def test_mode_of_expected_counts_is_the_true_scale(link, num_stimuli):
    rng = np.random.default_rng(0)
    scale = rng.uniform(0, 3, num_stimuli)
    # The rows include both orders and self-comparisons, and 200 stimuli fill several chunks.
    first, second = rng.integers(num_stimuli, size=(2, num_stimuli**2 // 2))
    probability = DISTRIBUTIONS[link].cdf(scale[first] - scale[second])
    counts = np.stack([probability, 0 * probability, 1 - probability], axis=1)
    labels, zeros = tuple(map(str, range(num_stimuli))), np.zeros_like(first)
    data = thurstone.Comparisons(labels, ("",), ("",), first, second, zeros, zeros, counts)
    design, fit = find_mode_without_prior(data, link)
    actual = fit.scale[:num_stimuli]
    np.testing.assert_allclose(actual - actual.mean(), scale - scale.mean(), atol=1e-7)
    differences = scale[design.pairs.first] - scale[design.pairs.second]
    expected = DISTRIBUTIONS[link].logcdf([differences, -differences])
    np.testing.assert_allclose(fit.log_probabilities, expected, atol=1e-6)


@pytest.mark.parametrize("link", DISTRIBUTIONS)
def test_unanimous_data_without_a_prior_has_no_mode(link):
    data = thurstone.read(pd.DataFrame({"winner": ["a", "a", "b"], "loser": ["b", "c", "c"]}))
    assert find_mode_without_prior(data, link)[1] is None
