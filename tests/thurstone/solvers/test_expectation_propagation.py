import numpy as np
import pytest
from scipy.special import log_ndtr

from thurstone.solvers.expectation_propagation import (
    MixturePrior,
    RowModel,
    run_expectation_propagation,
)
from thurstone.solvers.hierarchical import fit_hierarchical_posterior
from thurstone.solvers.population_shapes import build_shapes

WINNERS = np.array([0, 0, 1, 2, 3, 1, 0, 4])
LOSERS = np.array([1, 2, 2, 3, 4, 4, 3, 2])
MODEL = RowModel(WINNERS, LOSERS, 5, log_ndtr)


def compute_likelihoods(draws):
    return np.exp(log_ndtr(draws[:, WINNERS] - draws[:, LOSERS]).sum(axis=1))


@pytest.mark.parametrize(
    ("prior", "tolerance"),
    [
        (MixturePrior(0.1**2), 0.02),
        (MixturePrior(0.5**2), 0.02),
        (MixturePrior(1.0), 0.02),
        (MixturePrior(0.1**2, np.linspace(-1, 1, 11), np.full(11, 1 / 11)), 0.04),
        (MixturePrior(0.2**2, np.array([-0.3, 0.9]), np.array([0.75, 0.25])), 0.06),
    ],
    ids=["narrow", "medium", "wide", "uniform", "clusters"],
)
def test_posterior_and_evidence_match_importance_sampling(prior, tolerance):
    rng = np.random.default_rng(0)
    draws = np.sqrt(prior.variance) * rng.standard_normal((200_000, 5))
    draws += rng.choice(prior.centers, draws.shape, p=prior.weights)
    weights = compute_likelihoods(draws)
    mean = np.average(draws, axis=0, weights=weights)
    variance = np.average((draws - mean) ** 2, axis=0, weights=weights)

    posterior = run_expectation_propagation(MODEL, prior)
    assert posterior.log_evidence == pytest.approx(np.log(weights.mean()), abs=tolerance)
    np.testing.assert_allclose(posterior.mean, mean, atol=tolerance * draws.std())
    precision = posterior.cavities.precision + posterior.prior_sites.precision
    np.testing.assert_allclose(1 / precision, variance, rtol=2 * tolerance)


def test_hierarchical_posterior_matches_importance_sampling():
    rng = np.random.default_rng(0)
    shapes = build_shapes()
    draws = [
        rng.choice(shape.centers, (int(10_000 * shape.prior_weight), 5), p=shape.probabilities)
        for shape in shapes
    ]
    draws = np.concatenate(draws)
    draws *= rng.gamma(2, 0.6, (len(draws), 1))
    weights = compute_likelihoods(draws)
    mean = np.average(draws, axis=0, weights=weights)
    ranges = np.quantile(
        np.ptp(draws, axis=1), [0.5, 0.975], weights=weights, method="inverted_cdf"
    )

    posterior = fit_hierarchical_posterior(MODEL, panel_sd=0)
    np.testing.assert_allclose(posterior.mean, mean - mean.mean(), atol=0.1)
    # The stimuli's values are taken as independent, which five of them are not.
    np.testing.assert_allclose(posterior.compute_range_quantiles([0.5, 0.975]), ranges, rtol=0.15)


def test_population_shapes_are_standardized():
    for shape in build_shapes():
        moments = shape.probabilities @ shape.centers[:, None] ** np.arange(3)
        np.testing.assert_allclose(moments, [1, 0, 1], atol=1e-6)
