"""An NNX module as a model's function, and access to its layers' outputs."""

from __future__ import annotations

__lazy_modules__ = ["flax", "irnet_jax.networks.inference"]

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from irnet_jax.models.resizing import apply_at_shape, apply_at_training_scale, compute_shared_shape
from irnet_jax.networks.inference import predict_reflectance


@dataclasses.dataclass(frozen=True, eq=False)
class Structure:
    """A module without its arrays. `jit` hashes it by identity, which is fast on every call."""

    graph_definition: Any
    state_tree: Any

    def create_module(self, arrays: list[Array]) -> Any:
        """Returns the module that holds `arrays`, in evaluation mode."""
        network = nnx.merge(self.graph_definition, self.state_tree.unflatten(arrays), copy=True)
        network.eval()
        return network


_intern_structure = functools.cache(Structure)


def split_module(network: nnx.Module) -> tuple[Structure, list[Array]]:
    """Returns the structure, which is one object for all equal architectures, and the arrays."""
    graph_definition, state = nnx.split(network)
    arrays, state_tree = jax.tree.flatten(state)
    return _intern_structure(graph_definition, state_tree), arrays


@dataclasses.dataclass(frozen=True, eq=False)
class NetworkFunction:
    """Maps luminance `[..., height, width]` to reflectance in [0, 1].

    Attributes:
        structure: From `split_module`.
        arrays: The module's arrays. They are arguments of the compiled programs, so all networks of
            one architecture share a compilation.
        size: The side of the training images, or None to process each image at its own size.
    """

    structure: Structure
    arrays: list[Array]
    size: int | None

    def __call__(self, luminance: Array) -> Array:
        return _apply_network(self.structure, self.size, self.arrays, luminance)

    def apply_at_shared_shape(self, luminance: Any) -> np.ndarray:
        """Resamples on the host, so that images of many sizes share one compilation."""
        if self.size is None:
            return np.asarray(self(luminance))
        *_, height, width = luminance.shape
        images: Any = np.maximum(np.asarray(luminance), 0).reshape(-1, height, width)
        shape = compute_shared_shape(height, width, self.size)
        estimate = apply_at_shape(lambda batch: jax.device_get(self(batch)), images, shape)
        return np.clip(estimate, 0, 1).reshape(luminance.shape)

    def create_module(self) -> Any:
        """Returns a copy of the module, in evaluation mode."""
        return self.structure.create_module(self.arrays)

    def list_activations(self, luminance: Array) -> list[str]:
        """Returns the names of the activations, without computing any."""
        arguments = (self.structure, self.size, None, self.arrays, luminance)
        return list(_compute_activations.eval_shape(*arguments))

    def compute_activations(self, luminance: Array, names: tuple[str, ...]) -> dict[str, Array]:
        """Computes only as much of the network as the activations `names` need."""
        return _compute_activations(self.structure, self.size, names, self.arrays, luminance)


def _predict_images(network_fn: Any, size: int | None, images: Array) -> Array:
    if size is not None:
        network_fn = functools.partial(apply_at_training_scale, network_fn, size=size)
    return predict_reflectance(network_fn, images)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply_network(
    structure: Structure, size: int | None, arrays: list[Array], luminance: Array
) -> Array:
    predict_fn = functools.partial(_predict_images, structure.create_module(arrays), size)
    images = luminance.reshape(-1, *luminance.shape[-2:])
    if jax.default_backend() == "cpu" and len(images) > 1:
        # One image's activations stay in the CPU cache, and in memory that is already mapped.
        estimate = jax.lax.map(predict_fn, images[:, None])
    else:
        estimate = predict_fn(images)
    return estimate.reshape(luminance.shape).astype(luminance.dtype)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _compute_activations(
    structure: Structure,
    size: int | None,
    names: tuple[str, ...] | None,
    arrays: list[Array],
    luminance: Array,
) -> dict[str, Array]:
    network = structure.create_module(arrays)
    activations: dict[str, Array] = {}

    def call_and_capture(images: Array) -> Array:
        # The method is looked up inside `capture`, which replaces it for the call's duration.
        capture = nnx.capture(
            lambda module: module(images), nnx.Intermediate, method_outputs=nnx.Intermediate
        )
        estimate, captured = capture(network)
        activations.update(_name_arrays(captured), network_input=images)
        return estimate

    _predict_images(call_and_capture, size, luminance.reshape(-1, *luminance.shape[-2:]))
    return activations if names is None else {name: activations[name] for name in names}


def _name_arrays(captured: Any) -> Iterator[tuple[str, Array]]:
    """Names each array by its module's path, and numbers those that share a path."""
    for path, variable in nnx.to_flat_state(captured):
        name = "/".join(str(key) for key in path if key != "__call__") or "network_output"
        arrays = [leaf for leaf in jax.tree.leaves(variable) if isinstance(leaf, jnp.ndarray)]
        for index, array in enumerate(arrays):
            yield f"{name}:{index}" if len(arrays) > 1 else name, array
