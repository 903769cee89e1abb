"""The training state and the step, as pure functions for our loop or a user's own."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike
from jaxtyping import Array

from irnet_jax.errors import IRNetError
from irnet_jax.networks.state import Tensors, flatten_state, merge_state
from irnet_jax.training.augmentation import Example, augment_example
from irnet_jax.training.config import TrainConfig
from irnet_jax.training.loss import reflectance_loss
from irnet_jax.training.optimizer import create_optimizer


class TrainState(NamedTuple):
    """The pytree of everything that training changes. `init_state` creates one.

    Attributes:
        step: The number of completed steps.
        parameters: The trainable tensors by name.
        buffers: Batch statistics and PRNG keys by name.
        optimizer: The Optax state.

    Example:
        >>> trained = init_state(network, config).network(network)
    """

    # Checkpoints store the leaves by position, so this order must not change.
    step: Array
    parameters: Tensors
    buffers: Tensors
    optimizer: Any

    def network(self, like: nnx.Module) -> Any:
        """Returns a copy of the module `like` that holds these weights, in evaluation mode."""
        return merge_state(like, self.parameters | self.buffers, training=False)


class StepOptions(NamedTuple):
    """One entry per step of a dispatch. An inactive step is padding, and leaves the state as is."""

    lr_multiplier: Any
    is_augmented: Any
    is_active: Any


def init_state(network: nnx.Module, config: TrainConfig) -> TrainState:
    """Creates the state before the first step.

    Args:
        network: The module whose weights are copied.
        config: The settings, which select the optimiser.

    Returns:
        The state to pass to the function from `make_step`.

    Example:
        >>> int(init_state(network, configure()).step)
        0
    """
    parameters, buffers = jax.tree.map(jnp.array, flatten_state(network))
    optimizer_state = jax.jit(create_optimizer(config).init)(parameters)
    return TrainState(jnp.zeros((), jnp.int32), parameters, buffers, optimizer_state)


def make_step(network: nnx.Module, config: TrainConfig) -> Callable[..., tuple[TrainState, Array]]:
    """Creates the jitted training step.

    Args:
        network: The module to train. Only its structure is used.
        config: The settings, which select the augmentation, loss and optimiser.

    Returns:
        `step(state, batch, rate=1.0) -> (state, loss)`, which donates `state`. `batch` has the
        `luminance`, `ambient` and `reflectance` of a `renders.Render`; rows past `config.batch`
        are padding. `rate` multiplies the learning rate. If the batch is sharded, the step is
        data-parallel and batch statistics are global.

    Raises:
        IRNetError: From `step`, if the network changes the images' shape, or has batch statistics
            but no `mask` parameter to exclude padding.

    Example:
        >>> step = make_step(network, config)
        >>> state, loss = step(init_state(network, config), store.read("train", slice(8)))
    """

    def step(state: TrainState, batch: Any, rate: ArrayLike = 1.0) -> tuple[TrainState, Array]:
        return _apply_step(network, config, state, batch, rate, None)

    return jax.jit(step, donate_argnums=0)


def make_multi_step(network: nnx.Module, config: TrainConfig, *, mixed_augmentation: bool) -> Any:
    """Returns the jitted `(state, batches, options) -> (state, losses)`, with a step per batch.

    `options.is_augmented` is read only if `mixed_augmentation`; otherwise every batch is augmented.
    """
    apply_step = functools.partial(_apply_step, network, config)

    def run_step(state: TrainState, batch: Example, options: Any) -> tuple[TrainState, Array]:
        is_augmented = options.is_augmented if mixed_augmentation else None
        return apply_step(state, batch, options.lr_multiplier, is_augmented)

    def scan_step(state: TrainState, inputs: Any) -> tuple[TrainState, Array]:
        batch, options = inputs
        updated, loss = run_step(state, batch, options)
        return jax.tree.map(functools.partial(jnp.where, options.is_active), updated, state), loss

    def run_steps(
        state: TrainState, batches: Sequence[Example], options: StepOptions
    ) -> tuple[TrainState, Array]:
        if len(batches) == 1:
            state, loss = run_step(state, batches[0], jax.tree.map(jnp.squeeze, options))
            return state, loss[None]
        stacked = jax.tree.map(lambda *fields: jnp.stack(fields), *batches)
        return jax.lax.scan(scan_step, state, (stacked, options))

    return jax.jit(run_steps, donate_argnums=0)


def _apply_step(
    network: nnx.Module,
    config: TrainConfig,
    state: TrainState,
    batch: Any,
    lr_multiplier: ArrayLike,
    is_augmented: Array | None,
) -> tuple[TrainState, Array]:
    rows = jnp.arange(len(batch.luminance))
    mask = rows < config.batch if len(rows) > config.batch else None
    key = jax.random.fold_in(jax.random.key(jnp.uint32(config.seed)), state.step)

    def augment_row(row: Array, example: Example) -> tuple[Array, Array]:
        return augment_example(jax.random.fold_in(key, row), example, config.augment)

    examples = Example(batch.luminance, batch.ambient, batch.reflectance)
    luminance, truth = jax.vmap(augment_row)(rows, examples)
    if is_augmented is not None:
        luminance = jnp.where(is_augmented, luminance, batch.luminance)
        truth = jnp.where(is_augmented, truth, batch.reflectance)

    def compute_loss(parameters: Tensors) -> tuple[Array, Tensors]:
        module = merge_state(network, parameters | state.buffers, training=True)
        estimate = _call_network(module, luminance, mask)
        _, buffers = flatten_state(module)
        return reflectance_loss(estimate, truth, mask, kind=config.loss), buffers

    (loss, buffers), gradients = jax.value_and_grad(compute_loss, has_aux=True)(state.parameters)
    optimizer = create_optimizer(config)
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.parameters)

    def apply_update(parameter: Array, update: Array) -> Array:
        return (parameter + lr_multiplier * update).astype(parameter.dtype)

    parameters = jax.tree.map(apply_update, state.parameters, updates)
    return TrainState(state.step + 1, parameters, buffers, optimizer_state), loss


def _call_network(network: Any, luminance: Array, mask: Array | None) -> Array:
    if "mask" in inspect.signature(network).parameters:
        estimate = network(luminance, mask=mask)
    elif mask is not None and jax.tree.leaves(nnx.state(network, nnx.BatchStat)):
        raise IRNetError(
            "batch is not a multiple of the device count, and the padding would enter the "
            "network's batch statistics. Change it, or let the network take mask=, a boolean per "
            "image.",
            parameter="batch",
        )
    else:
        estimate = network(luminance)
    if estimate.shape != luminance.shape:
        raise IRNetError(
            f"The network must return its input's shape {luminance.shape}, got {estimate.shape}."
        )
    return estimate
