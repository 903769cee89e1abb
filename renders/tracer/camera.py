"""Primary rays of a pinhole camera."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from renders.scene import Camera
from renders.tracer.vectors import Vec3


def compute_pixel_pitch(camera: Camera, size: int) -> Float[Array, ""]:
    """Returns the width of one pixel on an image plane at distance 1."""
    return 2 * jnp.tan(jnp.deg2rad(camera.field_of_view_deg) / 2) / size


def compute_view_directions(camera: Camera, rows: Array, columns: Array, size: int) -> Vec3:
    """Returns unit vectors through image points. The first pixel's centre is (0.5, 0.5)."""
    pitch = compute_pixel_pitch(camera, size)
    x = (columns - size / 2) * pitch
    y = (size / 2 - rows) * pitch
    image_point = Vec3(x, y, jnp.ones_like(rows))
    return image_point.transform(camera.compute_axes().T).normalize()
