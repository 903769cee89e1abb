"""IRNet as published: the reflectance branch of InverseRenderNet (Yu and Smith, 2019)."""

import itertools
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool

from irnet_jax.networks.convolutions import convolve, convolve_up
from irnet_jax.networks.layers import Features, Images

BatchMask = Bool[Array, "batch"] | None
_he_normal = nnx.initializers.variance_scaling(2, "fan_in", "normal")


def _init_bilinear(key: Array, shape: Any, dtype: Any = jnp.float32) -> Array:
    """Returns bilinear interpolation in space, times a He-normal mixture of the channels."""
    taps = jnp.array([0.5, 1.0, 0.5], dtype)
    mixture = _he_normal(key, shape[2:], dtype)
    return jnp.outer(taps, taps)[:, :, None, None] * mixture


class _ConvBlock(nnx.Module):
    """A 3×3 convolution (with stride 2 if `transposed`), batch normalisation and ReLU."""

    def __init__(self, inputs: int, outputs: int, *, transposed: bool, **options: Any) -> None:
        self.conv = nnx.Conv(
            inputs,
            outputs,
            (3, 3),
            conv_general_dilated=convolve_up if transposed else convolve,
            use_bias=False,
            kernel_init=_init_bilinear if transposed else _he_normal,
            **options,
        )
        epsilon = 1e-3 if transposed else 1e-4
        self.norm = nnx.BatchNorm(outputs, momentum=0.9, epsilon=epsilon, **options)

    def __call__(
        self, features: Features, mask: BatchMask, crop_to: Features | None = None
    ) -> Features:
        features = self.conv(features)
        if crop_to is not None:
            features = features[:, : crop_to.shape[1], : crop_to.shape[2]]
        feature_mask = None if mask is None else mask[:, None, None, None]
        return nnx.relu(self.norm(features, mask=feature_mask))


class IRNet(nnx.Module):
    """An encoder-decoder of `6 * depth + 6` layers from absolute luminance to reflectance.

    The defaults give the 30 layers of Murray et al. (2022), with 16,509,409 parameters.

    Args:
        width: Channels at full resolution. Each pooling doubles them.
        depth: The number of poolings.
        dtype: The computation's dtype. Parameters are always float32.
        rngs: Seeds the initial weights.

    Example:
        >>> network = IRNet(width=4, depth=1, rngs=nnx.Rngs(0))
        >>> network(jnp.ones((2, 32, 48))).shape
        (2, 32, 48)
    """

    def __init__(
        self, *, width: int = 32, depth: int = 4, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs
    ) -> None:
        def create_blocks(*channels: int, transposed: bool = False) -> list[_ConvBlock]:
            return [
                _ConvBlock(inputs, outputs, transposed=transposed, dtype=dtype, rngs=rngs)
                for inputs, outputs in itertools.pairwise(channels)
            ]

        def create_decoder_stage(channels: int) -> list[_ConvBlock]:
            upsample = create_blocks(2 * channels, channels, transposed=True)
            return upsample + create_blocks(*[channels] * 4)

        widths = [width << level for level in range(depth)]
        # Attribute names are the tensor names in weights files, and must not change.
        self.stem = nnx.List(create_blocks(1, 2 * width, width, width))
        self.encoder = nnx.List([nnx.List(create_blocks(w, *[2 * w] * 3)) for w in widths])
        self.middle = nnx.List(create_blocks(*[width << depth] * 3))
        self.decoder = nnx.List([nnx.List(create_decoder_stage(w)) for w in reversed(widths)])
        self.output = nnx.Conv(width, 1, (3, 3), dtype=dtype, rngs=rngs)

    def __call__(self, luminance: Images, mask: BatchMask = None) -> Images:
        """Estimates reflectance.

        Args:
            luminance: Linear luminance `[batch, height, width]`, in the training images' unit.
            mask: False for the images that the batch statistics exclude.

        Returns:
            Reflectance of the same shape, not clipped.
        """
        features = _apply_blocks(self.stem, luminance[..., None], mask)
        skips = []
        for first, *blocks in self.encoder:
            skips.append(features)
            features = _max_pool(first(features, mask))
            features = _apply_blocks(blocks, features, mask)
        features = _apply_blocks(self.middle, features, mask)
        for upsample, skip_block, *blocks in self.decoder:
            skip = skips.pop()
            features = upsample(features, mask, crop_to=skip) + skip_block(skip, mask)
            features = _apply_blocks(blocks, features, mask)
        return self.output(features)[..., 0].astype(jnp.float32)


def _apply_blocks(blocks: Iterable[_ConvBlock], features: Features, mask: BatchMask) -> Features:
    for block in blocks:
        features = block(features, mask)
    return features


def _max_pool(features: Features) -> Features:
    """Pools 2×2 blocks, rounding odd sizes up. Zero padding is neutral after a ReLU."""
    padding = ((0, 0), (0, features.shape[1] % 2), (0, features.shape[2] % 2), (0, 0))
    features = jnp.pad(features, padding)
    batch, height, width, channels = features.shape
    return features.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
