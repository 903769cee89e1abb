import dataclasses
import functools

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, PartitionSpec

import renders
from renders import RenderError, Shape, engines, parts
from tests.renders.scene_fixtures import (
    FLOOR,
    FLOOR_X,
    FLOOR_Y,
    SIZE,
    build_overhead_scene,
    pad_scene,
    render_padded,
)


@pytest.fixture
def engine():
    return "jax"


class TestClosedForms:
    """The integration tests run this class on the Blender engine too."""

    @pytest.mark.parametrize(
        ("sky", "lux", "elevation_deg"), [(0.5, 0, 90), (0, 3, 90), (200, 5e4, 35)]
    )
    def test_unoccluded_plane_is_lambertian(self, engine, sky, lux, elevation_deg):
        sun = parts.sun(lux, elevation_deg=elevation_deg)
        images = render_padded(build_overhead_scene(lights=[sun], ambient=sky), engine)
        expected = 0.4 * (sky + lux * np.sin(np.radians(elevation_deg)) / np.pi)
        np.testing.assert_allclose(images.luminance, expected, rtol=5e-3)
        np.testing.assert_allclose(images.ambient, 0.4 * sky, rtol=5e-3, atol=1e-6)
        np.testing.assert_allclose(images.reflectance, 0.4, rtol=1e-5)

    def test_lamp_follows_inverse_square_law(self, engine):
        lamp = parts.lamp(50, position=(1, -2, 3), radius=0.3)
        images = render_padded(build_overhead_scene(lights=[lamp]), engine)
        distance = np.sqrt((FLOOR_X - 1) ** 2 + (FLOOR_Y + 2) ** 2 + 9)
        np.testing.assert_allclose(images.luminance, 0.4 / np.pi * 50 * 3 / distance**3, rtol=0.02)

    def test_sphere_occludes_its_form_factor_of_the_sky(self, engine):
        sphere = parts.surface(Shape.SPHERE, 0.7, position=(1, 0.5, 1.5), size=2)
        images = render_padded(build_overhead_scene([sphere], ambient=1.0), engine)
        form_factor = 1.5 / ((FLOOR_X - 1) ** 2 + (FLOOR_Y - 0.5) ** 2 + 1.5**2) ** 1.5
        is_floor = images.ids == 1
        error = (images.luminance / 0.4 - (1 - form_factor))[is_floor]
        assert np.sqrt(np.mean(error**2)) < 0.012
        assert form_factor[is_floor].max() > 0.2

    def test_sky_pixels_have_zero_reflectance_and_id(self, engine):
        camera = parts.camera((0, 9, 1), target=(0, 0, 1))
        images = render_padded(parts.assemble([FLOOR], [], camera, ambient=2), engine)
        horizon_row = SIZE // 2
        for image, sky, floor in zip(images, (2, 2, 0, 0), (0.8, 0.8, 0.4, 1), strict=True):
            np.testing.assert_allclose(image[: horizon_row - 1], sky, rtol=1e-4)
            np.testing.assert_allclose(image[horizon_row + 1 :], floor, rtol=1e-2)

    def test_probe_has_reference_in_shadow_and_test_in_direct_light(self, engine, monkeypatch):
        monkeypatch.setattr(parts, "pad_surfaces", pad_scene)  # Shares the compiled tracer.
        images = render_padded(renders.probe(0.2, 0.4, 1.5), engine)
        reference_mask, test_mask = renders.probe_masks(SIZE)
        assert min(reference_mask.sum(), test_mask.sum()) > 15
        np.testing.assert_allclose(images.reflectance[reference_mask], 0.2, atol=1e-3)
        direct = images.luminance - images.ambient
        assert direct[reference_mask].max() < 1e-6
        expected = 0.4 * 1.5 * np.sin(np.radians(70)) / np.pi
        np.testing.assert_allclose(direct[test_mask], expected, rtol=5e-3)


def test_render_batch_accelerator_path_matches_cpu_path_under_shard_map(monkeypatch):
    indices = np.array([1, 4, 9], np.uint32)
    scenes = [renders.draw("furnished", "test", 5, index) for index in indices]
    assert set(np.ravel([scene.surfaces.shape for scene in scenes])) == set(Shape)
    expected = jax.tree.map(lambda *images: np.stack(images), *map(render_padded, scenes))

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    mesh = jax.make_mesh((1,), ("batch",), (AxisType.Auto,), devices=jax.devices()[:1])
    rows = PartitionSpec("batch")

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=(PartitionSpec(), rows), out_specs=rows, check_vma=False)
    def render_rows(split_index, indices):
        return renders.render_batch("furnished", split_index, 5, indices, size=SIZE)

    actual = render_rows(renders.SPLITS.index("test"), indices)
    np.testing.assert_array_equal(actual.ids, expected.ids)
    # Rounding differs between the programs, which changes a few grazing rays.
    for actual_image, expected_image in zip(actual, expected, strict=True):
        assert np.quantile(np.abs(actual_image - expected_image), 0.99) < 1e-4


@pytest.mark.parametrize("family", ["paper", "deferred", "sculpted"])
def test_render_batch_lowers_for_cuda_and_tpu_without_large_constants(family, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    render = jax.jit(functools.partial(renders.render_batch, family, "train", 0))
    exported = jax.export.export(render, platforms=["cuda", "tpu"])(np.arange(2, dtype=np.uint32))
    assert [image.shape for image in exported.out_avals] == [(2, 256, 256)] * 4
    assert len(exported.mlir_module_serialized) < 3e6


TRIANGLE = renders.Mesh(np.eye(3), np.array([[0, 1, 2]]), parts.material(0.5))


@pytest.mark.parametrize("changes", [{"bounces": 1}, {"meshes": (TRIANGLE,)}])
def test_jax_engine_rejects_meshes_and_bounces(changes):
    with pytest.raises(RenderError, match="Blender"):
        renders.render(dataclasses.replace(build_overhead_scene(), **changes))


def test_jax_engine_rejects_camera_inside_solid():
    room = parts.surface(Shape.CUBE, 0.5, size=30)
    with pytest.raises(RenderError, match="inside surface 1"):
        renders.render(build_overhead_scene([room]))


def test_render_validates_scene():
    with pytest.raises(RenderError, match="finite"):
        renders.render(build_overhead_scene(ambient=np.nan))


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("samples", 0),
        ("samples", 4097),
        ("size", 7),
        ("size", 64.0),
        ("engine", "cycles"),
        ("denoise", True),
    ],
)
def test_render_error_names_invalid_parameter(parameter, value):
    with pytest.raises(RenderError, match=f"^{parameter} ") as error:
        renders.render(build_overhead_scene(), **{parameter: value})
    assert error.value.parameter == parameter


@pytest.mark.parametrize(
    ("family", "indices", "size", "parameter"),
    [
        ("unknown", [0], 32, "family"),
        ("paper", 0, 32, "indices"),
        ("paper", [0, -1], 32, "index"),
        ("deferred", [0], 1025, "size"),
    ],
)
def test_render_batch_error_names_invalid_parameter(family, indices, size, parameter):
    with pytest.raises(RenderError) as error:
        renders.render_batch(family, "train", 0, indices, size=size)
    assert error.value.parameter == parameter


def test_deferred_family_requires_jax_engine():
    engines.check_family("paper", engine="blender", size=2048)
    with pytest.raises(RenderError, match="engine must be 'jax'"):
        engines.check_family("deferred", engine="blender", size=32)
