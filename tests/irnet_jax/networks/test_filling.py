import itertools

import jax
import numpy as np
import pytest

import irnet_jax
from irnet_jax.networks.propagation import propagate
from irnet_jax.training.initialization import build_network

pytestmark = pytest.mark.usefixtures("disable_xla_optimizations")


@pytest.mark.parametrize("branch", ["cpu", "default"])
@pytest.mark.parametrize("length", [1, 2, 11])
def test_propagate_matches_brute_force(branch, length, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, **branches: branches[branch](*x))
    affinity, offset, weight, value = np.random.default_rng(length).uniform(0, 1, (4, length, 3))
    expected = np.zeros((2, length, 3))
    for source, target in itertools.product(range(length), repeat=2):
        between = slice(*sorted((source, target)))
        attenuated = weight[source] * affinity[between].prod(0)
        shifted = value[source] + np.sign(target - source) * offset[between].sum(0)
        expected[:, target] += attenuated, attenuated * shifted
    actual = jax.jit(lambda *x: propagate(*x))(affinity, offset, (weight, weight * value))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_untrained_filling_net_is_mirror_symmetric_and_flattens_only_within_surfaces():
    config = irnet_jax.configure(network="filling", width=4, depth=1)
    model = irnet_jax.from_network(build_network(config))
    image = np.random.default_rng(0).uniform(0.1, 1, (19, 42)).astype(np.float32)
    np.testing.assert_allclose(np.array(model(image[:, ::-1]))[:, ::-1], model(image), rtol=1e-5)

    columns = np.tile(np.arange(42, dtype=np.float32), (19, 1))
    image = np.where(columns < 21, 0.2, 1) * 1.005**columns
    differences = np.diff(np.log(model(image)))
    # Before filling-in, the untrained estimate is the square root of luminance.
    assert np.abs(np.delete(differences, 20, axis=1)).mean() < 0.2 * np.log(1.005) / 2
    assert differences[:, 20].min() > 0.9 * np.log(5) / 2
