"""The Blender engine against closed forms, and the JAX engine against Blender."""

import functools

import numpy as np
import pytest
from scipy import ndimage

import renders
from renders import Shape, parts
from tests.renders.scene_fixtures import (
    FLOOR_X,
    FLOOR_Y,
    NUM_SURFACES,
    build_overhead_scene,
    build_scene_with_every_shape_and_pattern,
    render_padded,
)
from tests.renders.test_engines import TestClosedForms as TestClosedForms

pytestmark = pytest.mark.blender

SCENE_BUILDERS = {
    "paper": functools.partial(renders.draw, "paper", "train", 0, 1),
    "varied": functools.partial(renders.draw, "varied", "train", 0, 1),
    "furnished": functools.partial(renders.draw, "furnished", "train", 0, 2),
    "furnished-wide-sun": functools.partial(renders.draw, "furnished", "train", 0, 1),
    "probe": renders.probe,
    "parts": build_scene_with_every_shape_and_pattern,
}


@pytest.fixture
def engine():
    return "blender"


@functools.cache
def render_reference(name):
    # Fine textures and a wide sun converge more slowly.
    samples = 1024 if name in ("varied", "furnished-wide-sun") else 256
    return render_padded(SCENE_BUILDERS[name](), "blender", samples=samples)


@pytest.mark.parametrize(
    ("name", "samples", "tolerance"),
    [
        ("paper", None, 0.02),
        ("varied", None, 0.02),
        ("furnished", None, 0.02),
        ("probe", None, 0.02),
        ("parts", None, 0.02),
        # This sun is 51 degrees across, so the default of 32 points on it leaves banded shadows.
        ("furnished-wide-sun", None, 0.04),
        ("furnished-wide-sun", 1024, 0.02),
    ],
)
def test_jax_engine_matches_cycles(name, samples, tolerance):
    actual = render_padded(SCENE_BUILDERS[name](), samples=samples)
    expected = render_reference(name)
    assert (actual.ids != expected.ids).mean() < 2e-3
    is_interior = ndimage.maximum_filter(actual.ids, 3) == ndimage.minimum_filter(actual.ids, 3)
    # The quantile excludes the few pixels on a texture's own edges.
    reflectance_error = np.abs(actual.reflectance - expected.reflectance)[is_interior]
    assert np.quantile(reflectance_error, 0.99) < 1e-3
    luminance_error = np.linalg.norm((actual.luminance - expected.luminance)[is_interior])
    assert luminance_error / np.linalg.norm(expected.luminance[is_interior]) < tolerance


def test_blender_interreflections_form_geometric_series():
    # A lamp at the centre of a sphere of radius R gives r I / (π R²), times r at each bounce.
    sphere = parts.surface(Shape.SPHERE, 0.5, size=4)
    lamp = parts.lamp(4 * np.pi, position=0)
    scene = parts.assemble([sphere], [lamp], parts.camera(0.5, target=1), bounces=2)
    images = renders.render(scene, engine="blender", size=16)
    assert images.luminance.mean() == pytest.approx(0.5 + 0.25 + 0.125, rel=0.01)


def test_blender_renders_meshes():
    vertices = np.array([(0, 0, 0.01), (4, 0, 0.01), (0, 3.1, 0.01)])
    triangle = renders.Mesh(vertices, np.array([[0, 1, 2]]), parts.material(0.8))
    images = render_padded(build_overhead_scene(ambient=1.0, meshes=[triangle]), "blender")
    is_inside = (FLOOR_X > 0) & (FLOOR_Y > 0) & (FLOOR_X / 4 + FLOOR_Y / 3.1 < 1)
    assert ((images.ids == NUM_SURFACES + 1) != is_inside).sum() <= 1
    assert np.median(images.reflectance[is_inside]) == pytest.approx(0.8)
