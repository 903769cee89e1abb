import jax
import numpy as np
import pytest
from scipy import ndimage

import irnet_jax
import renders
from irnet_jax.models.loading import share_shapes
from irnet_jax.networks.weights import read_weights_file


@pytest.fixture(scope="module")
def model():
    return irnet_jax.load("irnet")


def test_irnet_is_small_named_and_accurate(model):
    assert len(read_weights_file("irnet")[1]) <= 30e6
    assert model.name.startswith("irnet 2.4 ")
    errors = []
    for index in range(9):
        scene = renders.render(renders.draw("paper", "validation", 5, index))
        error = np.array(model(scene.luminance)) - scene.reflectance
        errors.append(np.sqrt(np.mean(error[scene.reflectance > 0] ** 2)))
    assert np.median(errors) < 0.063


def test_irnet_is_barely_affected_by_a_small_lamp(model):
    scene = renders.render(renders.draw("paper", "validation", 5, 0))
    with_lamp = scene.luminance.copy()
    with_lamp[20:24, 20:24] = 1e5 * scene.luminance.mean()
    change = np.array(model(with_lamp)) - np.array(model(scene.luminance))
    assert np.sqrt(np.mean(change[with_lamp == scene.luminance] ** 2)) < 0.02


@pytest.mark.parametrize("blur_sigma", [0, 0.7, 1.2])
def test_irnet_keeps_dark_ink_on_a_blurred_can(model, blur_sigma):
    row, column = np.indices((256, 256))
    sine = np.clip((column - 127.5) / 80, -1, 1)
    is_can = (np.abs(sine) < 1) & (np.abs(row - 128) < 105)
    arc = 80 * np.arcsin(sine)
    is_ink = is_can & (np.abs(arc) < 80) & (arc % 22 < 9) & (row % 48 < 30) & (abs(row - 128) < 80)
    shading = 0.2 + np.maximum(0.9 * np.sqrt(1 - sine**2) - 0.4 * sine, 0)
    luminance = np.where(is_can, np.where(is_ink, 0.08, 0.8) * shading, 0.002)
    estimate = np.array(model(ndimage.gaussian_filter(luminance, blur_sigma).astype(np.float32)))
    ink = estimate[ndimage.binary_erosion(is_ink, iterations=2)]
    paper = estimate[ndimage.binary_erosion(is_can & ~is_ink, iterations=2)]
    assert np.median(ink) / np.median(paper) < 0.15  # The true ratio is 0.1.


def create_exposures(shape):
    blocks = np.random.default_rng(0).uniform(0, 1, (5, 5)).astype(np.float32)
    image = blocks[np.ix_(*(np.arange(side) * 5 // side for side in shape))]
    return np.array([image * gain for gain in (1, 1e-6, 3e7, 0)])


def assert_exposure_invariant(outputs, shape):
    assert outputs.shape == (4, *shape)
    assert 0 <= outputs.min() < outputs.max() <= 1
    np.testing.assert_allclose(outputs[1:3], [outputs[0]] * 2, rtol=1e-3)


@pytest.mark.parametrize("shape", [(16, 16), (241, 263), (601, 343)])
def test_irnet_is_exposure_invariant_at_any_size(model, shape):
    outputs = np.array([share_shapes(model)(image) for image in create_exposures(shape)])
    assert_exposure_invariant(outputs, shape)


def test_irnet_supports_jit_vmap_and_grad_at_an_odd_size():
    model = irnet_jax.load("irnet", rescale=False)

    def compute_mean_and_output(image):
        output = model(image)
        return output.mean(), output

    random_images = np.random.default_rng(1).uniform(0.1, 1, (2, 17, 31)).astype(np.float32)
    images = np.concatenate([random_images, create_exposures((17, 31))])
    differentiate = jax.jit(jax.vmap(jax.grad(compute_mean_and_output, has_aux=True)))
    gradients, outputs = jax.device_get(differentiate(images))
    assert_exposure_invariant(outputs[2:], (17, 31))
    # By Euler's theorem, an exposure-invariant function has no derivative along the image itself.
    products = gradients[:2] * random_images
    assert (np.abs(products.sum((1, 2))) < 1e-3 * np.abs(products).sum((1, 2))).all()
