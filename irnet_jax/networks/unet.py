"""An exposure-invariant residual U-Net with a transformer bottleneck, sized for accelerators."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from irnet_jax.networks.convolutions import convolve
from irnet_jax.networks.layers import (
    Features,
    Images,
    depth_to_space,
    normalize_luminance,
    rms_norm,
    space_to_depth,
)

STRIDE = 16
HEAD_WIDTH = 64
WIDTH_MULTIPLIERS = (1, 2, 4, 6)
"""Channels per level, over `width`. The last level is the transformer's."""
BLOCKS_PER_LEVEL = (1, 2, 2)
NUM_PIXEL_FEATURES = 8

Heads = Float[Array, "batch pixels heads head_width"]
_create_linear = functools.partial(nnx.Linear, use_bias=False)
_create_conv = functools.partial(
    nnx.Conv, kernel_size=(3, 3), use_bias=False, conv_general_dilated=convolve
)


class _ResidualBlock(nnx.Module):
    def __init__(self, channels: int, **options: Any) -> None:
        self.conv1 = _create_conv(channels, channels, **options)
        self.conv2 = _create_conv(channels, channels, kernel_init=nnx.initializers.zeros, **options)

    def __call__(self, features: Features) -> Features:
        hidden = nnx.silu(self.conv1(rms_norm(features)))
        return features + self.conv2(hidden)


class _TransformerBlock(nnx.Module):
    def __init__(self, channels: int, **options: Any) -> None:
        inner_channels = HEAD_WIDTH * max(1, channels // HEAD_WIDTH)
        zeros = nnx.initializers.zeros
        self.qkv = _create_linear(channels, 3 * inner_channels, **options)
        self.projection = _create_linear(inner_channels, channels, kernel_init=zeros, **options)
        self.mlp_in = _create_linear(channels, 2 * channels, **options)
        self.mlp_out = _create_linear(2 * channels, channels, kernel_init=zeros, **options)

    def __call__(self, features: Features) -> Features:
        batch, height, width, _ = features.shape
        qkv = self.qkv(rms_norm(features)).reshape(batch, height * width, 3, -1, HEAD_WIDTH)
        query, key, value = jnp.unstack(qkv, axis=2)
        query = _apply_rotary_embedding(1.25 * rms_norm(query), height, width)
        key = _apply_rotary_embedding(1.25 * rms_norm(key), height, width)
        attended = jax.nn.dot_product_attention(query, key, value)
        features = features + self.projection(attended.reshape(batch, height, width, -1))
        hidden = nnx.gelu(self.mlp_in(rms_norm(features)))
        return features + self.mlp_out(hidden)


class UNet(nnx.Module):
    """A network from luminance in any unit to reflectance, with 14 million parameters by default.

    It predicts each pixel's log reflectance as an offset plus a gain on its log luminance.
    Attention is quadratic in the pixel count, so `irnet_jax.load` rescales large images.

    Args:
        width: Channels at half resolution. The coarser levels have 2, 4 and 6 times as many.
        depth: The number of transformer blocks, at 1/16 resolution.
        dtype: The computation's dtype. Parameters are always float32.
        rngs: Seeds the initial weights.

    Example:
        >>> network = UNet(width=8, depth=1, rngs=nnx.Rngs(0))
        >>> network(jnp.ones((2, 32, 48))).shape
        (2, 32, 48)
    """

    def __init__(
        self, *, width: int = 64, depth: int = 6, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs
    ) -> None:
        options: dict[str, Any] = {"dtype": dtype, "rngs": rngs}
        widths = [multiplier * width for multiplier in WIDTH_MULTIPLIERS]
        levels = list(itertools.pairwise(widths))
        input_channels = 4 * NUM_PIXEL_FEATURES

        def create_stages() -> nnx.List[nnx.List[_ResidualBlock]]:
            return nnx.List(
                nnx.List(_ResidualBlock(widths[level], **options) for _ in range(num_blocks))
                for level, num_blocks in enumerate(BLOCKS_PER_LEVEL)
            )

        self.dtype = dtype
        # Attribute names are the tensor names in weights files, and must not change.
        self.stem = _create_conv(input_channels, width, **options)
        self.encoder = create_stages()
        self.decoder = create_stages()
        self.downsample = nnx.List(
            _create_linear(4 * fine, coarse, **options) for fine, coarse in levels
        )
        self.upsample = nnx.List(
            _create_linear(coarse, 4 * fine, **options) for fine, coarse in levels
        )
        self.bottleneck = nnx.List(_TransformerBlock(widths[-1], **options) for _ in range(depth))
        self.head_conv = _create_conv(width + input_channels, 2 * width, **options)
        self.head_out = _create_linear(2 * width, 8, kernel_init=nnx.initializers.zeros, **options)

    def __call__(self, luminance: Images) -> Images:
        """Estimates reflectance.

        Args:
            luminance: Linear luminance `[batch, height, width]`, in any unit.

        Returns:
            Reflectance of the same shape. It is positive, and not clipped to 1.
        """
        _, height, width = luminance.shape
        padding = ((0, 0), (0, -height % STRIDE), (0, -width % STRIDE))
        log_luminance = jnp.pad(_compute_log_luminance(luminance), padding, mode="symmetric")
        inputs = space_to_depth(_compute_pixel_features(log_luminance).astype(self.dtype), 2)

        features = self._apply_unet(inputs)
        hidden = nnx.silu(self.head_conv(jnp.concatenate([features, inputs], axis=-1)))
        coefficients = depth_to_space(self.head_out(hidden), 2).astype(jnp.float32)
        offset, gain = jnp.unstack(coefficients, axis=-1)
        log_reflectance = 0.25 * offset + (0.5 + 0.25 * gain) * log_luminance
        return 0.45 * jnp.exp(jnp.clip(log_reflectance, -8, 3))[:, :height, :width]

    def _apply_unet(self, inputs: Features) -> Features:
        features = self.stem(inputs)
        skips = []
        for blocks, downsample in zip(self.encoder, self.downsample, strict=True):
            for block in blocks:
                features = block(features)
            skips.append(features)
            features = downsample(space_to_depth(features, 2))
        for transformer_block in self.bottleneck:
            features = transformer_block(features)
        for blocks, upsample in reversed(list(zip(self.decoder, self.upsample, strict=True))):
            features = skips.pop() + depth_to_space(upsample(features), 2)
            for block in blocks:
                features = block(features)
        return rms_norm(features)


def _compute_log_luminance(luminance: Images) -> Images:
    """Returns the log of luminance over a Gini mean, which lamps and black pixels barely change."""
    luminance = jnp.maximum(normalize_luminance(luminance), 1e-12)
    fourth_root = luminance**0.25
    ratio = jnp.square(fourth_root).sum((1, 2)) / fourth_root.sum((1, 2))
    return jnp.log(luminance / ratio[:, None, None] ** 4 + 2e-3).astype(jnp.float32)


def _compute_pixel_features(log_luminance: Images) -> Features:
    """Returns log luminance and its compressed differences, which survive bfloat16 rounding."""
    padded = jnp.pad(log_luminance, ((0, 0), (1, 1), (1, 1)), mode="edge")
    right, left = padded[:, 1:-1, 2:], padded[:, 1:-1, :-2]
    below, above = padded[:, 2:, 1:-1], padded[:, :-2, 1:-1]
    differences = [neighbor - log_luminance for neighbor in (right, left, below, above)]
    laplacian = sum(differences)
    features = [log_luminance]
    features += [0.5 * jnp.arcsinh(30 * difference) for difference in differences]
    features += [nnx.soft_sign(60 * laplacian), jnp.tanh(log_luminance)]
    features += [jnp.ones_like(log_luminance)]
    return jnp.stack(features, axis=-1)


def _apply_rotary_embedding(heads: Heads, height: int, width: int) -> Heads:
    """Rotates pairs of channels by angles proportional to each pixel's row or column."""
    frequencies = 100.0 ** -jnp.linspace(0, 1, HEAD_WIDTH // 4)
    positions = jnp.indices((height, width)).reshape(2, -1).T
    angles = (positions[:, :, None] * frequencies).reshape(-1, 1, HEAD_WIDTH // 2)
    cosine = jnp.cos(angles).astype(heads.dtype)
    sine = jnp.sin(angles).astype(heads.dtype)
    real, imaginary = jnp.split(heads, 2, axis=-1)
    rotated = [real * cosine - imaginary * sine, real * sine + imaginary * cosine]
    return jnp.concatenate(rotated, axis=-1)
