import numpy as np
import pytest

import renders
from renders import RenderError, Shape, parts

REFLECTANCE = np.random.default_rng(0).uniform(0.1, 0.9, (44, 8, 8)).astype(np.float32)
SIZE = 64


def test_write_store_keeps_order_and_masks_nan(tmp_path):
    reflectance = np.where(REFLECTANCE > 0.8, np.nan, REFLECTANCE)
    renders.write_store(tmp_path, 3 * REFLECTANCE, list(reflectance))
    store = renders.open_store(tmp_path)
    images = renders.Render(
        *map(np.concatenate, zip(*map(store.read, renders.SPLITS), strict=True))
    )
    np.testing.assert_allclose(images.luminance, 3 * REFLECTANCE, rtol=2**-13)
    np.testing.assert_array_equal(images.reflectance, np.nan_to_num(reflectance))
    assert str(store.settings).startswith("44 images (40 train, 2 validation, 2 test)")


def test_write_store_repairs_its_own_store_and_refuses_other_arrays(tmp_path):
    renders.write_store(tmp_path, REFLECTANCE, REFLECTANCE)
    (tmp_path / "train/reflectance/c/0/0/0").write_bytes(b"damaged")
    store = renders.write_store(tmp_path, REFLECTANCE, REFLECTANCE)
    with pytest.raises(RenderError, match="another address"):
        renders.write_store(tmp_path, 2 * REFLECTANCE, REFLECTANCE)
    np.testing.assert_array_equal(store.read("train").reflectance, REFLECTANCE[:40])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"luminance": REFLECTANCE[:, :, :7]}, "images, size, size"),
        ({"reflectance": REFLECTANCE[1:]}, "the shape of luminance"),
        ({"reflectance": 255 * REFLECTANCE}, r"in \[0, 1\]"),
        ({"luminance": np.log(REFLECTANCE)}, "non-negative"),
        ({"ambient": 2 * REFLECTANCE}, "between 0 and luminance"),
    ],
)
def test_invalid_arrays_create_no_store(arguments, message, tmp_path):
    with pytest.raises(RenderError, match=message):
        renders.write_store(
            tmp_path / "store", **{"luminance": REFLECTANCE, "reflectance": REFLECTANCE} | arguments
        )
    assert not (tmp_path / "store").exists()


def create_floor_sampler(gain):
    def sample_floor(rng):
        floor = parts.surface(Shape.PLANE, gain * rng.uniform(), size=100)
        return parts.assemble([floor], [], parts.camera((0, 1, 5)), ambient=2.0)

    return sample_floor


def test_own_scene_function_fills_a_store_and_may_not_change(tmp_path):
    options = {"size": SIZE, "seed": 7}
    renders.render_store(tmp_path, 3, family=create_floor_sampler(1), part=(1, 2), **options)
    with pytest.raises(RenderError, match="holds other scenes"):
        renders.render_store(tmp_path, 3, family=create_floor_sampler(0.9), **options)
    store = renders.render_store(tmp_path, 3, family=create_floor_sampler(1), **options)
    for split_index, split in enumerate(renders.SPLITS):
        expected = 2 * np.random.default_rng([7, split_index, 0]).uniform()
        np.testing.assert_allclose(store.read(split).luminance, expected, rtol=1e-3)
    with pytest.raises(RenderError, match="custom:sample_floor"):
        store.render_geometry("test")


def test_invalid_scene_function_creates_no_store(tmp_path):
    with pytest.raises(RenderError, match="must be a Scene, got NoneType"):
        renders.render_store(tmp_path / "store", 3, family=lambda rng: None)
    assert not (tmp_path / "store").exists()
