import jax
import numpy as np

from renders import Shape, parts
from renders.tracer import rays
from renders.tracer.vectors import Vec3
from tests.renders.scene_fixtures import build_overhead_scene


def test_sorted_sweep_resolves_tie_to_lower_index():
    # The cube's top face is coplanar with the plane, whose shape is swept first.
    cube = parts.surface(Shape.CUBE, 0.5, position=(0, 0, 1), size=2)
    plane = parts.surface(Shape.PLANE, 0.5, position=(0, 0, 2), size=8)
    geometry = rays.build_geometry(build_overhead_scene([cube, plane]).surfaces, sort_by_shape=True)
    origin = Vec3(*np.array([[0, 0, 4], [3, 0, 4], [9, 0, 4], [0, 0, 4]], np.float32).T)
    direction = Vec3(*np.array([[0, 0, -1]] * 3 + [[0, 0, 1]], np.float32).T)
    distances, indices = jax.jit(rays.find_closest_hit)(geometry, origin, direction)
    assert distances.tolist() == [2, 2, 4, np.inf]
    assert indices.tolist() == [1, 2, 0, -1]
