"""Random objects of several overlapping primitives that share one material.

Their creases and facets are luminance edges that are not reflectance edges.
"""

import enum

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from renders import parts
from renders.random import CounterRng
from renders.scene import Material, Shape, Surface

NUM_COMPONENTS = 5


class Layout(enum.IntEnum):
    """The arrangement of a compound's components."""

    CLUSTER = 0  # Overlapping ellipsoids.
    CRYSTAL = 1  # Nearly concentric copies of one shape, in random orientations.
    COLUMN = 2  # Solids of revolution, stacked along z.
    FRAME = 3  # Axis-aligned boards and rods.
    ROW = 4  # Equal slices, spaced along x.


def sample_compound(rng: CounterRng, material: Material, size: Array, position: Array) -> Surface:
    """Samples an object about `size` across, centred at `position` or on the floor below it."""
    layout = rng.choice(list(Layout))
    scatter = rng.uniform(-1, 1, (NUM_COMPONENTS, 3))
    axis = jax.nn.one_hot(rng.choice(range(3), NUM_COMPONENTS), 3)
    # In a frame, a board is thin along one axis and a rod along two.
    thin_axes = jnp.where(rng.bernoulli(0.5, (NUM_COMPONENTS, 1)), axis, 1 - axis)
    shapes = _sample_shapes(rng, layout)
    sizes = _sample_sizes(rng, layout, thin_axes)
    offsets = _sample_offsets(rng, layout, thin_axes, scatter)
    is_rotated = (layout == Layout.CLUSTER) | (layout == Layout.CRYSTAL)
    angles_deg = rng.uniform(0, 360, (NUM_COMPONENTS, 3)) * is_rotated

    def build_component(shape: Array, offset: Array, extent: Array, angles: Array) -> Surface:
        return parts.surface(shape, material, position=offset, size=extent, angles_deg=angles)

    components = jax.vmap(build_component)(shapes, size * offsets, size * sizes, angles_deg)

    is_on_floor = rng.bernoulli(0.6)
    rotation_mask = jnp.where(is_on_floor, jnp.array([0.0, 0.0, 1.0]), 1)
    rotation = parts.build_rotation_matrix(rng.uniform(0, 360, 3) * rotation_mask)
    position = jnp.where(is_on_floor, position.at[2].set(0.45 * size), position)
    return components._replace(
        position=position + jnp.matmul(components.position, rotation.T, precision="highest"),
        rotation=jnp.matmul(rotation, components.rotation, precision="highest"),
    )


def _select_option(layout: Array, options: dict[Layout, ArrayLike]) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*(options[key] for key in Layout)))[layout]


def _sample_shapes(rng: CounterRng, layout: Array) -> Int[Array, "components"]:
    round_shapes = [Shape.SPHERE, Shape.TORUS, Shape.CYLINDER, Shape.CONE]
    return _select_option(
        layout,
        {
            Layout.CLUSTER: Shape.SPHERE,
            Layout.CRYSTAL: rng.choice([Shape.CUBE, Shape.CUBE, Shape.CONE, Shape.TORUS]),
            Layout.COLUMN: rng.choice(round_shapes, NUM_COMPONENTS),
            Layout.FRAME: Shape.CUBE,
            Layout.ROW: rng.choice([Shape.CUBE, Shape.CYLINDER, Shape.TORUS, Shape.SPHERE]),
        },
    )


def _sample_sizes(rng: CounterRng, layout: Array, thin_axes: Array) -> Float[Array, "components 3"]:
    x, y, z = jnp.eye(3)
    cluster = rng.log_uniform(0.4, 0.9, (NUM_COMPONENTS, 3))
    crystal = rng.log_uniform(0.55, 0.8, (NUM_COMPONENTS, 1))
    diameters = rng.log_uniform(0.25, 1, (NUM_COMPONENTS, 1))
    heights = rng.uniform(0.25, 0.5, (NUM_COMPONENTS, 1))
    sizes = _select_option(
        layout,
        {
            Layout.CLUSTER: cluster,
            Layout.CRYSTAL: crystal,
            Layout.COLUMN: diameters * (x + y) + heights * z,
            Layout.FRAME: 1 - thin_axes * rng.uniform(0.8, 0.96),
            Layout.ROW: rng.log_uniform(0.08, 0.35) * x + rng.log_uniform(0.2, 1, 3) * (y + z),
        },
    )
    # The perturbation prevents z-fighting between coplanar faces.
    return sizes * rng.uniform(0.97, 1, (NUM_COMPONENTS, 3))


def _sample_offsets(
    rng: CounterRng, layout: Array, thin_axes: Array, scatter: Array
) -> Float[Array, "components 3"]:
    x, _, z = jnp.eye(3)
    spacing = jnp.linspace(-0.4, 0.4, NUM_COMPONENTS)[:, None]
    return _select_option(
        layout,
        {
            Layout.CLUSTER: rng.uniform(0.1, 0.35) * scatter,
            Layout.CRYSTAL: rng.uniform(0, 0.15) * scatter,
            Layout.COLUMN: spacing * z,
            Layout.FRAME: 0.45 * thin_axes * scatter,
            Layout.ROW: spacing * (1.2 * x + rng.uniform(-0.6, 0.6) * z),
        },
    )
