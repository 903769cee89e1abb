"""The geometry and cameras of the `deferred` family, derived from `furnished` and `varied`."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from renders import parts
from renders.families import SceneKey, draw
from renders.families.compounds import NUM_COMPONENTS
from renders.families.furnished import MAX_COMPOUNDS, NUM_ROOM_SURFACES
from renders.families.room import NUM_PLANES, select_rows
from renders.random import CounterRng
from renders.scene import Camera, Scene, Shape

NUM_SURFACES = NUM_ROOM_SURFACES + MAX_COMPOUNDS * NUM_COMPONENTS
VARIED_PERIOD = 4
"""Scenes whose index is a multiple of this are `varied`, and the others are `furnished`."""
CLOSE_UP_PROBABILITY = 0.25

VIEW_STREAM, SHADING_STREAM = range(2)
"""Arguments of `CounterRng.fold_in`, for values that are independent of the scene's own."""


@jax.jit
def sample_view(key: SceneKey) -> tuple[Scene, Int[Array, "surfaces"]]:
    """Returns a scene with `NUM_SURFACES` rows, and each row's object id.

    Object ids start at 1. The components of a compound object share one.
    """
    furnished = draw("furnished", *key)
    varied = _pad_surfaces(draw("varied", *key), furnished)
    is_furnished = key.scene_index % VARIED_PERIOD > 0
    scene = jax.tree.map(lambda a, b: jnp.where(is_furnished, a, b), furnished, varied)

    first_compound_row = NUM_ROOM_SURFACES + NUM_COMPONENTS // 2
    subject_row = jnp.where(is_furnished, first_compound_row, NUM_PLANES)
    camera = _sample_close_up(key.create_rng().fold_in(VIEW_STREAM), scene, subject_row)

    rows = jnp.arange(NUM_SURFACES)
    compound_indices = NUM_ROOM_SURFACES + (rows - NUM_ROOM_SURFACES) // NUM_COMPONENTS
    is_component = is_furnished & (rows >= NUM_ROOM_SURFACES)
    object_ids = 1 + jnp.where(is_component, compound_indices, rows)
    return dataclasses.replace(scene, camera=camera), object_ids


def _pad_surfaces(scene: Scene, template: Scene) -> Scene:
    """Appends `Shape.NONE` rows until `scene` has as many surfaces as `template`."""
    padding = select_rows(template.surfaces, slice(len(scene.surfaces.shape), None))
    padding = padding._replace(shape=jnp.full_like(padding.shape, Shape.NONE))
    surfaces = [scene.surfaces, padding]
    return parts.assemble(surfaces, [scene.lights], scene.camera, ambient=scene.ambient)


def _sample_close_up(rng: CounterRng, scene: Scene, subject_row: Array) -> Camera:
    """Returns the scene's camera, or with `CLOSE_UP_PROBABILITY` one zoomed in on a surface."""
    camera = scene.camera
    subject = select_rows(scene.surfaces, subject_row)
    is_close_up = rng.bernoulli(CLOSE_UP_PROBABILITY) & (subject.shape != Shape.NONE)
    distance = jnp.linalg.norm(subject.position - camera.position)
    half_width = rng.uniform(1, 3)
    close_up_deg = jnp.rad2deg(2 * jnp.arctan(half_width / distance))
    return camera._replace(
        target=jnp.where(is_close_up, subject.position, camera.target),
        field_of_view_deg=jnp.where(is_close_up, close_up_deg, camera.field_of_view_deg),
    )
