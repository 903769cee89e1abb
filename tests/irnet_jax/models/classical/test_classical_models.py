import jax
import numpy as np
import pytest

from irnet_jax import load
from irnet_jax.models.classical import CLASSICAL_MODELS

SQUARE_IMAGES = ["white", "sbc", "mondrian"]
ODOG_OPTIONS = {"pixels_per_degree": 8, "pad_value": 0.5}
GOLDEN_CASES = [
    *(
        (model, ODOG_OPTIONS, "odog_family", f"{model}_{image}", image)
        for model in ("odog", "lodog", "flodog")
        for image in SQUARE_IMAGES
    ),
    *(
        ("retinex", {}, "retinex_mccann99", f"out_{image}", image)
        for image in [*SQUARE_IMAGES, "mondrian64x96"]
    ),
    ("retinex", {"iterations": 1}, "retinex_mccann99", "out_mondrian_iter1", "mondrian"),
    *(("dakin-bex", {}, "dakin_bex", f"out_{image}", image) for image in SQUARE_IMAGES),
    *(("highpass", {"box": 24}, "highpass", f"out_{image}_24", image) for image in SQUARE_IMAGES),
    ("highpass", {"box": 25}, "highpass", "out_mondrian_25", "mondrian"),
]


@pytest.mark.parametrize(("model", "options", "file_stem", "key", "image"), GOLDEN_CASES)
def test_model_matches_reference_implementation(shared, model, options, file_stem, key, image):
    directory = shared / "lightness/golden"
    expected = np.load(directory / f"{file_stem}.npz")[key]
    output = load(model, **options)(np.load(directory / "inputs.npz")[image])
    np.testing.assert_allclose(output, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("name", CLASSICAL_MODELS)
def test_model_is_finite_and_independent_across_a_batch_with_black_and_constant_images(name):
    shape = (5, 7)
    noise = np.random.default_rng(0).uniform(-0.2, 1, shape).clip(0)
    images = np.stack([noise, np.zeros(shape), np.full(shape, 0.3)]).astype(np.float32)
    model = load(name)

    def compute_variance(luminance):
        output = model(luminance)
        return output.var(), output

    gradient_fn = jax.jit(jax.grad(compute_variance, has_aux=True))
    gradient, output = jax.device_get(gradient_fn(images))
    assert np.isfinite([output, gradient]).all()
    assert gradient[0].any() == (name != "constant")
    assert np.ptp(output[1:], axis=(1, 2)).max() < 1e-6
    np.testing.assert_allclose(output[0], model(images[0]), atol=1e-4 * np.abs(output[0]).max())


@pytest.mark.parametrize("side", [63, 65])
def test_retinex_changes_little_when_size_changes_by_one_pixel(side):
    blocks = np.random.default_rng(1).uniform(0.1, 1, (6, 6))
    image = np.kron(blocks, np.ones((12, 12))) * np.linspace(0.1, 1, 72)
    model = load("retinex")
    expected = np.asarray(model(image[:64, :64]))[:63, :63]
    output = np.asarray(model(image[:side, :side]))[:63, :63]
    assert np.sqrt(np.mean((output - expected) ** 2)) < 0.03 * expected.std()


def test_odog_pads_with_the_mean_by_default():
    image = np.random.default_rng(2).uniform(1, 5, (5, 7)).astype(np.float32)
    expected = load("odog", pad_value=image.mean())(image)
    np.testing.assert_allclose(load("odog")(image), expected, atol=1e-3)


def test_constant_model_returns_mid_grey_reflectance():
    model = load("constant")
    assert model.gives_reflectance
    np.testing.assert_array_equal(model(np.eye(5, 7)), np.full((5, 7), 0.5))
