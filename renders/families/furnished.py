"""The `furnished` family: `varied` rooms with compound objects and lower-contrast textures."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from renders import parts
from renders.families import varied
from renders.families.compounds import NUM_COMPONENTS, sample_compound
from renders.families.room import NUM_PLANES, select_rows
from renders.random import CounterRng
from renders.scene import Camera, Light, Material, Scene, Surface

NUM_ROOM_SURFACES = 8
"""The rows retained from a `varied` scene: its planes and first five objects."""
MAX_COMPOUNDS = 7


def sample_scene(rng: CounterRng) -> Scene:
    """Samples a room whose surfaces are followed by `NUM_COMPONENTS` rows per compound object."""
    room = varied.sample_scene(rng)
    room_surfaces = select_rows(room.surfaces, slice(NUM_ROOM_SURFACES))
    plane_materials = varied.sample_materials(
        rng, NUM_PLANES, texture_probability=0.7, max_frequency=8.0
    )
    room_materials = jax.tree.map(
        lambda field, plane_field: field.at[:NUM_PLANES].set(plane_field),
        room_surfaces.material,
        plane_materials,
    )
    compounds = _sample_compounds(rng, room.camera)
    # A sun with a large diameter models a window, or the brighter side of the sky.
    sun = parts.sun(
        rng.log_uniform(0.5, 6) * rng.bernoulli(0.6),
        azimuth_deg=rng.uniform(-45, 135),
        elevation_deg=rng.uniform(10, 80),
        diameter_deg=rng.log_uniform(1, 70),
    )
    lamps = [_sample_lamp(rng, room.camera.target, probability) for probability in (0.85, 0.5)]
    room_surfaces = room_surfaces._replace(material=_reduce_contrast(rng, room_materials))
    ambient = rng.log_uniform(0.06, 0.8)
    return parts.assemble([room_surfaces, compounds], [sun, *lamps], room.camera, ambient=ambient)


def _sample_compounds(rng: CounterRng, camera: Camera) -> Surface:
    count = MAX_COMPOUNDS
    sizes = rng.log_uniform(1.3, 4.0, count)
    positions = _sample_positions(rng, camera)
    rng_keys = rng.uniform(0, 2**24, (count, 2))
    texture_probability = rng.uniform(0.3, 1)
    materials = varied.sample_materials(
        rng, count, texture_probability=texture_probability, max_frequency=10.0
    )
    materials = _reduce_contrast(rng, materials)

    def sample_from_key(key: Array, material: Material, size: Array, position: Array) -> Surface:
        return sample_compound(CounterRng(*key), material, size, position)

    compounds = jax.vmap(sample_from_key)(rng_keys, materials, sizes, positions)
    camera_distances = jnp.linalg.norm(compounds.position - camera.position, axis=2)
    has_clearance = camera_distances.min(axis=1) > sizes + 1
    is_present = has_clearance & (jnp.arange(count) < rng.uniform(2, count + 2))
    compounds = compounds._replace(shape=compounds.shape * is_present[:, None])
    num_rows = count * NUM_COMPONENTS
    return jax.tree.map(lambda field: field.reshape(num_rows, *field.shape[2:]), compounds)


def _sample_positions(rng: CounterRng, camera: Camera) -> Float[Array, "compounds 3"]:
    """Samples points near the camera's target, reflected to the interior of the room."""
    count = MAX_COMPOUNDS
    right, _, forward = camera.compute_axes()
    half_width = 11 * jnp.tan(jnp.deg2rad(camera.field_of_view_deg) / 2)
    positions = camera.target + half_width * rng.uniform(-1, 1, (count, 1)) * right
    positions = positions + rng.uniform(-4.5, 1, (count, 1)) * forward
    positions = positions + rng.uniform(-1, 1, (count, 3))
    return jnp.abs(positions) + 0.3


def _sample_lamp(rng: CounterRng, target: Array, probability: float) -> Light:
    """Samples a lamp that is on with `probability`, and then gives 0.5 to 5 lux near `target`."""
    distance = rng.log_uniform(4, 12)
    direction = parts.direction(rng.uniform(-40, 130), rng.uniform(10, 85))
    position = target + distance * direction
    intensity = rng.log_uniform(0.5, 5) * distance**2 * rng.bernoulli(probability)
    # The reflection keeps the lamp at least 1.5 units from the floor and the walls.
    position = jnp.abs(position - 1.5) + 1.5
    return parts.lamp(intensity, position=position, radius=rng.log_uniform(0.05, 1.5))


def _reduce_contrast(rng: CounterRng, materials: Material) -> Material:
    """Scales `high - low` of each material by a random factor in [0.1, 1]."""
    factor = jnp.minimum(rng.log_uniform(0.1, 2.5, len(materials.low)), 1)
    return materials._replace(high=materials.low + factor * (materials.high - materials.low))
