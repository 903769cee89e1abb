"""Random sculptures as signed distance fields: blended, warped primitives with relief."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from renders.parts import build_rotation_matrix
from renders.random import CounterRng
from renders.tracer.settings import is_accelerator_backend
from renders.tracer.vectors import Vec3

NUM_PARTS = 12
NUM_WARPS = 8
SCULPTURE_RADIUS = 2.0
"""The radius of the sphere about the origin that contains the parts before warping."""
MIN_HALF_THICKNESS = 0.035
"""A ray could step through a thinner wall."""
ABSENT_DISTANCE = 1e3
ACCELERATOR_UNROLL = 4
"""Parts or warps per kernel. On a CPU, unrolling only lengthens compilation."""


class Part(NamedTuple):
    """A rounded rectangle, extruded along z. It spans boxes, ellipsoids, cups, tori and sheets.

    Attributes:
        position: The centre, in scene units.
        world_to_local: A rotation.
        half_size: Along each local axis.
        corner_radius: Of the rectangle.
        edge_radius: Of the extrusion's edges.
        half_thickness: Of the wall. The part is solid if this is its least half size in x and y.
        taper: The growth of the rectangle per unit of z.
        is_present: False for padding.
    """

    position: Float[Array, "*parts 3"]
    world_to_local: Float[Array, "*parts 3 3"]
    half_size: Float[Array, "*parts 3"]
    corner_radius: Float[Array, "*parts"]
    edge_radius: Float[Array, "*parts"]
    half_thickness: Float[Array, "*parts"]
    taper: Float[Array, "*parts"]
    is_present: Bool[Array, "*parts"]


class Warp(NamedTuple):
    """Displaces space by a triangle wave at `smoothness` 0, and nearly by a sine at 1."""

    wave_vector: Float[Array, "*warps 3"]
    phase: Float[Array, "*warps"]
    displacement: Float[Array, "*warps 3"]
    smoothness: Float[Array, "*warps"]


class Sculpture(NamedTuple):
    """The union of `parts`, filleted over `blend_distance`, in a space that `warps` deform."""

    parts: Part
    warps: Warp
    blend_distance: Float[Array, ""]


def sample_sculpture(rng: CounterRng) -> Sculpture:
    """Samples an organic figure, a manufactured object or a crumpled solid."""
    style = rng.uniform()
    is_organic, is_crumpled = style < 0.5, style > 0.8
    num_parts = jnp.where(is_organic, rng.uniform(1, NUM_PARTS + 6), rng.log_uniform(0.5, 9))
    sculpture_parts = _sample_parts(rng, is_organic, num_parts)
    return Sculpture(
        parts=sculpture_parts,
        warps=_sample_warps(rng, is_organic, is_crumpled),
        blend_distance=rng.log_uniform(0.03, 0.35) * jnp.where(is_organic, 1, 0.15),
    )


@jax.jit
def compute_distance(sculpture: Sculpture, point: Vec3) -> tuple[Array, Int[Array, "..."]]:
    """Returns the approximate signed distance to the surface, and the nearest part's index."""

    def add_part(state: tuple[Array, ...], inputs: tuple[Array, Part]) -> tuple[Any, None]:
        blended, nearest, nearest_index = state
        index, part = inputs
        distance = _compute_part_distance(part, warped)
        overlap = jnp.maximum(sculpture.blend_distance - jnp.abs(blended - distance), 0)
        blended = jnp.minimum(blended, distance) - overlap**2 * (0.25 / sculpture.blend_distance)
        nearest_index = jnp.where(distance < nearest, index, nearest_index)
        return (blended, jnp.minimum(nearest, distance), nearest_index), None

    unroll = ACCELERATOR_UNROLL if is_accelerator_backend() else 1
    warped, _ = jax.lax.scan(_apply_warp, point, sculpture.warps, unroll=unroll)
    far = jnp.full_like(point.x, ABSENT_DISTANCE)
    start = far, far, jnp.zeros(far.shape, jnp.int32)
    inputs = jnp.arange(NUM_PARTS, dtype=jnp.int32), sculpture.parts
    (blended, _, nearest_index), _ = jax.lax.scan(add_part, start, inputs, unroll=unroll)
    return blended, nearest_index


def _apply_warp(point: Vec3, warp: Warp) -> tuple[Vec3, None]:
    cycles = point.dot(Vec3(*warp.wave_vector)) + warp.phase
    triangle = 4 * jnp.abs(cycles - jnp.floor(cycles) - 0.5) - 1
    wave = triangle * (1 + 0.5 * warp.smoothness * (1 - triangle**2))
    return point.add_scaled(Vec3(*warp.displacement), wave), None


def _compute_part_distance(part: Part, point: Vec3) -> Array:
    x, y, z = point.subtract(Vec3(*part.position)).transform(part.world_to_local)
    half_x, half_y, half_z = part.half_size
    outline = _compute_corner_distance(jnp.abs(x) - half_x, jnp.abs(y) - half_y, part.corner_radius)
    outline -= part.taper * jnp.clip(z, -half_z, half_z)
    is_hollow = part.half_thickness < jnp.minimum(half_x, half_y)
    wall = jnp.abs(outline + part.half_thickness) - part.half_thickness
    section = jnp.where(is_hollow, wall, outline)
    distance = _compute_corner_distance(section, jnp.abs(z) - half_z, part.edge_radius)
    return jnp.where(part.is_present, distance, ABSENT_DISTANCE)


def _compute_corner_distance(x: Array, y: Array, radius: Array) -> Array:
    """Returns the signed distance to the quadrant x, y < 0 with its corner rounded by `radius`."""
    x, y = x + radius, y + radius
    outside = jnp.sqrt(jnp.maximum(x, 0) ** 2 + jnp.maximum(y, 0) ** 2)
    return outside + jnp.minimum(jnp.maximum(x, y), 0) - radius


def _sample_parts(rng: CounterRng, is_organic: Array, num_parts: Array) -> Part:
    count = NUM_PARTS
    is_body = jnp.arange(count) == 0
    sizes = jnp.where(is_body, 0.85, rng.log_uniform(0.3, 0.9, count))
    half_size = sizes[:, None] * rng.log_uniform(0.45, 1.1, (count, 3))
    # Some parts are limbs, which are long in z, and some are sheets, which are thin in z.
    form = rng.uniform(0, 1, (count, 1))
    half_size *= jnp.where((form < 0.5) & ~is_body[:, None], jnp.array([0.5, 0.5, 1.7]), 1)
    half_size *= jnp.where(form > 0.86, jnp.array([1.3, 1.3, 0.15]), 1)

    is_upright = ~is_organic & rng.bernoulli(0.6)
    angles_deg = rng.uniform(0, 360, (count, 3)) * jnp.where(is_upright, jnp.eye(3)[2], 1)
    rotation = jax.vmap(build_rotation_matrix)(angles_deg)
    is_present = jnp.arange(count) < num_parts
    position = _attach_parts(rng, rotation, half_size)

    extents = jnp.einsum("pij,pj->pi", jnp.abs(rotation), half_size, precision="highest")
    lower = (position - extents).min(axis=0, where=is_present[:, None], initial=jnp.inf)
    upper = (position + extents).max(axis=0, where=is_present[:, None], initial=-jnp.inf)
    position -= (lower + upper) / 2
    radii = jnp.where(is_organic, half_size.max(axis=1), jnp.linalg.norm(half_size, axis=1))
    reach = jnp.linalg.norm(position, axis=1) + radii
    scale = SCULPTURE_RADIUS / reach.max(where=is_present, initial=0)
    half_size = jnp.maximum(scale * half_size, MIN_HALF_THICKNESS)

    half_width = half_size[:, :2].min(axis=1)
    is_hollow = rng.bernoulli(jnp.where(is_organic, 0.1, 0.35), count)
    half_thickness = half_width * jnp.where(is_hollow, rng.log_uniform(0.03, 0.3, count), 1)
    half_thickness = jnp.maximum(half_thickness, MIN_HALF_THICKNESS)
    is_round = is_organic | rng.bernoulli(0.5, count)
    corner_roundness = jnp.where(is_round, 1, rng.log_uniform(0.01, 0.5, count))
    edge_roundness = jnp.minimum(rng.log_uniform(0.02, 3, count) + is_organic, 1)
    return Part(
        position=scale * position,
        world_to_local=rotation.swapaxes(1, 2),
        half_size=half_size,
        corner_radius=corner_roundness * half_width,
        edge_radius=edge_roundness * jnp.minimum(half_thickness, half_size[:, 2]),
        half_thickness=half_thickness,
        taper=rng.bernoulli(0.5, count)
        * rng.uniform(-0.4, 0.4, count)
        * half_width
        / (half_width + half_size[:, 2]),
        is_present=is_present,
    )


def _attach_parts(rng: CounterRng, rotation: Array, half_size: Array) -> Float[Array, "parts 3"]:
    """Returns positions at which one end of each part is inside an earlier part."""
    indices = jnp.arange(NUM_PARTS)
    parents = (rng.uniform(0, 1, NUM_PARTS) ** 2 * indices).astype(jnp.int32)
    directions = _sample_directions(rng, (NUM_PARTS,))
    joints = (rotation[parents] * (0.85 * directions * half_size[parents])[:, None]).sum(axis=2)
    axes = rotation[:, :, 2] * half_size[:, 2:]
    outward = jnp.sign((axes * joints).sum(axis=1, keepdims=True))
    offsets = joints + 0.85 * outward * axes

    def attach_part(index: Array, positions: Array) -> Array:
        return positions.at[index].set(positions[parents[index]] + offsets[index])

    return jax.lax.fori_loop(1, NUM_PARTS, attach_part, jnp.zeros_like(offsets))


def _sample_directions(rng: CounterRng, shape: tuple[int, ...]) -> Float[Array, "*shape 3"]:
    """Samples unit vectors uniformly."""
    vectors = rng.normal((*shape, 3))
    return vectors / (jnp.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def _sample_warps(rng: CounterRng, is_organic: Array, is_crumpled: Array) -> Warp:
    """Samples waves of rising frequency. The first bend the parts, and the last add relief."""
    wave_directions, displacements = _sample_directions(rng, (2, NUM_WARPS))
    octaves = jnp.linspace(0, 1, NUM_WARPS) * rng.uniform(1.5, 5)
    frequencies = 0.2 * 2**octaves * rng.uniform(0.8, 1.25, NUM_WARPS)
    is_warped = is_organic | is_crumpled | rng.bernoulli(0.25)
    slope = is_warped * jnp.where(is_crumpled, rng.uniform(0.25, 0.5), rng.uniform(0.05, 0.33))
    amplitudes = jnp.minimum(slope / (4 * frequencies), 0.2)
    return Warp(
        wave_vector=wave_directions * frequencies[:, None],
        phase=rng.uniform(0, 1, NUM_WARPS),
        displacement=displacements * amplitudes[:, None],
        smoothness=(~(is_crumpled & rng.bernoulli(0.8, NUM_WARPS))).astype(jnp.float32),
    )
