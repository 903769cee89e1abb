import numpy as np
import pytest

import renders
from renders import Shape, parts

SIZE = 32
ENGINES = ["jax", pytest.param("blender", marks=pytest.mark.blender)]


@pytest.mark.parametrize("engine", ENGINES)
def test_depth_and_normals_equal_closed_forms(engine):
    # The plane faces away from the camera. 23 rows share the compilation of `paper` scenes.
    surfaces = [
        parts.surface(Shape.SPHERE, 0.5, position=(0, 0, 1), size=2),
        parts.surface(Shape.PLANE, 0.5, size=4, angles_deg=(180, 0, 0)),
        *[parts.surface(Shape.NONE, 0.0)] * 21,
    ]
    camera = parts.camera((0, 0, 4), field_of_view_deg=90)
    scene = parts.assemble(surfaces, [parts.sun(1.0)], camera)
    depth, normals, ids = renders.render_geometry(scene, engine=engine, size=SIZE)

    x, y = np.meshgrid(*[(np.arange(SIZE) + 0.5) / SIZE * 2 - 1] * 2)
    points = np.dstack([x * depth, -y * depth, 4 - depth])
    np.testing.assert_allclose(normals[ids == 1], points[ids == 1] - [0, 0, 1], atol=0.02)
    np.testing.assert_allclose(np.linalg.norm(normals[ids > 0], axis=-1), 1, atol=1e-3)
    np.testing.assert_allclose(depth[ids == 2], 4, rtol=1e-4)
    np.testing.assert_allclose(normals[ids == 2] - [0, 0, 1], 0, atol=1e-4)
    assert np.bincount(ids.ravel()).min() > 50
    assert not depth[ids == 0].any()
    assert not normals[ids == 0].any()


@pytest.mark.blender
def test_blender_geometry_leaves_later_renders_unchanged():
    scene = renders.probe()
    expected = renders.render(scene, engine="blender", size=16, samples=4)
    renders.render_geometry(scene, engine="blender", size=16)
    np.testing.assert_array_equal(
        renders.render(scene, engine="blender", size=16, samples=4), expected
    )


def test_store_geometry_is_aligned_with_its_images(store):
    geometry = store.render_geometry("test", [2, 0])
    np.testing.assert_array_equal(geometry.ids, store.read("test", [2, 0]).ids)
    np.testing.assert_allclose(geometry.normals[geometry.ids == 1] - [0, 0, 1], 0, atol=1e-6)
