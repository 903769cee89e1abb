import jax
import numpy as np
import pytest

from irnet_jax import reflectance_loss


def test_multiscale_loss_matches_closed_form_for_a_log_linear_error():
    slope, width = 0.01, 32
    truth = np.full((1, 20, width), 0.5, np.float32)
    truth[:, 17:] = 0  # The sky does not count, whatever its estimate.
    estimate = 0.53 * np.exp(slope * np.arange(width, dtype=np.float32)) - 0.03
    rms = np.sqrt(np.mean((estimate - 0.5) ** 2))
    deviation = slope * np.sqrt((width**2 - 1) / 12)
    expected = rms + 0.06 * slope * (1 + 2 + 4 + 8 + 16) + 0.1 * deviation
    compute_loss = jax.jit(lambda x: reflectance_loss(x, truth, kind="multiscale"))
    assert compute_loss(np.where(truth > 0, estimate, 9)) == pytest.approx(expected, rel=1e-4)
