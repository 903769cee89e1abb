import functools

import jax
import numpy as np
import pytest
from scipy import stats

import renders
from renders import Pattern, RenderError, Shape
from renders.scene import find_enclosing_surfaces, validate_scene

NUM_SCENES = 400


@functools.cache
def draw_scenes(family):
    """Draws one scene at a time, which reuses the program that other tests compile."""
    return [jax.device_get(renders.draw(family, "train", 0, i)) for i in range(NUM_SCENES)]


def draw_stacked_scenes(family):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *draw_scenes(family))


def compute_azimuth_and_elevation_deg(vectors):
    x, y, z = vectors.T
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def test_paper_family_follows_published_distributions():
    scenes = draw_stacked_scenes("paper")
    surfaces, material = scenes.surfaces, scenes.surfaces.material
    assert (surfaces.shape[:, :3] == Shape.PLANE).all()
    shapes, counts = np.unique(surfaces.shape[:, 3:], return_counts=True)
    assert list(shapes) == [Shape.SPHERE, Shape.CUBE, Shape.TORUS]
    assert counts / NUM_SCENES == pytest.approx(20 / 3, abs=0.4)
    assert (material.pattern[:, 3:] == Pattern.VORONOI).mean() == pytest.approx(0.5, abs=0.02)
    normals = surfaces.rotation[:, :3, :, 2]
    corner_angles_deg = np.degrees(np.arccos((normals[:, 1] * normals[:, 2]).sum(-1)))
    assert 80 <= corner_angles_deg.min() < 82 < 98 < corner_angles_deg.max() <= 100
    sun_azimuth, sun_elevation = compute_azimuth_and_elevation_deg(scenes.lights.position[:, 0])
    camera_azimuth, camera_elevation = compute_azimuth_and_elevation_deg(scenes.camera.position)
    for values, low, high in [
        (material.low[material.pattern == Pattern.SOLID], 0.1, 0.9),
        (surfaces.position[:, 3:], 0, 6),
        (2 * surfaces.scale[:, 3:, 0], 0.4, 1.9),
        (scenes.lights.intensity, 0, 6),
        (sun_azimuth, 30, 60),
        (sun_elevation, 50, 80),
        (camera_azimuth, 30, 60),
        (camera_elevation, 10, 40),
    ]:
        assert stats.kstest(values.ravel(), stats.uniform(low, high - low).cdf).pvalue > 1e-3


def test_varied_family_uses_every_shape_and_pattern():
    scenes = draw_stacked_scenes("varied")
    assert set(scenes.surfaces.shape.ravel()) == set(Shape)
    assert set(scenes.surfaces.material.pattern.ravel()) == set(Pattern)
    assert 0.2 < (scenes.lights.intensity[~scenes.lights.distant] > 0).mean() < 0.8


def test_furnished_compounds_are_rigid_distinct_and_of_one_material():
    scenes = draw_stacked_scenes("furnished")
    compounds = jax.tree.map(
        lambda field: field[:, 8:].reshape(NUM_SCENES, 7, 5, *field.shape[2:]), scenes.surfaces
    )
    for field in compounds.material:
        assert (field == field[:, :, :1]).all()
    assert (compounds.scale > 0).all()
    gram_matrices = compounds.rotation @ compounds.rotation.swapaxes(-1, -2)
    assert np.abs(gram_matrices - np.eye(3)).max() < 1e-5
    distances = np.linalg.norm(compounds.position - scenes.camera.position[:, None, None], axis=-1)
    has_clearance = distances > np.linalg.norm(compounds.scale, axis=-1)
    assert has_clearance[compounds.shape != Shape.NONE].all()
    size_ratios = compounds.scale[:, :, 0] / compounds.scale[:, :, 1]
    assert len(np.unique(size_ratios.reshape(-1, 3), axis=0)) == NUM_SCENES * 7


def test_furnished_family_has_many_low_contrast_textures():
    material = draw_stacked_scenes("furnished").surfaces.material
    reflectances = np.stack([material.low, material.high])
    assert 0.03 <= reflectances.min() < reflectances.max() <= 0.95
    contrast = np.abs(material.high - material.low)[material.pattern != Pattern.SOLID]
    assert 0.2 < (contrast < 0.1).mean() < 0.5


@pytest.mark.parametrize("family", ["paper", "varied", "furnished"])
def test_sampled_scenes_are_valid(family):
    for scene in draw_scenes(family)[:100]:
        validate_scene(scene)
        assert not find_enclosing_surfaces(scene.surfaces, scene.camera.position)


@pytest.mark.parametrize("family", ["paper", "varied"])
def test_splits_are_disjoint_for_all_seeds(family):
    seeds = np.array([0, 1, 2, 3, 5, 2**30, 2**31, 2**32 - 1], np.uint32)
    indices = np.array([*range(100), 2**29, 2**30 - 1], np.uint32)
    grid = [axis.ravel() for axis in np.meshgrid(np.arange(3), seeds, indices)]
    draw_camera = jax.jit(jax.vmap(lambda *key: renders.draw(family, *key).camera))
    assert len(np.unique(draw_camera(*grid).position, axis=0)) == len(grid[0])


@pytest.mark.parametrize(
    ("family", "checksum"), [("paper", 2815.016), ("varied", 5195.4053), ("furnished", 6528.647)]
)
@pytest.mark.parametrize("split", ["test", 2])
def test_released_families_are_unchanged(family, checksum, split):
    leaves = jax.tree.leaves(renders.draw(family, split, 3, 14))
    assert sum(np.sum(leaf, dtype=float) for leaf in leaves) == pytest.approx(checksum, rel=1e-6)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("family", "unknown"),
        ("family", "deferred"),
        ("split", "unknown"),
        ("split", 3),
        ("seed", -1),
        ("seed", np.int64(-1)),
        ("seed", 2**70),
        ("index", 2**30),
        ("index", 1.5),
    ],
)
def test_draw_error_names_invalid_parameter(parameter, value):
    arguments = {"family": "paper", "split": "test", "seed": 0, "index": 0, parameter: value}
    with pytest.raises(RenderError, match=f"^{parameter} must") as error:
        renders.draw(**arguments)
    assert error.value.parameter == parameter
