import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from thurstone.core.links import logit, probit


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-4), (np.float64, 1e-6)])
def test_probit_and_its_derivative_match_scipy_in_the_tails(dtype, tolerance):
    z = np.array([-200, -38, -10.01, -9.99, -3, 0, 0.7, 9.99, 10.01, 50])
    values, slopes = jax.jit(lambda z: jax.jvp(probit, (z,), (jnp.ones_like(z),)))(z.astype(dtype))
    for sign, value, slope in zip([1, -1], values, slopes, strict=True):
        expected = stats.norm.logcdf(sign * z)
        expected_slope = sign * np.exp(stats.norm.logpdf(z) - expected)
        assert value.dtype == dtype
        np.testing.assert_allclose(value, expected, rtol=tolerance, atol=1e-20)
        np.testing.assert_allclose(slope, expected_slope, rtol=tolerance, atol=1e-20)


@pytest.mark.parametrize("link_fn", [probit, logit])
def test_link_maps_one_jnd_to_84_percent(link_fn):
    log_probability, _ = jax.jit(link_fn)(1.0)
    assert np.exp(log_probability) == pytest.approx(stats.norm.cdf(1))
