import dataclasses

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import renders
from renders import RenderError, Shape, parts
from renders.scene import find_enclosing_surfaces, validate_scene
from tests.renders.scene_fixtures import build_overhead_scene


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objects": [parts.surface(Shape.CUBE, 50)]}, r"reflectances in \[0, 1\], got 50"),
        ({"objects": [parts.surface(Shape.CUBE, 0.5, size=0)]}, "sizes above 0, got 0"),
        ({"objects": [parts.surface(9, 0.5)]}, "shapes from Shape, got 9"),
        ({"objects": [parts.surface(1, parts.material(0.5, pattern=7))]}, "Pattern, got 7"),
        ({"lights": [parts.sun(-1)]}, "intensities, got -1"),
        ({"lights": [parts.lamp(1, position=3, radius=-2)]}, "radii, got -2"),
        ({"ambient": np.nan}, "finite values, got nan"),
        ({"ambient": -1}, "ambient luminance, got -1"),
        ({"bounces": -1}, "bounces must be"),
        (
            {"meshes": [renders.Mesh(np.eye(3), np.array([[0, 1, 3]]), parts.material(0.5))]},
            "index its vertices, got 3",
        ),
    ],
)
def test_validate_scene_reports_invalid_value(options, message):
    with pytest.raises(RenderError, match=message):
        validate_scene(build_overhead_scene(**options))


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        (parts.camera(1, target=1), "distance above 0"),
        (parts.camera(1, field_of_view_deg=180), "field_of_view_deg"),
    ],
)
def test_validate_scene_rejects_degenerate_camera(camera, message):
    with pytest.raises(RenderError, match=message):
        validate_scene(dataclasses.replace(build_overhead_scene(), camera=camera))


def test_validate_scene_rejects_batch():
    batch = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), build_overhead_scene())
    with pytest.raises(RenderError, match=r"batch of shape \(2,\)"):
        validate_scene(batch)


def test_vector_parameter_with_two_components_is_rejected():
    with pytest.raises(RenderError, match="position must be a scalar or have 3"):
        parts.surface(Shape.CUBE, 0.5, position=(1, 2))


@pytest.mark.parametrize(
    ("shape", "volume"),
    [
        (Shape.PLANE, 0),
        (Shape.SPHERE, 4 / 3 * np.pi),
        (Shape.CUBE, 8),
        (Shape.TORUS, 2 * np.pi**2 * 0.8 * 0.2**2),
        (Shape.CYLINDER, 2 * np.pi),
        (Shape.CONE, 2 / 3 * np.pi),
    ],
)
def test_find_enclosing_surfaces_recovers_volume(shape, volume):
    count, scale = 20_000, np.array([3.0, 1.0, 0.5])
    rotation = Rotation.from_euler("xyz", (20, 50, 70), degrees=True)
    offsets = rotation.apply(np.random.default_rng(0).uniform(-1, 1, (count, 3)) * scale)
    surface = parts.surface(shape, 0.5, size=2 * scale, angles_deg=(20, 50, 70))
    surfaces = jax.tree.map(lambda field: np.repeat(np.asarray(field)[None], count, 0), surface)
    enclosing = find_enclosing_surfaces(surfaces._replace(position=-offsets), np.zeros(3))
    assert 8 * len(enclosing) / count == pytest.approx(volume, abs=0.08)
