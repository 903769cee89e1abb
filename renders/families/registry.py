"""The table of scene families, and the mapping from (split, seed, index) to random numbers.

A store records only the family, split, seed and index of a scene. A released family must
therefore never change, including the order of its calls on the generator: add a new one instead.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, UInt32

from renders.errors import check_choice, check_integer
from renders.families import furnished, paper, varied
from renders.random import CounterRng
from renders.scene import Scene

FAMILIES: dict[str, Callable[[CounterRng], Scene]] = {
    "paper": paper.sample_scene,
    "varied": varied.sample_scene,
    "furnished": furnished.sample_scene,
}

SPLITS = ("train", "validation", "test")
"""The names of the disjoint sets of scenes in each family."""

INDEX_BITS = 30
MAX_INDEX = 2**INDEX_BITS
"""The exclusive upper bound of a scene index."""
MAX_SEED = 2**32
"""The exclusive upper bound of a seed."""


class SceneKey(NamedTuple):
    """Identifies one scene of a family. `split_index` is an index into `SPLITS`."""

    split_index: UInt32[Array, "*batch"]
    seed: UInt32[Array, "*batch"]
    scene_index: UInt32[Array, "*batch"]

    def create_rng(self) -> CounterRng:
        """Returns the scene's generator.

        The seed is one key word. The split takes the top two bits of the other and the index the
        rest, so no choice of seeds gives two splits the same key.
        """
        split_bits = self.split_index << INDEX_BITS
        return CounterRng(self.seed, split_bits | (self.scene_index % MAX_INDEX))


def draw(family: str, split: str | ArrayLike, seed: ArrayLike, index: ArrayLike) -> Scene:
    """Samples a scene, which depends only on the arguments. Works under `jit` and `vmap`.

    Args:
        family: "paper", "varied" or "furnished".
        split: A name in `SPLITS`, or its index there, which may be traced.
        seed: An integer in [0, 2³²). May be traced.
        index: The scene's index in the split, in [0, 2³⁰). May be traced.

    Returns:
        The scene. All scenes of a family have the same array shapes.

    Raises:
        RenderError: If a name is unknown, or a Python or NumPy integer is out of range.

    Example:
        >>> scene = renders.draw("paper", "test", 0, 17)
    """
    check_choice("family", family, FAMILIES)
    return _sample_scene(family, create_scene_key(split, seed, index))


def create_scene_key(
    split: str | ArrayLike, seed: ArrayLike, index: ArrayLike | Sequence[int]
) -> SceneKey:
    """Validates the arguments that are on the host, and converts all three to uint32."""
    if isinstance(split, str):
        check_choice("split", split, SPLITS)
        split = SPLITS.index(split)
    return SceneKey(
        split_index=_convert_to_uint32("split", split, len(SPLITS)),
        seed=_convert_to_uint32("seed", seed, MAX_SEED),
        scene_index=_convert_to_uint32("index", index, MAX_INDEX),
    )


def check_seed(seed: int) -> None:
    """Raises `RenderError` unless `seed` is an integer in [0, 2³²)."""
    check_integer("seed", seed, 0, MAX_SEED - 1)


def _convert_to_uint32(parameter: str, values: ArrayLike | Sequence[int], limit: int) -> Array:
    # A JAX array may be traced, and reading a concrete one would block on its device.
    if not isinstance(values, jax.Array):
        for value in np.ravel(values).tolist():
            check_integer(parameter, value, 0, limit - 1)
    return jnp.asarray(values, jnp.uint32)


@functools.partial(jax.jit, static_argnums=0)
def _sample_scene(family: str, key: SceneKey) -> Scene:
    return FAMILIES[family](key.create_rng())
