"""An exposure-invariant U-Net on patches, with attention at its coarsest level."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array

from irnet_jax.networks.convolutions import convolve
from irnet_jax.networks.layers import (
    Features,
    Images,
    depth_to_space,
    normalize_luminance,
    rms_norm,
    space_to_depth,
)

PATCH_SIZE = 4
STRIDE = 4 * PATCH_SIZE
GRADIENT_GAINS = (4.0, 32.0)
"""Differences of log luminance enter twice: scaled for edges, and for smooth shading."""
HEAD_WIDTH = 32
MAX_KEY_GRID_SIZE = 24
"""Keys come from a pooled grid of at most this side, so attention is linear in the pixel count."""


class _ResidualBlock(nnx.Module):
    def __init__(self, channels: int, **options: Any) -> None:
        options["conv_general_dilated"] = convolve
        zeros = nnx.initializers.zeros
        self.first = nnx.Conv(channels, channels, (3, 3), **options)
        self.second = nnx.Conv(
            channels, channels, (3, 3), use_bias=False, kernel_init=zeros, **options
        )

    def __call__(self, features: Features) -> Features:
        hidden = nnx.silu(self.first(rms_norm(features)))
        return features + self.second(hidden)


class _AttentionBlock(nnx.Module):
    """A residual block followed by global attention, since illumination is not local."""

    def __init__(self, channels: int, **options: Any) -> None:
        inner_channels = HEAD_WIDTH * max(1, channels // HEAD_WIDTH)
        zeros = nnx.initializers.zeros
        self.local = _ResidualBlock(channels, **options)
        self.query = nnx.Linear(channels, inner_channels, **options)
        self.key = nnx.Linear(channels, inner_channels, **options)
        self.value = nnx.Linear(channels, inner_channels, **options)
        self.output = nnx.Linear(inner_channels, channels, kernel_init=zeros, **options)

    def __call__(self, features: Features) -> Features:
        features = self.local(features)
        batch, height, width, channels = features.shape
        normalized = rms_norm(features)
        grid_shape = (min(height, MAX_KEY_GRID_SIZE), min(width, MAX_KEY_GRID_SIZE))
        context = jax.image.resize(normalized, (batch, *grid_shape, channels), "linear")
        query = 1.5 * rms_norm(_split_heads(self.query(normalized)))
        key = rms_norm(_split_heads(self.key(context)))
        value = _split_heads(self.value(context))
        attended = jax.nn.dot_product_attention(query, key, value)
        return features + self.output(attended.reshape(batch, height, width, -1))


def _split_heads(features: Features) -> Array:
    batch, height, width, _ = features.shape
    return features.reshape(batch, height * width, -1, HEAD_WIDTH)


class CompactNet(nnx.Module):
    """A small network from luminance in any unit to reflectance, for images of any size.

    It works on 4×4 patches, and predicts each pixel's log reflectance as an offset plus a gain on
    its log luminance. A gain of 1 preserves a texture; a gain of 0 removes a shadow edge or noise.

    Args:
        width: Channels at the finest level. The two coarser levels have 2 and 4 times as many.
        depth: The number of attention blocks at the coarsest level.
        dtype: The computation's dtype. Parameters are always float32.
        rngs: Seeds the initial weights.

    Example:
        >>> network = CompactNet(width=8, depth=1, rngs=nnx.Rngs(0))
        >>> network(jnp.ones((2, 32, 48))).shape
        (2, 32, 48)
    """

    def __init__(
        self, *, width: int = 32, depth: int = 2, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs
    ) -> None:
        options: dict[str, Any] = {"dtype": dtype, "rngs": rngs}
        widths = (width, 2 * width, 4 * width)
        levels = list(itertools.pairwise(widths))
        input_channels = PATCH_SIZE**2 * (1 + 2 * len(GRADIENT_GAINS))
        self.dtype = dtype
        # Attribute names are the tensor names in weights files, and must not change.
        self.stem = nnx.Linear(input_channels, width, **options)
        self.encoder = nnx.List([_ResidualBlock(fine, **options) for fine, _ in levels])
        self.down = nnx.List([nnx.Linear(4 * fine, coarse, **options) for fine, coarse in levels])
        self.position = nnx.Linear(2, widths[-1], **options)
        self.middle = nnx.List([_AttentionBlock(widths[-1], **options) for _ in range(depth)])
        self.up = nnx.List([nnx.Linear(coarse, 4 * fine, **options) for fine, coarse in levels])
        self.decoder = nnx.List([_ResidualBlock(fine, **options) for fine, _ in levels])
        self.from_decoder = nnx.Linear(width, 3 * width, **options)
        self.from_pixels = nnx.Linear(input_channels, 3 * width, **options)
        self.output = nnx.Linear(
            3 * width, 2 * PATCH_SIZE**2 + 1, kernel_init=nnx.initializers.zeros, rngs=rngs
        )

    def __call__(self, luminance: Images) -> Images:
        """Estimates reflectance.

        Args:
            luminance: Linear luminance `[batch, height, width]`, in any unit.

        Returns:
            Reflectance of the same shape. It is positive, and not clipped to 1.
        """
        _, log_reflectance, _ = self._estimate_log_reflectance(luminance)
        return 0.5 * jnp.exp(log_reflectance)

    def _estimate_log_reflectance(self, luminance: Images) -> tuple[Images, Images, Features]:
        """Returns log(luminance / its mean), log(reflectance / 0.5) and each patch's features."""
        _, height, width = luminance.shape
        relative_luminance = normalize_luminance(luminance)
        log_luminance = jnp.log(relative_luminance + 1e-3).astype(jnp.float32)
        padding = ((0, 0), (0, -height % STRIDE), (0, -width % STRIDE))
        padded = jnp.pad(log_luminance, padding, mode="edge")[..., None]

        vertical = space_to_depth(jnp.diff(padded, axis=1, append=padded[:, -1:]), PATCH_SIZE)
        horizontal = space_to_depth(jnp.diff(padded, axis=2, append=padded[:, :, -1:]), PATCH_SIZE)
        patches = space_to_depth(padded, PATCH_SIZE)
        gradients = [
            2 * nnx.soft_sign(gain * difference)
            for gain in GRADIENT_GAINS
            for difference in (vertical, horizontal)
        ]
        inputs = jnp.concatenate([patches, *gradients], axis=-1).astype(self.dtype)

        features = self._apply_unet(inputs)
        hidden = nnx.silu(self.from_decoder(features) + self.from_pixels(inputs))
        coefficients = 0.25 * self.output(hidden.astype(jnp.float32))
        split_indices = [PATCH_SIZE**2, 2 * PATCH_SIZE**2]
        offset, detail_gain, mean_gain = jnp.split(coefficients, split_indices, axis=-1)
        patch_mean = patches.mean(-1, keepdims=True)
        estimate = offset + (0.5 + 2 * detail_gain) * (patches - patch_mean)
        estimate += (0.5 + mean_gain) * patch_mean
        log_reflectance = depth_to_space(estimate, PATCH_SIZE)[:, :height, :width, 0]
        return log_luminance, log_reflectance, features

    def _apply_unet(self, inputs: Features) -> Features:
        features = self.stem(inputs)
        skips = []
        for block, downsample in zip(self.encoder, self.down, strict=True):
            skips.append(rms_norm(block(features)))
            features = downsample(space_to_depth(skips[-1], 2))
        axes = [jnp.linspace(-1, 1, side) for side in features.shape[1:3]]
        positions = jnp.stack(jnp.meshgrid(*axes, indexing="ij"), axis=-1)
        features = features + self.position(positions)
        for attention in self.middle:
            features = attention(features)
        for upsample, block in reversed(list(zip(self.up, self.decoder, strict=True))):
            upsampled = depth_to_space(upsample(rms_norm(features)), 2)
            features = block(skips.pop() + upsampled)
        return rms_norm(features)
