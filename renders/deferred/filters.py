"""Linear filters on square images."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

Image = Float[Array, "size size"]


def blur_image(image: Image, weight: ArrayLike) -> Image:
    """Convolves both axes with `[weight, 1 - 2 * weight, weight]`. A negative weight sharpens."""
    padded = jnp.pad(image, 1, mode="edge")
    center_weight = 1 - 2 * weight
    padded = weight * (padded[:-2] + padded[2:]) + center_weight * padded[1:-1]
    return weight * (padded[:, :-2] + padded[:, 2:]) + center_weight * padded[:, 1:-1]


def apply_low_pass(image: Image, resolution: int) -> Image:
    """Downsamples `image` to `resolution` pixels a side, and interpolates it back."""
    downsampled = jax.image.resize(image, (resolution, resolution), "linear")
    return jax.image.resize(downsampled, image.shape, "cubic")


def differentiate_within_surfaces(
    image: Image, surface_ids: Int[Array, "size size"], *, axis: int
) -> Image:
    """Returns central differences per pixel along `axis`, one-sided at surface boundaries."""
    total = count = jnp.zeros_like(image)
    indices = jnp.indices(image.shape)[axis]
    for shift, border_index in ((1, 0), (-1, len(image) - 1)):
        is_same_surface = jnp.roll(surface_ids, shift, axis) == surface_ids
        has_neighbor = is_same_surface & (indices != border_index)
        difference = shift * (image - jnp.roll(image, shift, axis))
        total += jnp.where(has_neighbor, difference, 0)
        count += has_neighbor
    return total / jnp.maximum(count, 1)
