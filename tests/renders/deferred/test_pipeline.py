import functools

import jax
import numpy as np
import pytest
from scipy import ndimage

import renders
from renders import RenderError, engines
from renders.deferred import pipeline, shading
from renders.deferred.views import sample_view
from renders.families import create_scene_key
from tests.renders.scene_fixtures import SIZE as GBUFFER_SIZE
from tests.renders.scene_fixtures import render_padded

IMAGE_SIZE = 32
NUM_VIEWS = 16


@functools.cache
def get_gbuffer(index):
    assert renders.get_gbuffer_size(IMAGE_SIZE) == GBUFFER_SIZE
    return renders.render_gbuffer("train", 0, index, size=GBUFFER_SIZE)


def shade_view(seed, gbuffer):
    return np.array(renders.shade_gbuffer(jax.random.key(seed), gbuffer, size=IMAGE_SIZE))


@pytest.fixture(scope="module")
def examples():
    """Luminance and reflectance, each of shape [400, size, size]."""
    return np.stack([shade_view(seed, get_gbuffer(seed % NUM_VIEWS)) for seed in range(400)], 1)


@pytest.mark.parametrize("index", range(4))
def test_gbuffer_reconstructs_forward_render(index):
    scene, _ = jax.device_get(sample_view(create_scene_key("train", 0, index)))
    expected = render_padded(scene)
    gbuffer = jax.device_get(get_gbuffer(index))
    np.testing.assert_array_equal(gbuffer.surface_ids, expected.ids)

    lights = scene.lights
    squared_distances = np.square(lights.position - scene.camera.target).sum(axis=1)
    target_lux = lights.intensity / np.where(lights.distant, 1, squared_distances)
    direct = expected.reflectance * np.tensordot(target_lux, gbuffer.illuminance, 1) / np.pi
    np.testing.assert_allclose(direct, expected.luminance - expected.ambient, atol=2e-3, rtol=2e-3)
    is_surface = expected.ids > 0
    visibility = expected.ambient[is_surface] / expected.reflectance[is_surface] / scene.ambient
    # The G-buffer pools a quarter of the sky rays over a wider window.
    assert np.abs(gbuffer.sky_visibility[is_surface] - visibility).mean() < 0.03

    rows = expected.ids[is_surface] - 1
    local_position = gbuffer.local_position[:, is_surface].T
    position = np.einsum("pij,pj->pi", scene.surfaces.rotation[rows], local_position)
    position += scene.surfaces.position[rows]
    depth = np.linalg.norm(position - scene.camera.position, axis=1)
    np.testing.assert_allclose(gbuffer.depth[is_surface], depth, rtol=2e-3)
    unpacked_position = np.stack(jax.jit(shading.unpack_gbuffer)(gbuffer).position, axis=-1)
    errors = np.linalg.norm(unpacked_position[is_surface] - position, axis=1)
    assert (errors < 2e-3 * depth).all()


def test_views_mix_families_and_close_ups():
    is_close_up = []
    for index in range(120):
        scene, object_ids = jax.device_get(sample_view(create_scene_key("test", 3, index)))
        family = "furnished" if index % 4 else "varied"
        source = jax.device_get(renders.draw(family, "test", 3, index))
        num_rows = len(source.surfaces.shape)
        np.testing.assert_array_equal(scene.surfaces.shape[:num_rows], source.surfaces.shape)
        assert not scene.surfaces.shape[num_rows:].any()
        assert np.bincount(object_ids).max() == (5 if family == "furnished" else 1)
        is_close_up.append(not np.allclose(scene.camera.target, source.camera.target))
    assert 0.12 < np.mean(is_close_up) < 0.35


def test_examples_are_finite_and_in_range(examples):
    luminance, reflectance = examples
    assert np.isfinite(examples).all()
    assert luminance.min() >= 0
    is_defined = reflectance > 0
    assert 0.0148 < reflectance[is_defined].min() < 0.03
    assert 0.9 < reflectance.max() < 0.9501
    assert 0.8 < is_defined.mean() < 0.98


def test_luminance_edges_align_with_reflectance_edges(examples):
    def compute_edge_correlation(luminance, reflectance):
        is_defined = ndimage.minimum_filter(reflectance, (1, 3, 3))[..., 1:] > 0
        gradients = np.diff(np.log(np.stack([luminance, reflectance]) + 1e-3))
        return np.corrcoef(gradients[:, is_defined])[0, 1]

    luminance, reflectance = examples
    assert compute_edge_correlation(luminance, reflectance) > 0.6
    assert compute_edge_correlation(luminance, np.roll(reflectance, 1, axis=2)) < 0.35


def test_some_examples_show_objects_on_black(examples):
    luminance, _ = examples
    assert 0.05 < ((luminance == 0).mean(axis=(1, 2)) > 0.1).mean() < 0.2


def test_shade_gbuffer_depends_only_on_key_and_gbuffer():
    gbuffer = get_gbuffer(1)
    np.testing.assert_array_equal(shade_view(0, gbuffer), shade_view(0, gbuffer))
    assert np.abs(shade_view(0, gbuffer)[1] - shade_view(1, gbuffer)[1]).mean() > 0.05


def test_shade_gbuffer_is_finite_for_overflowed_depth():
    gbuffer = get_gbuffer(1)
    depth = np.array(gbuffer.depth)
    depth[20:24] = np.inf
    assert np.isfinite(shade_view(0, gbuffer._replace(depth=depth))).all()


def test_shade_gbuffer_rejects_invalid_size():
    with pytest.raises(RenderError, match="size must be"):
        renders.shade_gbuffer(jax.random.key(0), get_gbuffer(1), size=4)


def test_deferred_family_is_determined_by_split_seed_and_index(monkeypatch):
    # A Python loop reuses the single-view programs, where `lax.map` would compile them again.
    def map_eagerly(function, batch):
        return jax.tree.map(lambda *images: np.stack(images), *map(function, batch))

    monkeypatch.setattr(pipeline, "map_batch", map_eagerly)
    monkeypatch.setattr(engines, "render_deferred_batch", engines.render_deferred_batch.__wrapped__)
    render = functools.partial(renders.render_batch, "deferred", size=IMAGE_SIZE, samples=32)
    images = render("train", 0, range(12))
    np.testing.assert_array_equal(images.ambient, images.luminance)
    np.testing.assert_array_equal(images.ids > 0, images.reflectance > 0)
    for index, ids in enumerate(images.ids):
        assert set(ids.ravel()) <= {0, *np.ravel(get_gbuffer(index).surface_ids)}

    np.testing.assert_array_equal(render("train", 0, [5]).luminance[0], images.luminance[5])
    for other in (render("test", 0, [5]), render("train", 1, [5])):
        assert np.abs(other.reflectance[0] - images.reflectance[5]).mean() > 0.05
