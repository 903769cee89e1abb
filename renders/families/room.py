"""Geometry that several families share: a room's corner, and batches of objects."""

from collections.abc import Sequence

import jax
from jax.typing import ArrayLike
from jaxtyping import Array

from renders import parts
from renders.scene import Material, Shape, Surface

NUM_PLANES = 3


def build_room_planes(
    materials: Sequence[Material | ArrayLike],
    wall_angles_deg: tuple[ArrayLike, ArrayLike] = (0.0, 0.0),
    sizes: Sequence[parts.Vector] = (20.0, 20.0, 20.0),
) -> list[Surface]:
    """Returns the floor, the left wall (y = 0) and the right wall (x = 0), centred on the origin.

    `wall_angles_deg` rotates each wall about the z axis.
    """
    left_deg, right_deg = wall_angles_deg
    angles: list[parts.Vector] = [0.0, (90.0, 0.0, left_deg), (90.0, 0.0, 90.0 + right_deg)]
    return [
        parts.surface(Shape.PLANE, material, size=size, angles_deg=angles_deg)
        for material, size, angles_deg in zip(materials, sizes, angles, strict=True)
    ]


@jax.vmap
def build_materials(
    pattern: Array, low: Array, high: Array, frequency: Array, offset: Array, jitter: Array
) -> Material:
    """Applies `parts.material` to each row of the arguments."""
    return parts.material(
        low, high, pattern=pattern, frequency=frequency, offset=offset, jitter=jitter
    )


@jax.vmap
def build_surfaces(
    shape: Array, material: Material, position: Array, size: Array, angles_deg: Array
) -> Surface:
    """Applies `parts.surface` to each row of the arguments."""
    return parts.surface(shape, material, position=position, size=size, angles_deg=angles_deg)


def select_rows[Tree](batch: Tree, rows: int | slice | Array) -> Tree:
    """Indexes the leading axis of every leaf of `batch`."""
    return jax.tree.map(lambda leaf: leaf[rows], batch)
