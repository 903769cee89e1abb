import dataclasses

import numpy as np
import pytest
from scipy import stats

import irnet_jax
import renders
from irnet_jax import IRNetError, plots
from irnet_jax.evaluation.relighting import RelightingRenderer
from renders.families.probes import PROBES

SIZE = 64
LEFT, RIGHT = np.zeros((2, 4, 8), bool)
LEFT[1:3, 1:3] = RIGHT[1:3, 5:7] = True
MASKS = (LEFT, RIGHT)


def draw_split_field(reference, test, illuminance, rng=None):
    """With `rng`, the background follows a random power of the light."""
    light = np.where(np.arange(8) < 4, 1, illuminance)
    exponent = rng.uniform(0.5, 1) if rng else 1
    return np.select(
        MASKS, [reference * light, test * light], 0.5 * light**exponent * np.ones((4, 1))
    )


def discount_background(luminance, exponent=0.6):
    return np.asarray(luminance) / np.asarray(luminance)[:1] ** exponent


def test_function_and_images_recover_the_discounted_exponent():
    options = {"masks": MASKS, "references": [0.15, 0.3], "illuminances": [4, 1, 2]}
    from_function = irnet_jax.thouless(discount_background, probe=draw_split_field, **options)
    expected = np.outer([0.15, 0.3], np.array([4, 1, 2]) ** -0.4)
    np.testing.assert_allclose(from_function.matches, expected, rtol=1e-3)
    # The exposure differs between the images, which must not matter.
    images = [draw_split_field(0.2, 0.7, lux) / lux for lux in (4, 1, 2)]
    for illuminances in ([400, 100, 200], None):
        options["illuminances"] = illuminances
        result = irnet_jax.thouless(
            discount_background, probe=images, reflectances=(0.2, 0.7), **options
        )
        np.testing.assert_allclose(result.matches, expected, rtol=1e-3)
        assert result.ratios == pytest.approx({0.15: 0.6, 0.3: 0.6}, abs=1e-3)


def test_continuation_needs_few_images():
    images = []

    def record_image(luminance):
        images.append(luminance)
        return np.log(discount_background(luminance))

    irnet_jax.thouless(record_image, probe=draw_split_field, masks=MASKS, illuminances=range(1, 8))
    assert len(images) < 3 * 21  # The grid alone has 5 per match.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"illuminances": [4, 2, 1]}, "not proportional"),
        ({"illuminances": [1, 2, 4, 8]}, "4 values for 3 images"),
        ({"reflectances": None}, "reflectances must be two"),
        ({"masks": None}, "two masks"),
        ({"masks": (LEFT, LEFT)}, "overlap"),
        ({"references": [0.2, 20]}, r"in \(0, 1\]"),
        ({"condition": "no-shadow"}, "only to the cubes"),
        ({"probe": [draw_split_field(0.5, 0.5, 1)] * 3}, "vary by at least 5%"),
    ],
)
def test_invalid_image_probe_gives_its_cause(options, message):
    images = [draw_split_field(0.5, 0.5, lux) for lux in (1, 2, 4)]
    defaults = {"probe": images, "masks": MASKS, "reflectances": (0.5, 0.5)}
    with pytest.raises(IRNetError, match=message):
        irnet_jax.thouless(np.log, **defaults | options)


def test_sample_recovers_each_scene_exponent_and_students_interval():
    options = {"probe": draw_split_field, "masks": MASKS, "illuminances": [1, 2, 3], "seed": 3}
    sample = irnet_jax.sample_constancy(discount_background, 12, **options)
    expected = [0.6 * np.random.default_rng([3, index]).uniform(0.5, 1) for index in range(12)]
    np.testing.assert_allclose(sample.scenes["ratio"], expected, atol=2e-3)
    interval = stats.ttest_1samp(expected, 0).confidence_interval()
    assert sample.interval == pytest.approx(tuple(interval), abs=2e-3)
    assert str(sample).endswith("12 of 12")
    assert len(plots.scene_ratios(sample).lines[0].get_ydata()) == 12
    with pytest.raises(IRNetError, match="must take"):
        irnet_jax.sample_constancy(np.log, probe=lambda reference, test, illuminance: None)


def test_luminance_has_no_constancy_in_any_randomized_builtin_scene():
    sample = irnet_jax.sample_constancy(np.log, 8, size=SIZE)
    assert list(sample.summary["probe"]) == [*PROBES, "all"]
    np.testing.assert_allclose(sample.scenes["ratio"], 0, atol=0.02)


@pytest.mark.parametrize("name", PROBES)
def test_variable_light_reaches_only_the_test_patch(name):
    renderer = RelightingRenderer("jax", SIZE)
    for rng_seed in range(3):
        dim, bright = (
            renderer.render_scene(
                renders.build_probe(name, 0.2, 0.2, lux, rng=np.random.default_rng(rng_seed))
            )
            for lux in (0, 1.5)
        )
        reference_gain, test_gain = (
            bright.luminance[dim.ids == i].mean() / dim.luminance[dim.ids == i].mean()
            for i in (1, 2)
        )
        assert reference_gain == pytest.approx(1, abs=0.01)
        assert test_gain > 1.6


def test_relighting_equals_a_render_for_textures_sky_and_several_lights():
    scene = renders.build_probe("checker-shadow", 0.1, 0.9, 0.7)
    scene = dataclasses.replace(scene, ambient=0.3 * scene.ambient)
    expected = renders.render(renders.parts.pad_surfaces(scene), size=SIZE)
    renderer = RelightingRenderer("jax", SIZE)
    np.testing.assert_allclose(renderer.render_scene(scene), expected, rtol=1e-4)

    sun = renders.parts.sun(2.0, azimuth_deg=10)
    both = renders.parts.assemble(
        [scene.surfaces], [scene.lights, sun], scene.camera, ambient=scene.ambient
    )
    sunlit = renders.render(
        renders.parts.pad_surfaces(
            renders.parts.assemble([scene.surfaces], [sun], scene.camera, ambient=0.0)
        ),
        size=SIZE,
    )
    np.testing.assert_allclose(
        renderer.render_scene(both).luminance, expected.luminance + sunlit.luminance, rtol=1e-4
    )
