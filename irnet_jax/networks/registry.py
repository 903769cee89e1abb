"""The built-in architectures, and how a `NetworkSpec` becomes a module."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from irnet_jax.errors import IRNetError
from irnet_jax.networks.compact import CompactNet
from irnet_jax.networks.filling import FillingNet
from irnet_jax.networks.paper import IRNet
from irnet_jax.networks.unet import UNet

NetworkFactory = Callable[..., nnx.Module]
"""Creates a user's network when called with `rngs=`. A module's class usually does."""

ARCHITECTURES: dict[str, NetworkFactory] = {
    "compact": CompactNet,
    "filling": FillingNet,
    "paper": IRNet,
    "unet": UNet,
}
MAX_CHANNELS = 8192
"""The widest layer of a `paper` network. It then has 4 billion parameters."""


@dataclasses.dataclass(frozen=True)
class NetworkSpec:
    """An architecture's name and size. `network` is a key of `ARCHITECTURES`, or a user's name."""

    network: str
    width: int
    depth: int

    def __post_init__(self) -> None:
        if self.network == "paper" and (channels := self.width << self.depth) > MAX_CHANNELS:
            raise IRNetError(
                f"depth {self.depth} with width {self.width} gives the paper network "
                f"{channels:,} channels; the limit is {MAX_CHANNELS:,}.",
                parameter=("depth", "width"),
            )


def create_network(spec: NetworkSpec, key: jax.Array, dtype: DTypeLike) -> nnx.Module:
    """Creates a built-in network with random weights."""
    return nnx.merge(*_initialize_network(spec, key, dtype), copy=True)


def create_abstract_network(spec: NetworkSpec, dtype: DTypeLike = jnp.float32) -> nnx.Module:
    """Creates a built-in network whose tensors are only shapes, for weights to be loaded into."""
    return nnx.eval_shape(lambda: _construct_network(spec, 0, dtype))


def _construct_network(spec: NetworkSpec, seed: Any, dtype: DTypeLike) -> nnx.Module:
    architecture = ARCHITECTURES[spec.network]
    return architecture(width=spec.width, depth=spec.depth, dtype=dtype, rngs=nnx.Rngs(seed))


# The program runs once, so optimising it would cost more time than it saves.
@functools.partial(
    jax.jit, static_argnums=(0, 2), compiler_options={"xla_backend_optimization_level": 0}
)
def _initialize_network(spec: NetworkSpec, key: jax.Array, dtype: DTypeLike) -> Any:
    return nnx.split(_construct_network(spec, key, dtype))
