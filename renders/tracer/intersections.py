"""Ray intersections with the unit shapes. A ray is `origin + t * direction`; a miss is t = inf."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array

from renders.scene import RING_RADIUS, TUBE_RADIUS, Shape
from renders.tracer.vectors import Vec3

CONE_TAPER = 0.5
NUM_BISECTIONS = 18

Intersector = Callable[[Vec3, Vec3], Array]


def get_intersectors(*, exact: bool) -> dict[Shape, Intersector]:
    """Returns, in `Shape` order, functions that give the t at which a ray enters from outside.

    Unless `exact`, the torus's gives some t inside the tube, which suffices for shadow rays.
    """
    return {
        Shape.PLANE: _intersect_plane,
        Shape.SPHERE: _intersect_sphere,
        Shape.CUBE: _intersect_cube,
        Shape.TORUS: functools.partial(_intersect_torus, exact=exact),
        Shape.CYLINDER: functools.partial(_intersect_frustum, taper=0.0),
        Shape.CONE: functools.partial(_intersect_frustum, taper=CONE_TAPER),
    }


def compute_normal(shape: Array, point: Vec3) -> Vec3:
    """Returns an unnormalised normal of each unit `shape` at a `point` on it."""
    x, y, z = point
    radius = jnp.sqrt(x * x + y * y + 1e-20)
    max_coordinate = jnp.maximum(jnp.maximum(jnp.abs(x), jnp.abs(y)), jnp.abs(z))
    cube_normal = Vec3(*(jnp.where(jnp.abs(a) == max_coordinate, a, 0) for a in point))
    radial_scale = 1 - RING_RADIUS / radius
    taper = jnp.where(shape == Shape.CONE, CONE_TAPER, 0.0)
    is_on_cap = 1 - jnp.abs(z) < jnp.abs(1 - taper * (z + 1) - radius)
    is_frustum = (shape == Shape.CYLINDER) | (shape == Shape.CONE)
    cases = [
        (shape == Shape.SPHERE, point),
        (shape == Shape.CUBE, cube_normal),
        (shape == Shape.TORUS, Vec3(x * radial_scale, y * radial_scale, z)),
        (is_frustum & ~is_on_cap, Vec3(x, y, taper * radius)),
    ]
    # Planes and caps keep the z axis.
    normal = Vec3(jnp.zeros_like(x), jnp.zeros_like(x), jnp.ones_like(x))
    for mask, case_normal in cases:
        normal = Vec3(*(jnp.where(mask, a, b) for a, b in zip(case_normal, normal, strict=True)))
    return normal


def _mask_misses(t: Array, is_hit: Array) -> Array:
    return jnp.where(is_hit & (t > 0), t, jnp.inf)


def _find_closest_approach(origin: Vec3, direction: Vec3) -> tuple[Array, Vec3, Array]:
    """Returns the t and the point nearest the shape's centre, and 1 / |direction|².

    Solving relative to that point avoids cancellation when the origin is distant.
    """
    inverse_squared_length = 1 / direction.dot(direction)
    t = -origin.dot(direction) * inverse_squared_length
    return t, origin.add_scaled(direction, t), inverse_squared_length


def _intersect_plane(origin: Vec3, direction: Vec3) -> Array:
    t = -origin.z / direction.z
    x, y, _ = origin.add_scaled(direction, t)
    return _mask_misses(t, jnp.maximum(jnp.abs(x), jnp.abs(y)) <= 1)


def _intersect_sphere(origin: Vec3, direction: Vec3) -> Array:
    t_closest, point, inverse_squared_length = _find_closest_approach(origin, direction)
    discriminant = 1 - point.dot(point)
    half_chord = jnp.sqrt(jnp.abs(discriminant) * inverse_squared_length)
    return _mask_misses(t_closest - half_chord, discriminant > 0)


def _intersect_cube(origin: Vec3, direction: Vec3) -> Array:
    """Uses the slab method."""
    t_enter, t_exit = jnp.array([-jnp.inf, jnp.inf], origin.x.dtype)
    for coordinate, slope in zip(origin, direction, strict=True):
        inverse_slope = 1 / jnp.where(slope == 0, 1e-20, slope)
        t_enter = jnp.maximum(t_enter, -coordinate * inverse_slope - jnp.abs(inverse_slope))
        t_exit = jnp.minimum(t_exit, -coordinate * inverse_slope + jnp.abs(inverse_slope))
    return _mask_misses(t_enter, t_enter < t_exit)


def _intersect_frustum(origin: Vec3, direction: Vec3, *, taper: float) -> Array:
    """The solid has radius 1 at z = -1, and the radius falls by `taper` per unit of z."""
    t_closest, point, _ = _find_closest_approach(origin, direction)
    radius = 1 - taper * (point.z + 1)
    radius_slope = -taper * direction.z
    a = direction.x**2 + direction.y**2 - radius_slope**2
    b = point.x * direction.x + point.y * direction.y - radius * radius_slope
    c = point.x**2 + point.y**2 - radius**2
    discriminant = b * b - a * c
    root = jnp.sqrt(jnp.abs(discriminant))
    # The stable form of the root of a t² + 2 b t + c at which the ray enters, for either sign of a.
    t_side = jnp.where(b < 0, c, -b - root) / jnp.where(b < 0, root - b, a)
    hits_side = (discriminant > 0) & (jnp.abs(point.z + t_side * direction.z) <= 1)

    cap_z = -jnp.sign(direction.z)
    t_cap = (cap_z - point.z) / direction.z
    x, y, _ = point.add_scaled(direction, t_cap)
    cap_radius = 1 - taper * (cap_z + 1)
    hits_cap = x * x + y * y < cap_radius**2
    return jnp.minimum(
        _mask_misses(t_closest + t_side, hits_side), _mask_misses(t_closest + t_cap, hits_cap)
    )


def _intersect_torus(origin: Vec3, direction: Vec3, *, exact: bool) -> Array:
    """At distance s from the closest approach, the interior is s⁴ + p s² + q s + r < 0.

    Newton's method reaches the quartic's outer minima from either side without overshooting. If
    `exact`, bisection then finds the root before the first negative minimum.
    """
    t_closest, point, inverse_squared_length = _find_closest_approach(origin, direction)
    inverse_length = jnp.sqrt(inverse_squared_length)
    unit_z = direction.z * inverse_length
    ring_term = 4 * RING_RADIUS**2
    k = point.dot(point) + RING_RADIUS**2 - TUBE_RADIUS**2
    p = 2 * k - ring_term * (1 - unit_z**2)
    q = 2 * ring_term * point.z * unit_z
    r = k * k - ring_term * (point.x**2 + point.y**2)

    def is_inside(s: Array) -> Array:
        return ((s * s + p) * s + q) * s + r < 0

    def find_minimum(s: Array) -> Array:
        for _ in range(6 if exact else 3):
            slope = (4 * s * s + 2 * p) * s + q
            curvature = jnp.maximum(12 * s * s + 2 * p, 0.05)
            s = s - slope / curvature
        return s

    s_initial = jnp.sqrt(jnp.maximum(-p / 2, 0) + 0.15)
    minima = find_minimum(-s_initial), find_minimum(s_initial)
    s_near, s_far = jnp.minimum(*minima), jnp.maximum(*minima)
    hits_near = is_inside(s_near) & (t_closest + s_near * inverse_length > 0)
    s_inside = jnp.where(hits_near, s_near, s_far)
    is_hit = hits_near | is_inside(s_far)
    if exact:
        s_outside = jnp.maximum(-1.0, -t_closest / inverse_length)
        for _ in range(NUM_BISECTIONS):
            s_middle = (s_inside + s_outside) / 2
            is_middle_inside = is_inside(s_middle)
            s_inside = jnp.where(is_middle_inside, s_middle, s_inside)
            s_outside = jnp.where(is_middle_inside, s_outside, s_middle)
    return _mask_misses(t_closest + s_inside * inverse_length, is_hit)
