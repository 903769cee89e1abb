"""The compact network, followed by filling-in: edge-aware propagation of its estimate."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array

from irnet_jax.networks.compact import PATCH_SIZE, CompactNet
from irnet_jax.networks.layers import Features, Images
from irnet_jax.networks.propagation import propagate

NUM_LOCAL_FEATURES = 32
HIDDEN_WIDTH = 32
NUM_ITERATIONS = 3
RADIUS = 3
"""The largest distance in pixels that a local feature reads."""
OUTPUT_GAIN = 4.0
"""Scales the narrow layers' outputs, which raises their effective learning rate."""


class FillingNet(CompactNet):
    """`CompactNet` with sharper boundaries and more uniform surfaces.

    For each pair of neighbouring pixels, a small network predicts an affinity, and how much of
    their luminance difference is a reflectance difference. Each pixel's estimate then becomes the
    confidence-weighted mean of the estimates propagated to it along rows and columns.

    In evaluation mode it averages over the image and its mirror image, so that it has no bias
    toward either side of a display.

    Args:
        width: Channels at the finest level. The two coarser levels have 2 and 4 times as many.
        depth: The number of attention blocks at the coarsest level.
        dtype: The computation's dtype. Parameters are always float32.
        rngs: Seeds the initial weights.

    Example:
        >>> network = FillingNet(width=8, depth=1, rngs=nnx.Rngs(0))
        >>> network(jnp.ones((2, 32, 48))).shape
        (2, 32, 48)
    """

    def __init__(
        self, *, width: int = 32, depth: int = 2, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs
    ) -> None:
        super().__init__(width=width, depth=depth, dtype=dtype, rngs=rngs)

        def create_linear(inputs: int, outputs: int, gain: float, **options: Any) -> nnx.Linear:
            options["kernel_init"] = nnx.initializers.normal(gain / OUTPUT_GAIN / inputs**0.5)
            return nnx.Linear(inputs, outputs, dot_general=_multiply_by_rows, rngs=rngs, **options)

        # Attribute names are the tensor names in weights files, and must not change. They are the
        # affinity network's context projection, feature projection, hidden layer and output layer.
        unbiased = {"dtype": dtype, "use_bias": False}
        self.from_context = create_linear(width, HIDDEN_WIDTH, 0.3, dtype=dtype)
        self.from_cues = create_linear(NUM_LOCAL_FEATURES, HIDDEN_WIDTH, 1.0, **unbiased)
        self.judge = create_linear(HIDDEN_WIDTH, HIDDEN_WIDTH, 1.4, **unbiased)
        self.verdict = create_linear(HIDDEN_WIDTH, 6, 0.01, use_bias=False)
        self.deterministic = False  # Set by `eval` and `train`.

    def __call__(self, luminance: Images) -> Images:
        """Estimates reflectance.

        Args:
            luminance: Linear luminance `[batch, height, width]`, in any unit.

        Returns:
            Reflectance of the same shape. It is positive, and not clipped to 1.
        """
        if not self.deterministic:
            return self._estimate_reflectance(luminance)
        both_orientations = jnp.vstack([luminance, luminance[..., ::-1]])
        direct, mirrored = jnp.split(self._estimate_reflectance(both_orientations), 2)
        return (direct + mirrored[..., ::-1]) / 2

    def _estimate_reflectance(self, luminance: Images) -> Images:
        log_luminance, estimate, features = self._estimate_log_reflectance(luminance)
        outputs = self._apply_affinity_network(log_luminance, estimate, features)
        correction, confidence_logit, *edge_logits = outputs

        # With zero logits this is Retinex: a small difference is shading, a large one an edge.
        get_neighbor = _create_neighbor_lookup(log_luminance)
        passes = []
        for axis, (affinity_logit, edge_logit) in ((1, edge_logits[:2]), (2, edge_logits[2:])):
            difference = get_neighbor(2 - axis, axis - 1) - log_luminance
            magnitude = _compute_log_magnitude(difference)
            affinity = nnx.sigmoid(3 * (affinity_logit - magnitude))
            offset = difference * nnx.sigmoid(2 * edge_logit + 3 * magnitude - 1)
            passes.append((axis, *_move_axes((affinity, offset), axis, 0)))

        weight = jnp.exp(4 * jnp.tanh(confidence_logit / 2))
        estimate = estimate + 0.1 * correction
        for _ in range(NUM_ITERATIONS):
            sums = weight, weight * estimate
            for axis, affinity, offset in passes:
                sums = propagate(affinity, offset, _move_axes(sums, axis, 0))
                sums = _move_axes(sums, 0, axis)
            # Without the square root, a large surface would dominate a small one across any edge.
            weight = jnp.sqrt(sums[0])
            estimate = sums[1] / sums[0]
        return 0.5 * jnp.exp(estimate)

    def _apply_affinity_network(
        self, log_luminance: Images, estimate: Images, features: Features
    ) -> tuple[Images, ...]:
        """Returns a correction, a confidence logit, and affinity and edge logits for each axis."""
        _, height, width = estimate.shape
        context = self.from_context(features).repeat(PATCH_SIZE, 1).repeat(PATCH_SIZE, 2)
        if not self.deterministic:
            estimate = jax.lax.stop_gradient(estimate)  # This shortens the backward pass.
        local_features = _compute_local_features(log_luminance, estimate)
        hidden = self.from_cues(local_features) + context[:, :height, :width]
        hidden = nnx.relu(OUTPUT_GAIN * hidden)
        hidden = nnx.relu(OUTPUT_GAIN * self.judge(hidden))
        outputs = jnp.unstack(OUTPUT_GAIN * self.verdict(hidden), axis=-1)
        # Without the barrier, XLA fuses the six gradients into one slow loop.
        return jax.lax.optimization_barrier(outputs)


def _move_axes(pair: tuple[Array, Array], source: int, destination: int) -> tuple[Array, Array]:
    return jnp.moveaxis(pair[0], source, destination), jnp.moveaxis(pair[1], source, destination)


def _multiply_by_rows(features: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    """Computes `features @ kernel` per image row, so the kernel's gradient fits a CPU's cache."""
    return features @ jnp.broadcast_to(kernel, (*features.shape[:2], *kernel.shape))


def _create_neighbor_lookup(images: Images) -> Callable[[int, int], Images]:
    """Returns a function from a (row, column) offset to the shifted, edge-padded images."""
    _, height, width = images.shape
    padded = jnp.pad(images, ((0, 0), (RADIUS, RADIUS), (RADIUS, RADIUS)), mode="edge")
    return lambda y, x: padded[:, RADIUS + y :, RADIUS + x :][:, :height, :width]


def _compute_log_magnitude(difference: Images) -> Images:
    """Maps a difference of log luminance of 0 to -1.5, of 0.04 to 0, and of 1 to 2."""
    return 0.3 * jnp.log(difference * difference + 1e-5) + 2


def _compute_local_features(log_luminance: Images, estimate: Images) -> Features:
    """Returns compressed differences of `log_luminance` and `estimate` around each pixel."""
    get_luminance = _create_neighbor_lookup(log_luminance)
    get_estimate = _create_neighbor_lookup(estimate)
    offsets = [(y, x) for y in range(-2, 3) for x in range(-2, 3) if 0 < abs(y) + abs(x) <= 2]
    features = [2 * nnx.soft_sign(8 * (get_luminance(y, x) - log_luminance)) for y, x in offsets]
    for y, x in ((1, 0), (0, 1)):
        previous, current, following = (
            get_luminance((n + 1) * y, (n + 1) * x) - get_luminance(n * y, n * x)
            for n in (-1, 0, 1)
        )
        lateral = sum(
            get_luminance(y + n * x, x + n * y) - get_luminance(n * x, n * y) for n in (-1, 1)
        )
        curvature = current - (previous + following) / 2
        smoothed = previous + 2 * current + following
        differences = current, previous, following, curvature, current + lateral, smoothed
        features += map(_compute_log_magnitude, differences)
        for n in (1, -1, 3, -3):
            features.append(2 * nnx.soft_sign(6 * (get_estimate(n * y, n * x) - estimate)))
    return jnp.moveaxis(jnp.stack(features), 0, -1)
