import arviz
import numpy as np
import pytest
from scipy import signal

from thurstone.inference.mcmc_diagnostics import compute_ess, compute_r_hat


@pytest.mark.parametrize(("autocorrelation", "shift"), [(0.0, 0.0), (0.9, 0.0), (0.5, 1.0)])
def test_r_hat_and_ess_match_arviz(autocorrelation, shift):
    noise = np.random.default_rng(0).normal(size=(4, 1000))
    chains = signal.lfilter([1], [1, -autocorrelation], noise)
    chains[0] += shift
    assert compute_r_hat(chains[..., None])[0] == pytest.approx(arviz.rhat(chains), abs=1e-4)
    assert compute_ess(chains[..., None])[0] == pytest.approx(arviz.ess(chains), rel=0.03)
