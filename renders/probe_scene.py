"""The scene of the Thouless experiment: one cube in a sphere's shadow, and one in direct light."""

from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Bool

from renders import parts
from renders.families.room import build_room_planes
from renders.scene import Scene, Shape
from renders.tracer import trace

CUBE_SIZE = 1.1
CUBE_CENTERS = ((5.4, 3.6), (3.6, 5.4))
"""The x and y of the reference cube and the test cube."""

FLOOR_ID, REFERENCE_ID, TEST_ID, SPHERE_ID = 1, 4, 5, 6
"""Values of `Render.ids` for the probe scene."""


class ProbeMasks(NamedTuple):
    """The pixels of the probe cubes' top faces.

    Attributes:
        reference: True on the cube in shadow.
        test: True on the cube in direct light.

    Example:
        >>> reference_mask, test_mask = renders.probe_masks(64)
    """

    reference: Bool[np.ndarray, "height width"]
    test: Bool[np.ndarray, "height width"]


def probe(reference: ArrayLike = 0.2, test: ArrayLike = 0.2, illuminance: ArrayLike = 1.0) -> Scene:
    """Builds the probe scene of Murray et al. (2022), under a sky of 0.5 cd/m².

    Args:
        reference: The reflectance in [0, 1] of the cube whose top face is entirely in shadow.
        test: The reflectance in [0, 1] of the cube in direct light.
        illuminance: The sun's illuminance at normal incidence, in lux.

    Returns:
        The scene. The arguments may be traced.

    Example:
        >>> images = renders.render(renders.probe(0.2, 0.4, 1.5), size=64)
    """
    planes = build_room_planes([0.25, 0.45, 0.55])
    cubes = [
        parts.surface(Shape.CUBE, reflectance, position=(x, y, CUBE_SIZE / 2), size=CUBE_SIZE)
        for reflectance, (x, y) in zip((reference, test), CUBE_CENTERS, strict=True)
    ]
    sphere = parts.surface(Shape.SPHERE, 0.65, position=(6.3, 4.5, 4.2), size=2.5)
    sun = parts.sun(illuminance, azimuth_deg=45, elevation_deg=70, diameter_deg=3.5)
    camera = parts.camera(14 * parts.direction(45, 25))
    return parts.assemble([*planes, *cubes, sphere], [sun], camera, ambient=0.5)


def probe_masks(size: int = 256) -> ProbeMasks:
    """Finds the top faces of the probe scene's cubes, in either engine's images.

    Args:
        size: The image's side, in pixels.

    Returns:
        The two masks, which exclude a border of 5% of the cube's edge.

    Raises:
        RenderError: If `size` is outside [8, 2048].

    Example:
        >>> images = renders.render(renders.probe(), size=64)
        >>> test_luminance = images.luminance[renders.probe_masks(64).test].mean()
    """
    scene = probe()
    # These planes lie just above the top faces, and take the ids 1 and 2.
    markers = [
        parts.surface(Shape.PLANE, 1.0, position=(x, y, CUBE_SIZE + 1e-3), size=0.9 * CUBE_SIZE)
        for x, y in CUBE_CENTERS
    ]
    marked_scene = parts.assemble([*markers, scene.surfaces], [], scene.camera)
    # This shares its compilation with the probe's images, unlike `trace_geometry`.
    ids = np.asarray(trace(parts.pad_surfaces(marked_scene), size=size).ids)
    return ProbeMasks(reference=ids == 1, test=ids == 2)
