import jax
import numpy as np
import pytest

from renders import Shape
from renders.tracer.intersections import get_intersectors
from renders.tracer.vectors import Vec3

# Each function is negative inside its shape.
IMPLICIT_FUNCTIONS = {
    Shape.SPHERE: lambda x, y, z: np.sqrt(x * x + y * y + z * z) - 1,
    Shape.CUBE: lambda x, y, z: np.abs([x, y, z]).max(0) - 1,
    Shape.TORUS: lambda x, y, z: np.hypot(np.hypot(x, y) - 0.8, z) - 0.2,
    Shape.CYLINDER: lambda x, y, z: np.maximum(np.hypot(x, y), np.abs(z)) - 1,
    Shape.CONE: lambda x, y, z: np.maximum(np.hypot(x, y) - (1 - z) / 2, -1 - z),
}


@pytest.mark.parametrize("shape", IMPLICIT_FUNCTIONS)
def test_intersector_matches_ray_marching(shape):
    rng = np.random.default_rng(0)
    # Flattening the rays makes enough of them hit the torus.
    axis_scale = np.array([[1], [1], [0.4 if shape == Shape.TORUS else 1]])
    origin = rng.uniform(-1.6, 1.6, (3, 6000)) * axis_scale
    direction = rng.normal(size=(3, 6000)) * axis_scale
    direction /= np.linalg.norm(direction, axis=0)
    steps = np.linspace(0, 5, 500)
    values = IMPLICIT_FUNCTIONS[shape](*(origin[:, None] + steps[:, None] * direction[:, None]))
    starts_outside = values[0] > 0.002
    is_hit = starts_outside & (values.min(0) < -0.004)
    is_miss = starts_outside & (values.min(0) > 0.01)

    exact_t, shadow_t = (
        np.array(jax.jit(get_intersectors(exact=exact)[shape])(Vec3(*origin), Vec3(*direction)))
        for exact in (True, False)
    )
    assert is_hit.sum() > 300
    assert np.isinf([exact_t[is_miss], shadow_t[is_miss]]).all()
    assert np.isfinite(shadow_t[is_hit]).all()
    marched_t = steps[(values < 0).argmax(0)]
    assert (exact_t[is_hit] < marched_t[is_hit] + 1e-3).all()
    hit_points = origin[:, is_hit] + exact_t[is_hit] * direction[:, is_hit]
    assert np.abs(IMPLICIT_FUNCTIONS[shape](*hit_points)).max() < 1e-3
