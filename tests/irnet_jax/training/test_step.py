import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from tiny_networks import Tiny

import irnet_jax
from irnet_jax import IRNetError, configure
from irnet_jax.networks.registry import ARCHITECTURES
from irnet_jax.networks.state import flatten_state, merge_state
from irnet_jax.training.augmentation import Example
from irnet_jax.training.initialization import build_network
from irnet_jax.training.step import StepOptions, make_multi_step


def test_padding_changes_neither_paper_network_loss_nor_statistics(store):
    network = build_network(configure("paper", width=4, depth=1))
    parameters, buffers = flatten_state(network)

    @jax.jit
    def apply_network(batch, mask):
        module = merge_state(network, parameters | buffers, training=True)
        loss = irnet_jax.reflectance_loss(module(batch.luminance, mask), batch.reflectance, mask)
        return loss, flatten_state(module)[1]

    padded_loss, padded_buffers = apply_network(store.read("train", slice(4)), np.arange(4) < 3)
    loss, buffers = apply_network(store.read("train", slice(3)), None)
    np.testing.assert_allclose(padded_loss, loss, rtol=1e-5)
    for name, expected in buffers.items():
        np.testing.assert_allclose(padded_buffers[name], expected, rtol=1e-3, atol=1e-5)


def test_step_refuses_padding_that_would_enter_batch_statistics(store):
    network, config = Tiny(rngs=nnx.Rngs(0)), configure("paper", batch=3)
    step = irnet_jax.make_step(network, config)
    with pytest.raises(IRNetError, match="batch statistics"):
        step(irnet_jax.init_state(network, config), store.read("train", slice(4)))


def test_multi_step_skips_augmentation_where_flagged(store):
    network, batch = Tiny(rngs=nnx.Rngs(0)), Example(*store.read("train", slice(5))[:3])
    config = configure("paper", augment="relight")
    run_steps = make_multi_step(network, config, mixed_augmentation=True)
    losses = []
    for flag in (False, True):
        options = StepOptions(np.ones(1, np.float32), np.array([flag]), np.array([True]))
        losses.append(run_steps(irnet_jax.init_state(network, config), [batch], options)[1].item())
    step = irnet_jax.make_step(network, configure("paper"))
    _, expected = step(irnet_jax.init_state(network, config), batch)
    assert losses[0] == pytest.approx(float(expected), rel=1e-6)
    assert losses[1] != pytest.approx(float(expected), rel=1e-3)


@pytest.mark.parametrize(
    ("preset", "name"),
    [("compact", "compact"), ("compact", "filling"), ("paper", "paper"), ("unet", "unet")],
)
def test_step_lowers_for_accelerators(preset, name):
    # Muon and augmentation do not depend on the network, so one case covers each.
    overrides = {"optimizer": "adam", "augment": "none"} if name == "filling" else {}
    config = configure(preset, **overrides)
    network = nnx.eval_shape(
        lambda: ARCHITECTURES[name](width=8, depth=1, dtype=jnp.bfloat16, rngs=nnx.Rngs(0))
    )
    graph, module_state = nnx.split(network)

    def run_step(leaves, images):
        module = nnx.merge(graph, jax.tree.unflatten(jax.tree.structure(module_state), leaves))
        step = irnet_jax.make_step(module, config)
        state = irnet_jax.init_state(module, config)
        return jax.tree.leaves(step(state, Example(images, images, images)))

    images = jax.ShapeDtypeStruct((config.batch, 32, 32), jnp.float32)
    export = jax.export.export(jax.jit(run_step), platforms=["tpu", "cuda"])
    exported = export(jax.tree.leaves(module_state), images)
    assert "bf16" in exported.mlir_module()
    assert exported.out_avals[-1].dtype == jnp.float32
