import jax
import numpy as np
import pytest

from thurstone import core


def test_prior_of_a_padded_full_design_is_independent_normal(pairs):
    columns = (pairs.first, pairs.second, *np.zeros((3, 6)))
    padded_pairs = core.Pairs(*(np.pad(column, (0, 5)) for column in columns))
    scale = np.array([1.0, -2.5, 0.5, 1.0])

    @jax.jit
    def compute_log_density(scale):
        model = core.posterior(padded_pairs, 7, prior=core.Prior(scale_sd=2.0))
        return model.log_density_fn({"scale": scale})

    assert float(compute_log_density(np.pad(scale, (0, 3)))) == pytest.approx(-(scale**2).sum() / 8)
