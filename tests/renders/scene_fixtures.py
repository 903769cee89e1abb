"""Scenes for the renderer's tests. All are padded to one shape, so the tracer compiles once."""

import dataclasses

import jax
import numpy as np

import renders
from renders import Pattern, Shape, parts

SIZE = 48
NUM_SURFACES = 43
NUM_LIGHTS = 3

OVERHEAD_CAMERA = parts.camera((0, 0, 10), field_of_view_deg=2 * np.degrees(np.arctan(0.4)))
FLOOR = parts.surface(Shape.PLANE, 0.4, size=2000)
# The floor coordinates of the overhead camera's pixel centres.
_ROWS, _COLUMNS = (np.indices((SIZE, SIZE)) + 0.5 - SIZE / 2) * 8 / SIZE
FLOOR_X, FLOOR_Y = _COLUMNS, -_ROWS


def pad_rows(batch, padding, num_rows):
    def pad_field(field, value):
        return np.concatenate([field, np.repeat(value[None], num_rows - len(field), axis=0)])

    return jax.tree.map(pad_field, *jax.device_get((batch, padding)))


def pad_scene(scene):
    surfaces = pad_rows(scene.surfaces, parts.surface(Shape.NONE, 0.5), NUM_SURFACES)
    lights = pad_rows(scene.lights, parts.sun(0.0), NUM_LIGHTS)
    return dataclasses.replace(scene, surfaces=surfaces, lights=lights)


def render_padded(scene, engine="jax", **options):
    return renders.render(pad_scene(scene), engine=engine, size=SIZE, **options)


def build_overhead_scene(objects=(), lights=(), *, ambient=0.0, **options):
    return parts.assemble([FLOOR, *objects], lights, OVERHEAD_CAMERA, ambient=ambient, **options)


def build_scene_with_every_shape_and_pattern():
    objects = [
        parts.surface(
            shape,
            parts.material(0.2, 0.8, pattern=pattern, frequency=(0.7, 0.5, 0.6), offset=-3.3),
            position=(2.4 * (index % 3 - 1), 3 * (index // 3) - 1.5, 1.2),
            size=(2.2, 1.8, 2),
            angles_deg=(20 * index + 10, 25, 40),
        )
        for index, (shape, pattern) in enumerate(
            zip(list(Shape)[1:], list(Pattern)[1:], strict=True)
        )
    ]
    return build_overhead_scene(objects, [parts.sun(3)], ambient=0.5)
