"""Random lighting of a G-buffer: direct light, sky light, a camera flash and indirect light."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from renders.deferred.filters import Image, apply_low_pass, differentiate_within_surfaces
from renders.deferred.gbuffer import GBuffer
from renders.deferred.materials import sample_materials
from renders.deferred.noise import evaluate_fractal_noise
from renders.deferred.patterns import translate_randomly
from renders.families.room import NUM_PLANES
from renders.random import CounterRng
from renders.scene import Light
from renders.tracer.camera import compute_pixel_pitch, compute_view_directions
from renders.tracer.transport import compute_light_offset
from renders.tracer.vectors import Vec3


class ShadingPoints(NamedTuple):
    """A G-buffer's geometry in float32 world coordinates.

    Attributes:
        position: The visible point, in scene units.
        depth: Its distance from the camera.
        view_direction: The unit vector from the camera toward it.
        normal: The geometric unit normal.
        footprint: The width of the pixel on the surface, in scene units.
        sky_visibility: In [0, 1].
    """

    position: Vec3
    depth: Image
    view_direction: Vec3
    normal: Vec3
    footprint: Image
    sky_visibility: Image


def shade_surfaces(rng: CounterRng, gbuffer: GBuffer) -> tuple[Image, Image]:
    """Returns luminance, and reflectance with 0 for the background, at the G-buffer's size."""
    points = unpack_gbuffer(gbuffer)
    materials = sample_materials(rng, gbuffer, points.footprint)
    normal = perturb_normals(gbuffer, points, materials.height)
    # A studio has one key light, and little other light.
    is_studio = gbuffer.is_single_object & rng.bernoulli(0.6)
    fill_gain = jnp.where(is_studio, rng.log_uniform(0.03, 0.5), 1)
    num_lights = len(gbuffer.illuminance)
    intensities = rng.bernoulli(0.65, num_lights) * rng.log_uniform(0.08, 2, num_lights)
    is_key_light = is_studio & (jnp.arange(num_lights) == rng.choice(range(num_lights)))
    intensities = jnp.where(is_key_light, 1, fill_gain**2 * intensities)
    diffuse, specular = _sample_direct_light(
        rng, gbuffer, points, normal, materials.specular_exponent, intensities
    )
    fill = _sample_sky_light(rng, points, normal) + _sample_flash(rng, points, normal)
    shading = diffuse + fill_gain * fill

    # Some images show only the objects on black, like a masked photograph.
    is_object = gbuffer.object_ids > NUM_PLANES
    isolation_probability = jnp.where(gbuffer.is_single_object, 0.65, 0.1)
    is_isolated = rng.bernoulli(isolation_probability) & (is_object.mean() > 0.08)
    is_foreground = jnp.where(is_isolated, is_object, gbuffer.object_ids > 0)
    reflectance = jnp.where(is_foreground, materials.reflectance, 0)
    shading += _sample_indirect_light(rng, reflectance * shading, points.sky_visibility)

    luminance = materials.reflectance * shading + materials.specular_reflectance * specular
    background = jnp.where(is_isolated, 0, luminance.mean() * rng.log_uniform(0.3, 5))
    return jnp.where(is_foreground, luminance, background), reflectance


def unpack_gbuffer(gbuffer: GBuffer) -> ShadingPoints:
    """Reconstructs positions, view directions and pixel footprints from depth and the camera."""
    camera, size = gbuffer.camera, len(gbuffer.depth)
    depth = gbuffer.depth.astype(jnp.float32)
    normal = Vec3(*gbuffer.normal.astype(jnp.float32))
    rows, columns = jnp.indices((size, size), jnp.float32) + 0.5
    direction = compute_view_directions(camera, rows, columns, size)
    # Foreshortening stretches a pixel along one axis. The footprint is the geometric mean.
    view_cosine = jnp.maximum(-normal.dot(direction), 0.05)
    return ShadingPoints(
        position=Vec3(*camera.position).add_scaled(direction, depth),
        depth=depth,
        view_direction=direction,
        normal=normal,
        footprint=depth * compute_pixel_pitch(camera, size) * jax.lax.rsqrt(view_cosine),
        sky_visibility=gbuffer.sky_visibility.astype(jnp.float32),
    )


def perturb_normals(gbuffer: GBuffer, points: ShadingPoints, height: Image) -> Vec3:
    """Tilts the normals against the screen-space gradient of `height`."""

    def compute_slope(axis: int) -> Image:
        difference = differentiate_within_surfaces(height, gbuffer.surface_ids, axis=axis)
        return jnp.clip(difference / points.footprint, -2, 2)

    right, up, _ = (Vec3(*axis) for axis in gbuffer.camera.compute_axes())
    gradient = right.scale(compute_slope(1)).add_scaled(up, -compute_slope(0))
    tangential_gradient = _project_onto_plane(gradient, points.normal)
    return points.normal.subtract(tangential_gradient).normalize()


def _project_onto_plane(vector: Vec3, plane_normal: Vec3) -> Vec3:
    return vector.add_scaled(plane_normal, -vector.dot(plane_normal))


def _sample_direct_light(
    rng: CounterRng,
    gbuffer: GBuffer,
    points: ShadingPoints,
    normal: Vec3,
    exponent: Image,
    intensities: Array,
) -> tuple[Image, Image]:
    """Returns the diffuse and specular shading, summed over lights with random masks."""

    def shade_with_light(index: Array, light: Light, illuminance: Image) -> tuple[Image, Image]:
        mask = _sample_light_mask(rng.fold_in(index), light, gbuffer.camera.target, points.position)
        light_direction = compute_light_offset(light, points.position).normalize()
        # The traced illuminance includes the geometric cosine, which the bumped one replaces.
        geometric_cosine = jnp.maximum(points.normal.dot(light_direction), 0)
        bumped_cosine = jnp.maximum(normal.dot(light_direction), 0)
        cosine_ratio = jnp.minimum((bumped_cosine + 0.04) / (geometric_cosine + 0.04), 3)
        diffuse = intensities[index] * mask * illuminance.astype(jnp.float32) * cosine_ratio

        half_vector = light_direction.subtract(points.view_direction).normalize()
        half_cosine = jnp.maximum(normal.dot(half_vector), 1e-6)
        lobe = (exponent + 8) / 8 * half_cosine**exponent
        return diffuse, diffuse * lobe

    indices = jnp.arange(len(gbuffer.illuminance))
    diffuse, specular = jax.vmap(shade_with_light)(indices, gbuffer.lights, gbuffer.illuminance)
    return diffuse.sum(axis=0), specular.sum(axis=0)


def _sample_light_mask(rng: CounterRng, light: Light, target: Array, position: Vec3) -> Image:
    """Samples a transmittance in [0, 1]: a spotlight's disc, dappled shadows, or usually 1."""
    axis = compute_light_offset(light, Vec3(*target)).normalize()
    projected = _project_onto_plane(position.subtract(Vec3(*target)), axis)

    spot_offset = Vec3(*(coordinate + rng.uniform(-1.5, 1.5) for coordinate in projected))
    spot_distance = jnp.sqrt(spot_offset.dot(spot_offset))
    spot_radius = rng.uniform(1.5, 6)
    spot_logit = (spot_radius - spot_distance) / rng.log_uniform(0.05, 1)

    point = translate_randomly(rng, projected.scale(rng.log_uniform(0.15, 1.5)))
    noise = evaluate_fractal_noise(point, gain=0.4, cycles_per_pixel=0.0, num_octaves=2, salt=50)
    dappled_logit = (noise + rng.uniform(-0.1, 0.3)) * rng.log_uniform(5, 50)

    selector = rng.uniform()
    logit = jnp.where(selector < 0.15, spot_logit, dappled_logit)
    return jnp.where(selector < 0.24, jax.nn.sigmoid(logit), 1)


def _sample_sky_light(rng: CounterRng, points: ShadingPoints, normal: Vec3) -> Image:
    """Samples a sky that is brightest about a random axis."""
    axis = Vec3(rng.uniform(-1, 1), rng.uniform(-1, 1), rng.uniform(0, 1.5)).normalize()
    directional_gain = jnp.exp(rng.uniform(0, 0.9) * normal.dot(axis))
    bump_gain = 1 + rng.uniform(0, 0.6) * (normal.z - points.normal.z)
    shading = (0.02 + points.sky_visibility) * directional_gain * bump_gain
    return rng.log_uniform(0.02, 0.7) * jnp.maximum(shading, 0)


def _sample_flash(rng: CounterRng, points: ShadingPoints, normal: Vec3) -> Image:
    """Samples a light at the camera, which casts no visible shadows. It is usually off."""
    intensity = rng.bernoulli(0.15) * rng.log_uniform(0.1, 1.5)
    falloff = (points.depth.mean() / points.depth) ** 2
    cosine = jnp.maximum(-normal.dot(points.view_direction), 0)
    return jnp.minimum(intensity * falloff, 6) * cosine


def _sample_indirect_light(rng: CounterRng, radiosity: Image, sky_visibility: Image) -> Image:
    """Approximates one bounce by blurred screen-space radiosity, weighted by occlusion."""
    blurred = 0.4 * apply_low_pass(radiosity, 24) + 0.6 * apply_low_pass(radiosity, 5)
    strength = rng.bernoulli(0.8) * rng.uniform(0.3, 1.6)
    occlusion_weight = (1.05 - sky_visibility) * (0.35 + jnp.sqrt(sky_visibility))
    return strength * jnp.maximum(blurred, 0) * occlusion_weight
