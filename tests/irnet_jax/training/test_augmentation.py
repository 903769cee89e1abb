import jax
import numpy as np
import pytest

from irnet_jax.training.augmentation import Example, augment_example


def augment_repeatedly(example, level, num_repeats):
    def augment_batch(example):
        keys = jax.random.split(jax.random.key(0), num_repeats)
        return jax.vmap(lambda key: augment_example(key, example, level))(keys)

    return jax.device_get(jax.jit(augment_batch)(example))


def test_relight_keeps_luminance_a_sum_of_the_scene_lights(store):
    example = Example(*(field[0] for field in store.read("train", [0])[:3]))
    original = example.luminance - example.ambient
    num_mirrored = 0
    for luminance, truth in zip(*augment_repeatedly(example, "relight", 8), strict=True):
        is_mirrored = not np.array_equal(truth, example.reflectance)
        num_mirrored += is_mirrored
        direct = (luminance[:, ::-1] if is_mirrored else luminance) - example.ambient
        np.testing.assert_allclose(direct, original * direct.max() / original.max(), atol=1e-5)
    assert 0 < num_mirrored < 8


def test_harsh_keeps_mean_luminance_and_adds_noise_to_dark_corners_at_the_minimum_size():
    shading = np.tile(np.where(np.arange(8) < 4, 0.1, 1), (8, 1)).astype(np.float32)
    reflectance = np.full_like(shading, 0.5)
    example = Example(reflectance * shading, reflectance * shading, reflectance)
    means, noise_levels = [], []
    for level in ("camera", "harsh"):
        luminance, truth = augment_repeatedly(example, level, 400)
        assert np.isfinite(luminance).all()
        np.testing.assert_allclose(truth, 0.5, rtol=1e-6)
        means.append(luminance.mean())
        # Measured down the outer columns, so that the edge does not count as noise.
        noise_levels.append((luminance.std(1) / luminance.mean(1))[:, ::7].mean())
    assert means[1] == pytest.approx(means[0], rel=0.01)
    assert noise_levels[1] > 2 * noise_levels[0]


def test_non_square_example_keeps_its_truth_beside_a_mask():
    reflectance = np.tile(np.where(np.arange(20) < 10, 0.5, 0), (12, 1)).astype(np.float32)
    luminance = np.ones_like(reflectance)
    augmented, truth = augment_repeatedly(
        Example(luminance, 0 * luminance, reflectance), "harsh", 64
    )
    assert augmented.shape == truth.shape == (64, 12, 20)
    assert np.isfinite(augmented).all()
    np.testing.assert_allclose(truth[truth > 0], np.full(64 * 120, 0.5), rtol=1e-6)
