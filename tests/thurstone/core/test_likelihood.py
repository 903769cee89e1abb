import jax
import numpy as np
from scipy import stats

from thurstone import core


def test_probabilities_follow_the_documented_formula(pairs):
    rng = np.random.default_rng(0)
    scale = rng.normal(size=4)
    sigma = rng.uniform(0.5, 2, 4)
    deviation = rng.normal(size=(2, 4))
    observer = rng.integers(2, size=6)
    observer_scales = scale + deviation
    difference = observer_scales[observer, pairs.first] - observer_scales[observer, pairs.second]
    difference += 0.2
    noise_sd = np.sqrt((sigma[pairs.first] ** 2 + sigma[pairs.second] ** 2) / 2)
    p_first = 0.9 * stats.norm.cdf((difference - 0.4) / noise_sd) + 0.05
    p_second = 0.9 * stats.norm.cdf((-difference - 0.4) / noise_sd) + 0.05

    params = core.Params(scale, sigma, 0.4, 0.2, 0.1, deviation)
    actual = jax.jit(core.probabilities)(params, pairs._replace(observer=observer))
    expected = [p_first, 1 - p_first - p_second, p_second]
    np.testing.assert_allclose(np.transpose(actual), expected, rtol=1e-9)


def test_log_likelihood_gradient_is_finite_for_improbable_responses_in_float32(pairs):
    params = core.Params(np.float32([-60, 0, 30, 90]), tie_threshold=np.float32(0.3))
    pairs = core.Pairs(*pairs[:2], *map(np.float32, (pairs.first_wins, 1, pairs.second_wins)))
    gradient = jax.jit(jax.grad(core.log_likelihood))(params, pairs)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_simulate_reproduces_the_model_frequencies():
    params = core.Params(np.array([0.5, 0.0]), tie_threshold=0.3)
    design = core.Pairs(np.array([0]), np.array([1]), np.array([1e6]), 0.0, 0.0)
    simulated = jax.jit(core.simulate)(jax.random.key(0), params, design)
    p_first, p_second = stats.norm.cdf([0.2, -0.8])
    expected = [p_first, 1 - p_first - p_second, p_second]
    np.testing.assert_allclose(np.ravel(simulated[2:5]) / 1e6, expected, atol=2e-3)
