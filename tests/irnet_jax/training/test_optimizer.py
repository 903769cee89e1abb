import jax
import numpy as np
import optax
import pytest

from irnet_jax import configure
from irnet_jax.training.optimizer import compute_lr_multiplier, create_optimizer


def test_stacked_muon_matches_optax_muon():
    random = np.random.default_rng(0)
    shapes = {"a": (6, 4), "b": (6, 4), "c": (3, 5), "d": (4,)}
    parameters, gradients = (
        {name: 0.05 * random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        for _ in range(2)
    )
    config = configure()
    reference = optax.contrib.muon(
        config.learning_rate, weight_decay=config.weight_decay, consistent_rms=0.2
    )

    @jax.jit
    def compute_updates(gradients, parameters):
        optimizers = (create_optimizer(config), reference)
        return [o.update(gradients, o.init(parameters), parameters)[0] for o in optimizers]

    actual, expected = compute_updates(gradients, parameters)
    for name in shapes:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-7)


def test_lr_multiplier_rises_holds_and_decays():
    config = configure(warmup=9, cooldown=0.5)
    multipliers = [compute_lr_multiplier(config, step, step / 100) for step in (0, 30, 75)]
    assert multipliers == pytest.approx([0.1, 1, 0.5])
    assert compute_lr_multiplier(configure("paper"), 0, 0.75) == 0.25
    assert compute_lr_multiplier(configure("paper", cooldown=0), 0, 0.99) == 1
