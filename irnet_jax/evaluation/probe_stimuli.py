"""Images of the probe scene for any cube reflectances and any sun, composed from few renders.

Without interreflections, luminance is reflectance times shading, and shading is linear in the
sun's illuminance.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

import renders
from irnet_jax.errors import check_choice, check_integer
from renders.probe_scene import FLOOR_ID, REFERENCE_ID, SPHERE_ID, TEST_ID, ProbeMasks

CONDITIONS = ("normal", "no-shadow", "wrong-shadow", "fixed-background")
MIN_SIZE = 32
MAX_SIZE = 2048

Image = Float[np.ndarray, "height width"]


class ProbeComponents(NamedTuple):
    """The probe scene as intrinsic images.

    Attributes:
        sky: The luminance of a white surface under the sky alone, in cd/m².
        sun: The same under the sun alone, at 1 lux.
        reflectance: The reflectance of every surface.
        ids: The surface at each pixel.
        masks: The cubes' top faces.
    """

    sky: Image
    sun: Image
    reflectance: Image
    ids: Int[np.ndarray, "height width"]
    masks: ProbeMasks

    def compose_luminance(
        self, reference: ArrayLike, test: ArrayLike, sun_lux: ArrayLike
    ) -> Float[np.ndarray, "*batch height width"]:
        """Returns an image for each element of the cubes' reflectances and `sun_lux`, broadcast."""
        reference, test, sun_lux = (
            np.asarray(value, np.float32)[..., None, None] for value in (reference, test, sun_lux)
        )
        reflectance = np.where(self.ids == REFERENCE_ID, reference, self.reflectance)
        reflectance = np.where(self.ids == TEST_ID, test, reflectance)
        return reflectance * (self.sky + sun_lux * self.sun)


def render_probe_components(
    engine: str = "jax", size: int = 256, condition: str = "normal"
) -> ProbeComponents:
    """Renders the probe scene, or returns a cached result. `condition` changes only the floor.

    "no-shadow" lights the floor as if the sphere were absent, "wrong-shadow" as if the sphere
    were above the test cube, and "fixed-background" by the sky alone.
    """
    check_choice("condition", condition, CONDITIONS)
    check_integer("size", size, minimum=MIN_SIZE, maximum=MAX_SIZE)
    normal = _decompose_scene(engine, size, has_sphere=True)
    if condition == "normal":
        return normal
    is_floor = normal.ids == FLOOR_ID
    if condition == "fixed-background":
        return normal._replace(sun=np.where(is_floor, 0, normal.sun))
    floor_sun = _decompose_scene(engine, size, has_sphere=False).sun
    if condition == "wrong-shadow":
        # Without the sphere, the scene is symmetric from left to right. The floor that the sphere
        # occludes is fully lit, so the render without the sphere gives its mirror image.
        floor_sun = np.where(is_floor[:, ::-1], normal.sun[:, ::-1], floor_sun)
    return normal._replace(sun=np.where(is_floor, floor_sun, normal.sun))


@functools.lru_cache(maxsize=8)
def _decompose_scene(engine: str, size: int, *, has_sphere: bool) -> ProbeComponents:
    scene = renders.probe(0.5, 0.5, 1.0)
    if not has_sphere:
        shapes = scene.surfaces.shape.at[SPHERE_ID - 1].set(renders.Shape.NONE)
        scene = dataclasses.replace(scene, surfaces=scene.surfaces._replace(shape=shapes))
    images = renders.render(renders.parts.pad_surfaces(scene), engine=engine, size=size)
    luminance, ambient, reflectance, ids = images
    sky = ambient / reflectance
    sun = (luminance - ambient) / reflectance
    return ProbeComponents(sky, sun, reflectance, ids, renders.probe_masks(size))
