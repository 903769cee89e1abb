import jax
import jax.numpy as jnp
import numpy as np
import pytest

import renders
from renders import RenderError, Shape, parts
from renders.tracer.sampling import generate_sky_directions
from renders.tracer.scheduling import map_tiles
from renders.tracer.settings import resolve_settings
from tests.renders.scene_fixtures import OVERHEAD_CAMERA


def test_trace_gradients_match_closed_form():
    def compute_mean_luminance(reflectance, lux, sky):
        floor = parts.surface(Shape.PLANE, reflectance, size=2000)
        sun = parts.sun(lux, elevation_deg=30)
        scene = parts.assemble([floor], [sun], OVERHEAD_CAMERA, ambient=sky)
        return renders.trace(scene, size=8, samples=512, tile=8).luminance.mean()

    gradients = jax.jit(jax.grad(compute_mean_luminance, (0, 1, 2)))(0.4, 0.0, 0.5)
    assert gradients == pytest.approx((0.5, 0.4 * 0.5 / np.pi, 0.4), rel=2e-3)


@pytest.mark.parametrize("tile", [8, 32, 48])
def test_map_tiles_visits_pixel_centers_and_crops_padding(tile):
    settings = resolve_settings(44, 8, tile)
    coordinates = jax.jit(lambda: map_tiles(lambda *centers: jnp.stack(centers), settings))()
    np.testing.assert_array_equal(coordinates, np.indices((44, 44)) + 0.5)


@pytest.mark.parametrize(("size", "expected"), [(8, 8), (44, 48), (256, 256), (384, 192)])
def test_accelerator_tile_size_minimizes_padding(size, expected, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert resolve_settings(size, None).tile_size == expected


def test_trace_rejects_tile_that_misaligns_sky_pattern():
    with pytest.raises(RenderError, match="tile must be a multiple of 8, got 12"):
        renders.trace(renders.probe(), tile=12)


def test_sky_directions_are_cosine_weighted_in_every_window():
    directions = np.reshape(generate_sky_directions(32, 16), (3, 32, 16, 16))
    np.testing.assert_allclose(np.linalg.norm(directions, axis=0), 1, rtol=1e-6)
    window = directions[:, :, 3:7, 9:13].reshape(3, -1)
    assert np.unique(window, axis=1).shape[1] == 512
    np.testing.assert_allclose(window.mean(axis=1), (0, 0, 2 / 3), atol=2e-3)
