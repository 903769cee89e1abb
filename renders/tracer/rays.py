"""Closest-hit and visibility queries for arrays of rays, by a sweep over all surfaces."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from renders.scene import Shape, Surface
from renders.tracer.intersections import Intersector, get_intersectors
from renders.tracer.vectors import Vec3

SHADOW_UNROLL = 4
"""Surfaces per iteration of a sorted shadow sweep. Their tests fuse, and read each ray once."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Geometry:
    """A scene's surfaces, prepared for ray queries.

    Attributes:
        shape: Each surface's `Shape`.
        position: Its centre.
        world_to_unit: The matrix from an offset from `position` to the unit shape's coordinates.
        bounding_radius: The radius of a sphere about `position` that contains it.
        sort_by_shape: Selects the sweep that is efficient under `vmap`. The results are the same.
    """

    shape: Int[Array, "surfaces"]
    position: Float[Array, "surfaces 3"]
    world_to_unit: Float[Array, "surfaces 3 3"]
    bounding_radius: Float[Array, "surfaces"]
    sort_by_shape: bool = dataclasses.field(metadata={"static": True})


def build_geometry(surfaces: Surface, *, sort_by_shape: bool) -> Geometry:
    """Computes the inverse transforms and bounding spheres of `surfaces`."""
    scale = surfaces.scale
    fits_unit_sphere = (surfaces.shape == Shape.SPHERE) | (surfaces.shape == Shape.TORUS)
    bounding_radius = jnp.where(fits_unit_sphere, scale.max(axis=1), jnp.linalg.norm(scale, axis=1))
    world_to_unit = jnp.swapaxes(surfaces.rotation, 1, 2) / scale[:, :, None]
    return Geometry(
        surfaces.shape, surfaces.position, world_to_unit, bounding_radius, sort_by_shape
    )


def cull_outside_cones(geometry: Geometry, apex: Vec3, axis: Vec3, tangent: Array) -> Geometry:
    """Sets to `Shape.NONE` the surfaces whose bounding spheres intersect none of the cones.

    `tangent` is that of each cone's half-angle.
    """
    offset = Vec3(*geometry.position.T[:, :, None]).subtract(apex)
    axial_distance = offset.dot(axis)
    squared_radial_distance = offset.dot(offset) - axial_distance**2
    radius = geometry.bounding_radius[:, None]
    radial_limit = radius * jnp.sqrt(1 + tangent**2) + tangent * jnp.maximum(axial_distance, 0)
    intersects = (axial_distance > -radius) & (squared_radial_distance <= radial_limit**2 * 1.01)
    shape = jnp.where(intersects.any(axis=1), geometry.shape, Shape.NONE)
    return dataclasses.replace(geometry, shape=shape)


def find_closest_hit(
    geometry: Geometry, origin: Vec3, direction: Vec3
) -> tuple[Float[Array, "..."], Int[Array, "..."]]:
    """Returns each ray's distance to its first hit and that surface's index, or inf and -1."""

    def update_hit(hit: tuple[Array, Array], t: Array, index: Array) -> tuple[Array, Array]:
        best_t, best_index = hit
        is_closer = t < best_t
        if geometry.sort_by_shape:
            # The lower index wins a tie, as it does in a sweep in index order.
            is_closer |= (t == best_t) & (index < best_index)
        return jnp.minimum(t, best_t), jnp.where(is_closer, index.astype(jnp.int32), best_index)

    miss = jnp.full_like(direction.x, jnp.inf), jnp.full(direction.x.shape, -1, jnp.int32)
    return _sweep_surfaces(geometry, origin, direction, miss, update_hit, exact=True)


def compute_visibility(
    geometry: Geometry, origin: Vec3, direction: Vec3, max_distance: Array | float
) -> Bool[Array, "..."]:
    """Returns whether each ray is unoccluded up to `max_distance`."""

    def update_visibility(is_visible: Array, t: Array, _: Array) -> Array:
        return is_visible & (t >= max_distance)

    is_visible = jnp.ones(direction.x.shape, bool)
    return _sweep_surfaces(geometry, origin, direction, is_visible, update_visibility, exact=False)


def _sweep_surfaces[State](
    geometry: Geometry,
    origin: Vec3,
    direction: Vec3,
    state: State,
    update: Callable[[State, Array, Array], State],
    *,
    exact: bool,
) -> State:
    """Folds `update(state, t, surface_index)` over the surfaces.

    `update` must be idempotent and independent of the order of the surfaces.
    """

    def test_surface(intersect: Intersector, state: State, index: Array) -> State:
        world_to_unit = geometry.world_to_unit[index]
        local_origin = origin.subtract(Vec3(*geometry.position[index])).transform(world_to_unit)
        local_direction = direction.transform(world_to_unit)
        return update(state, intersect(local_origin, local_direction), index)

    # `jit` lets the unrolled calls share one trace, which shortens compilation.
    tests: dict[Shape, Callable[[State, Array], State]] = {
        shape: jax.jit(functools.partial(test_surface, intersect))
        for shape, intersect in get_intersectors(exact=exact).items()
    }
    if not geometry.sort_by_shape:
        return _sweep_in_index_order(geometry.shape, tests, state)
    # Primary rays are few, and their exact tests are the slowest to compile.
    return _sweep_in_shape_order(geometry.shape, tests, state, unroll=1 if exact else SHADOW_UNROLL)


def _sweep_in_index_order[State](
    shapes: Array, tests: dict[Shape, Callable[[State, Array], State]], state: State
) -> State:
    """Branches on each surface's shape. Under `vmap`, that would run every test on each one."""
    branches = [lambda state, _: state, *tests.values()]

    def test_surface(index: Array, state: State) -> State:
        return jax.lax.switch(shapes[index], branches, state, index)

    return jax.lax.fori_loop(0, len(shapes), test_surface, state)


def _sweep_in_shape_order[State](
    shapes: Array, tests: dict[Shape, Callable[[State, Array], State]], state: State, *, unroll: int
) -> State:
    """Runs one loop per shape, over only the surfaces of that shape."""
    order = jnp.argsort(shapes)

    def test_chunk(
        shape: Shape, start: Array, stop: Array, chunk_index: Array, state: State
    ) -> State:
        for offset in range(unroll):
            # The last surface is repeated to fill the last chunk.
            sorted_index = jnp.minimum(start + chunk_index * unroll + offset, stop - 1)
            state = tests[shape](state, order[sorted_index])
        return state

    for shape in tests:
        start = (shapes < shape).sum()
        stop = (shapes <= shape).sum()
        num_chunks = (stop - start + unroll - 1) // unroll
        loop_body = functools.partial(test_chunk, shape, start, stop)
        state = jax.lax.fori_loop(0, num_chunks, loop_body, state)
    return state
