"""Scenes for constancy experiments: a reference patch under fixed light, and a test patch.

In each scene the reference patch is surface 0 and the test patch is surface 1. The builders take
`variation`, a vector in [-1, 1] that is 0 for the standard layout.
"""

import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from renders import parts
from renders.errors import check_choice
from renders.families.room import build_room_planes
from renders.scene import Camera, Scene, Shape, Surface
from renders.textures import Pattern

NUM_VARIATIONS = 32
SKY_LUMINANCE = 0.5
PATCH_OFFSET = 0.004
"""The distance of a patch from the surface that it lies on, in scene units."""
UPRIGHT_DEG = (90.0, 0.0, 0.0)

Variation = Iterator[Array]


def build_probe(
    name: str,
    reference: ArrayLike = 0.2,
    test: ArrayLike = 0.2,
    illuminance: ArrayLike = 1.0,
    *,
    rng: np.random.Generator | None = None,
) -> Scene:
    """Builds a scene with a reference patch in constant light, and a test patch in variable light.

    Args:
        name: "cubes" (the layout of `probe`), "wall-shadow", "checker-shadow" or "two-rooms".
        reference: The reflectance in [0, 1] of the reference patch, whose id is 1.
        test: The reflectance in [0, 1] of the test patch, whose id is 2.
        illuminance: The variable light at the test patch, in lux at normal incidence.
        rng: Randomises the viewpoint, the light's size and the other surfaces. By default, the
            layout is the standard one.

    Returns:
        The scene. The three numbers may be traced.

    Raises:
        RenderError: If `name` is unknown.

    Example:
        >>> images = renders.render(renders.build_probe("checker-shadow", 0.4, 0.2), size=64)
        >>> test_luminance = images.luminance[images.ids == 2].mean()
    """
    check_choice("name", name, PROBES)
    variation = np.zeros(NUM_VARIATIONS) if rng is None else rng.uniform(-1, 1, NUM_VARIATIONS)
    numbers = (jnp.asarray(value, jnp.float32) for value in (reference, test, illuminance))
    return _build_scene(name, *numbers, variation.astype(np.float32))


@functools.partial(jax.jit, static_argnums=0)
def _build_scene(name: str, reference: Array, test: Array, lux: Array, variation: Array) -> Scene:
    return PROBES[name](reference, test, lux, iter(variation))


def _build_cubes(reference: Array, test: Array, lux: Array, variation: Variation) -> Scene:
    side = 1.1 * (1 + 0.1 * next(variation))
    tops, cubes = [], []
    for reflectance, (x, y) in ((reference, (5.4, 3.6)), (test, (3.6, 5.4))):
        top_position = (x, y, side + PATCH_OFFSET)
        tops.append(parts.surface(Shape.PLANE, reflectance, position=top_position, size=0.9 * side))
        cubes.append(parts.surface(Shape.CUBE, reflectance, position=(x, y, side / 2), size=side))
    planes = build_room_planes([_vary_reflectance(r, variation) for r in (0.25, 0.45, 0.55)])
    sphere = parts.surface(
        Shape.SPHERE, _vary_reflectance(0.65, variation), position=(6.3, 4.5, 4.2), size=2.6
    )
    sun = parts.sun(lux, azimuth_deg=45, elevation_deg=70, diameter_deg=3.5 + next(variation))
    camera = _vary_camera(14, 45, 25, (0, 0, 0), variation)
    return parts.assemble([*tops, *cubes, *planes, sphere], [sun], camera, ambient=SKY_LUMINANCE)


def _build_wall_shadow(reference: Array, test: Array, lux: Array, variation: Variation) -> Scene:
    """A canopy shades the left half of a wall that carries several papers."""
    side = 1.2 * (1 + 0.2 * next(variation))
    surfaces = [
        _build_paper(reference, 2, 2.6, side),
        _build_paper(test, -2, 2.6, side),
        *(
            _build_paper(_vary_reflectance(reflectance, variation), x, z, size)
            for reflectance, x, z, size in (
                (0.7, 0, 1.2, (3.0, 0.7, 1)),
                (0.15, 0, 3.9, (2.4, 0.6, 1)),
                (0.6, 3.6, 3.2, 0.9),
                (0.6, -3.6, 3.2, 0.9),
            )
        ),
        *_build_floor_and_wall(variation),
        parts.surface(
            Shape.CUBE, _vary_reflectance(0.5, variation), position=(2.4, 2, 5), size=(4.8, 4, 0.2)
        ),
        parts.surface(Shape.CYLINDER, 0.6, position=(4.6, 3.8, 2.45), size=(0.2, 0.2, 4.9)),
    ]
    sun = parts.sun(lux, azimuth_deg=90, elevation_deg=45, diameter_deg=3.5 + 2 * next(variation))
    camera = _vary_camera(13, 90, 8, (0, 0, 2.4), variation, azimuth_range_deg=5)
    return parts.assemble(surfaces, [sun], camera, ambient=SKY_LUMINANCE)


def _build_checker_shadow(reference: Array, test: Array, lux: Array, variation: Variation) -> Scene:
    """After Adelson's display: a cylinder's shadow crosses a checkerboard."""
    checks = parts.material(
        _vary_reflectance(0.2, variation),
        _vary_reflectance(0.6, variation),
        pattern=Pattern.CHECKER,
        offset=0.5,
    )
    board_height = 0.3
    patch_height = board_height + PATCH_OFFSET
    surfaces = [
        parts.surface(Shape.PLANE, reference, position=(0, 0, patch_height)),
        parts.surface(Shape.PLANE, test, position=(0, 2, patch_height)),
        parts.surface(Shape.CUBE, checks, size=(6.98, 6.98, 2 * board_height)),
        parts.surface(Shape.PLANE, _vary_reflectance(0.4, variation), size=200),
        parts.surface(
            Shape.CYLINDER,
            _vary_reflectance(0.45, variation),
            position=(-2.2, 0, 1.7),
            size=(2, 2, 2.8),
        ),
    ]
    sun = parts.sun(lux, azimuth_deg=180, elevation_deg=42, diameter_deg=6 + 3 * next(variation))
    camera = _vary_camera(10.5, 25, 40, (0, 0, 0.5), variation)
    return parts.assemble(surfaces, [sun], camera, ambient=SKY_LUMINANCE)


def _build_two_rooms(reference: Array, test: Array, lux: Array, variation: Variation) -> Scene:
    """Two equally furnished rooms that are open at the front, each with its own lamp."""
    side = 1.2 * (1 + 0.2 * next(variation))
    surfaces = [
        _build_paper(reference, 2.3, 2.4, side),
        _build_paper(test, -2.3, 2.4, side),
        *_build_floor_and_wall(variation),
    ]
    wall_reflectance = _vary_reflectance(0.55, variation)
    surfaces += [
        parts.surface(Shape.CUBE, wall_reflectance, position=(x, 2, 2.3), size=(0.2, 4, 4.6))
        for x in (-4.5, 0, 4.5)
    ]
    surfaces.append(
        parts.surface(Shape.CUBE, wall_reflectance, position=(0, 2, 4.7), size=(9.2, 4, 0.2))
    )
    for shape, reflectance, x in ((Shape.SPHERE, 0.7, 1.2), (Shape.CUBE, 0.25, 3.3)):
        material = _vary_reflectance(reflectance, variation)
        y = 1.8 + 0.6 * next(variation)
        surfaces += [
            parts.surface(shape, material, position=(sign * x, y, 0.5)) for sign in (1, -1)
        ]
    radius = 0.25 + 0.1 * next(variation)
    squared_distance = 3**2 + 1.2**2
    lamps = [
        parts.lamp(lamp_lux * squared_distance, position=(x, 3, 3.6), radius=radius)
        for lamp_lux, x in ((0.3, 2.3), (0.3 + lux, -2.3))
    ]
    camera = _vary_camera(14, 90, 8, (0, 0, 2.2), variation, azimuth_range_deg=5)
    return parts.assemble(surfaces, lamps, camera, ambient=SKY_LUMINANCE)


def _build_paper(reflectance: ArrayLike, x: float, z: float, size: parts.Vector) -> Surface:
    """Returns a rectangle on the wall y = 0."""
    position = (x, PATCH_OFFSET, z)
    return parts.surface(
        Shape.PLANE, reflectance, position=position, size=size, angles_deg=UPRIGHT_DEG
    )


def _build_floor_and_wall(variation: Variation) -> list[Surface]:
    wall_reflectance = _vary_reflectance(0.45, variation)
    return [
        parts.surface(Shape.PLANE, _vary_reflectance(0.3, variation), size=60),
        parts.surface(Shape.PLANE, wall_reflectance, size=60, angles_deg=UPRIGHT_DEG),
    ]


def _vary_reflectance(reflectance: float, variation: Variation) -> Array:
    """Multiplies the odds of `reflectance` by a factor between 1/2 and 2."""
    odds = reflectance / (1 - reflectance) * 2 ** next(variation)
    return odds / (1 + odds)


def _vary_camera(
    distance: float,
    azimuth_deg: float,
    elevation_deg: float,
    target: tuple[float, float, float],
    variation: Variation,
    azimuth_range_deg: float = 12,
) -> Camera:
    direction = parts.direction(
        azimuth_deg + azimuth_range_deg * next(variation), elevation_deg + 4 * next(variation)
    )
    offset = distance * (1 + 0.06 * next(variation)) * direction
    return parts.camera(jnp.array(target) + offset, target=target)


PROBES: dict[str, Callable[[Array, Array, Array, Variation], Scene]] = {
    "cubes": _build_cubes,
    "wall-shadow": _build_wall_shadow,
    "checker-shadow": _build_checker_shadow,
    "two-rooms": _build_two_rooms,
}
