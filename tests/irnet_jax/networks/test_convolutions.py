import jax
import numpy as np
import pytest

from irnet_jax.networks.convolutions import convolve, convolve_up


def convolve_direct(x, kernel):
    layouts = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layouts)


def convolve_transposed(x, kernel):
    return jax.lax.conv_transpose(x, kernel, (2, 2), "SAME")


@pytest.mark.parametrize(
    ("implementation", "reference", "shape"),
    [
        (convolve, convolve_direct, (2, 24, 24, 32)),
        (convolve, convolve_direct, (3, 17, 22, 40)),
        (convolve, convolve_direct, (1, 1, 1027, 32)),
        (convolve_up, convolve_transposed, (2, 5, 4, 3)),
    ],
)
def test_values_and_gradients_match_lax(implementation, reference, shape):
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(s, np.float32) for s in (shape, (3, 3, shape[-1], 33)))
    weights = rng.standard_normal(jax.eval_shape(reference, x, kernel).shape, np.float32)

    def compute_value_and_gradients(function):
        y, pull_back = jax.vjp(function, x, kernel)
        return y, *pull_back(weights)

    outputs = (
        jax.jit(compute_value_and_gradients, static_argnums=0)(function)
        for function in (implementation, reference)
    )
    for actual, expected in zip(*outputs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=3e-4 * expected.std())


@pytest.mark.parametrize(("platform", "is_direct"), [("cpu", False), ("cuda", True), ("tpu", True)])
def test_convolve_uses_winograd_only_on_cpu(platform, is_direct):
    shapes = (jax.ShapeDtypeStruct(s, np.float32) for s in ((1, 32, 32, 32), (3, 3, 32, 32)))
    program = jax.export.export(jax.jit(convolve), platforms=[platform])(*shapes).mlir_module()
    assert ("stablehlo.convolution" in program) == is_direct
