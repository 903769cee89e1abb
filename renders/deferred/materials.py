"""Random materials for a G-buffer: textured reflectance, bump maps and gloss."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from renders.deferred.filters import Image
from renders.deferred.gbuffer import GBuffer
from renders.deferred.noise import evaluate_fractal_noise
from renders.deferred.paint import sample_paint_layers
from renders.deferred.patterns import (
    MaterialRng,
    Texture,
    TextureSpace,
    sample_texture,
    scale_position,
)
from renders.families.room import NUM_PLANES
from renders.random import CounterRng
from renders.tracer.vectors import Vec3

MIN_REFLECTANCE = 0.015
MAX_REFLECTANCE = 0.95


class MaterialMaps(NamedTuple):
    """Per-pixel material properties.

    Attributes:
        reflectance: Diffuse, in [`MIN_REFLECTANCE`, `MAX_REFLECTANCE`].
        height: The bump map, in scene units.
        specular_reflectance: The weight of the Blinn-Phong lobe.
        specular_exponent: Its exponent.
    """

    reflectance: Image
    height: Image
    specular_reflectance: Image
    specular_exponent: Image


def sample_materials(rng: CounterRng, gbuffer: GBuffer, footprint: Image) -> MaterialMaps:
    """Samples a material per object. `footprint` is each pixel's width in scene units."""
    object_ids = gbuffer.object_ids.astype(jnp.int32)
    has_component_materials = MaterialRng(rng, object_ids).bernoulli(0.2)
    material_ids = jnp.where(has_component_materials, gbuffer.surface_ids, object_ids)
    material_rng = MaterialRng(rng, material_ids)
    # These are per image, so images range from uniform and matte to fully textured.
    is_single_object = gbuffer.is_single_object & (object_ids > NUM_PLANES)
    texture_probability = rng.uniform(0.15, 1.0) * jnp.where(is_single_object, 0.6, 1)
    paint_probability = jnp.where(is_single_object, 0.85, rng.uniform(0, 0.6))
    bump_probability = rng.uniform(0, 0.9) * jnp.where(object_ids > NUM_PLANES, 1, 0.35)
    gloss_probability = 0.6 * rng.bernoulli(0.35)

    space = TextureSpace(
        position=Vec3(*gbuffer.local_position),
        footprint=footprint,
        base_frequency=1 / jnp.clip(35 * footprint.mean(), 0.15, 1.5),
        is_anisotropic=material_rng.bernoulli(0.35),
    )
    texture = sample_texture(material_rng, space)
    layers = sample_paint_layers(material_rng, space, material_rng.bernoulli(paint_probability))
    reflectance = _sample_reflectance_map(material_rng, space, texture, texture_probability, layers)
    height = _sample_height_map(material_rng, space, texture)
    height *= material_rng.bernoulli(bump_probability)
    is_glossy = material_rng.bernoulli(gloss_probability)
    return MaterialMaps(
        reflectance=reflectance,
        # The barrier stops XLA from recomputing the height for each finite difference.
        height=jax.lax.optimization_barrier(height),
        specular_reflectance=is_glossy * material_rng.uniform(0.01, 0.06),
        specular_exponent=material_rng.log_uniform(6, 300),
    )


def _sample_reflectance_map(
    rng: MaterialRng,
    space: TextureSpace,
    texture: Texture,
    texture_probability: Array,
    paint_layers: list[Image],
) -> Image:
    """Layers the texture, paint and fine multiplicative noise over a base reflectance."""
    base = jnp.where(rng.bernoulli(0.15), rng.uniform(0.7, 0.92), _sample_reflectance(rng))
    second = _sample_contrasting_reflectance(rng, base, 0.35)
    contrast = jnp.minimum(rng.log_uniform(0.15, 6), 1) * rng.bernoulli(texture_probability)
    antialiasing_fade = jnp.clip(3 - 6 * texture.frequency * space.footprint, 0, 1)
    reflectance = base + (second - base) * contrast * antialiasing_fade * texture.weight

    for opacity in paint_layers:
        paint = _sample_contrasting_reflectance(rng, base, 0.55)
        reflectance += opacity * (paint - reflectance)
    reflectance *= jnp.exp(_sample_log_detail(rng, space))
    return jnp.clip(reflectance, MIN_REFLECTANCE, MAX_REFLECTANCE)


def _sample_reflectance(rng: MaterialRng) -> Image:
    return jnp.where(rng.bernoulli(0.8), rng.uniform(0.05, 0.92), rng.log_uniform(0.02, 0.3))


def _sample_contrasting_reflectance(
    rng: MaterialRng, base: Image, opposite_probability: float
) -> Image:
    """Independent reflectances are often similar, so some are taken from the opposite extreme."""
    opposite = jnp.where(base > 0.35, rng.log_uniform(0.03, 0.25), rng.uniform(0.55, 0.92))
    return jnp.where(rng.bernoulli(opposite_probability), opposite, _sample_reflectance(rng))


def _sample_log_detail(rng: MaterialRng, space: TextureSpace) -> Image:
    frequency = space.base_frequency * rng.log_uniform(1, 12)
    point = space.position.scale(frequency)
    noise = evaluate_fractal_noise(
        point, gain=0.9, cycles_per_pixel=frequency * space.footprint, num_octaves=2, salt=20
    )
    return rng.bernoulli(0.3) * rng.log_uniform(0.015, 0.25) * noise


def _sample_height_map(rng: MaterialRng, space: TextureSpace, texture: Texture) -> Image:
    """Samples smooth noise, creased noise, or grooves along the texture's cell boundaries."""
    frequency = space.base_frequency * rng.log_uniform(0.3, 3.5)
    point = scale_position(rng, space, frequency, 0.2, 1.3)
    noise = evaluate_fractal_noise(
        Vec3(*(coordinate + 7.3 for coordinate in point)),
        gain=rng.uniform(0.1, 0.45),
        cycles_per_pixel=frequency * space.footprint,
        num_octaves=3,
        salt=30,
    )
    creases = jnp.abs(noise) * jnp.sign(texture.threshold)
    antialiasing_fade = jnp.clip(2 - 8 * texture.frequency * space.footprint, 0, 1)
    grooves = texture.groove_height / texture.frequency * antialiasing_fade

    selector = rng.uniform()
    height = jnp.where(selector < 0.25, creases, noise) / frequency
    height = jnp.where(selector > 0.88, grooves, height)
    return height * rng.log_uniform(0.12, 0.9)
