import jax
import numpy as np
import pytest

import renders
from renders.deferred import shading
from renders.deferred.sphere_tracing import (
    FLOOR_ID,
    SCULPTURE_ID,
    sample_sculpted_view,
    trace_sculpture,
)
from renders.families import create_scene_key
from tests.renders.scene_fixtures import SIZE


def trace_one_part(half_size, corner_radius, edge_radius, half_thickness):
    """Returns the G-buffer of one unwarped part at the origin, and its points and normals."""
    sculpture, _, camera, lights = jax.device_get(
        sample_sculpted_view(create_scene_key("test", 0, 0))
    )
    values = [0, np.eye(3), half_size, corner_radius, edge_radius, half_thickness, 0]
    fields = [
        np.full_like(field, value)
        for field, value in zip(sculpture.parts[:-1], values, strict=True)
    ]
    is_present = np.arange(len(fields[0])) == 0
    sculpture = sculpture._replace(
        parts=type(sculpture.parts)(*fields, is_present),
        warps=sculpture.warps._replace(displacement=0 * sculpture.warps.displacement),
    )
    camera = camera._replace(position=np.float32([6, 0, 6]), field_of_view_deg=np.float32(45))
    lights = lights._replace(
        position=np.float32([[0, 0.6, 0.8]] * 3), radius=np.float32([0.02] * 3)
    )
    gbuffer = trace_sculpture(sculpture, np.float32(-1.5), camera, lights, SIZE)
    points = jax.jit(shading.unpack_gbuffer)(gbuffer)
    return jax.device_get(gbuffer), np.stack(points.position, -1), np.stack(points.normal, -1)


def test_sphere_matches_closed_forms():
    gbuffer, position, normal = trace_one_part(1, 1, 1, 1)
    is_sphere, is_floor = gbuffer.object_ids == SCULPTURE_ID, gbuffer.object_ids == FLOOR_ID
    radius_in_pixels = np.tan(np.arcsin(72**-0.5)) / np.tan(np.pi / 8) * SIZE / 2
    assert is_sphere.sum() == pytest.approx(np.pi * radius_in_pixels**2, rel=0.08)
    np.testing.assert_allclose(normal[is_sphere], position[is_sphere], atol=0.02)
    np.testing.assert_allclose(position[is_floor][:, 2], -1.5, atol=0.01)

    light_direction = gbuffer.lights.position[0]
    cosine = np.maximum(normal @ light_direction, 0)
    np.testing.assert_allclose(gbuffer.illuminance[0][is_sphere], cosine[is_sphere], atol=0.03)
    distance_to_shadow_axis = np.linalg.norm(np.cross(position, light_direction), axis=-1)
    in_umbra = gbuffer.illuminance[0][is_floor & (distance_to_shadow_axis < 0.9)]
    assert in_umbra.size > 20
    assert in_umbra.max() == 0
    is_lit = is_floor & (distance_to_shadow_axis > 1.1)
    np.testing.assert_allclose(gbuffer.illuminance[0][is_lit], 0.8, atol=1e-3)

    floor_radius = np.linalg.norm(position[..., :2], axis=-1)
    assert gbuffer.sky_visibility[is_sphere & (normal[..., 2] > 0.8)].min() > 0.95
    assert gbuffer.sky_visibility[is_floor & (floor_radius < 1)].max() < 0.9
    assert gbuffer.sky_visibility[is_floor & (floor_radius > 5)].min() > 0.99


def test_hollow_part_is_a_torus():
    gbuffer, position, _ = trace_one_part([1.8, 1.8, 0.4], 1.8, 0.4, 0.4)
    x, y, z = position[gbuffer.object_ids == SCULPTURE_ID].T
    np.testing.assert_allclose(np.hypot(np.hypot(x, y) - 1.4, z), 0.4, atol=0.025)
    assert gbuffer.object_ids[SIZE // 2, SIZE // 2] == FLOOR_ID


def test_sculpted_examples_show_one_painted_object_often_on_black():
    coverages, is_on_black, contrasts = [], [], []
    for index in range(60):
        gbuffer = renders.render_gbuffer("train", 0, index, size=SIZE, family="sculpted")
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gbuffer))
        coverages.append(np.mean(np.array(gbuffer.object_ids) == SCULPTURE_ID))
        luminance, reflectance = np.array(
            renders.shade_gbuffer(jax.random.key(index), gbuffer, size=32)
        )
        is_on_black.append(np.mean(luminance == 0) > 0.1)
        contrasts.append(reflectance.max() / reflectance.min(where=reflectance > 0, initial=1))
    assert 0.2 < np.median(coverages) < 0.5
    assert 0.4 < np.mean(is_on_black) < 0.8
    assert np.median(contrasts) > 2


def test_render_gbuffer_rejects_family_without_gbuffers():
    with pytest.raises(renders.RenderError, match="family must be"):
        renders.render_gbuffer("train", 0, 0, family="paper")
