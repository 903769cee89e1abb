"""A module's arrays as flat dictionaries, which are fast to pass to `jit` and simple to store."""

from typing import Any

import jax
from flax import nnx
from jaxtyping import Array

Tensors = dict[str, Array]


def flatten_state(network: nnx.Module) -> tuple[Tensors, Tensors]:
    """Returns the trainable parameters, and the buffers (batch statistics, PRNG keys), by name."""
    parameters, buffers = nnx.state(network, nnx.Param, ...)
    return _flatten_tree(parameters), _flatten_tree(buffers)


def merge_state(network: nnx.Module, tensors: Tensors, *, training: bool) -> Any:
    """Returns a copy of `network` that holds `tensors`, in training or evaluation mode."""

    def replace_leaf(path: Any, leaf: Any) -> Array:
        tensor = tensors[_format_path(path)]
        return jax.random.wrap_key_data(tensor) if _is_prng_key(leaf) else tensor.astype(leaf.dtype)

    graph, state = nnx.split(network)
    merged = nnx.merge(graph, jax.tree.map_with_path(replace_leaf, state))
    if training:
        merged.train()
    else:
        merged.eval()
    return merged


def _flatten_tree(state: Any) -> Tensors:
    return {
        _format_path(path): jax.random.key_data(leaf) if _is_prng_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _format_path(path: Any) -> str:
    return "/".join(str(entry.key) for entry in path if hasattr(entry, "key"))


def _is_prng_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
