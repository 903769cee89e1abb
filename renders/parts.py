"""Constructors for the parts of a scene. All of them work under `jit`, `vmap` and `grad`.

A vector parameter accepts three components, or one scalar for all three.

Example:
    >>> floor = parts.surface(Shape.PLANE, 0.4, size=40)
    >>> scene = parts.assemble([floor], [parts.sun(3.0)], parts.camera((6, 2, 5)))
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from renders.errors import RenderError
from renders.scene import Camera, Light, Material, Mesh, Scene, Shape, Surface
from renders.textures import Pattern

SURFACE_COUNT_MULTIPLE = 16

Vector = ArrayLike | Sequence[ArrayLike]


def direction(azimuth_deg: ArrayLike, elevation_deg: ArrayLike) -> Float[Array, "3"]:
    """Converts spherical angles to a direction.

    Args:
        azimuth_deg: Degrees from the x axis toward the y axis.
        elevation_deg: Degrees above the xy plane.

    Returns:
        A unit vector.

    Example:
        >>> camera = parts.camera(14 * parts.direction(45, 25))
    """
    azimuth = jnp.deg2rad(_to_float32(azimuth_deg))
    elevation = jnp.deg2rad(_to_float32(elevation_deg))
    horizontal_length = jnp.cos(elevation)
    x = horizontal_length * jnp.cos(azimuth)
    y = horizontal_length * jnp.sin(azimuth)
    return jnp.stack([x, y, jnp.sin(elevation)])


def material(
    low: ArrayLike,
    high: ArrayLike = 0.9,
    *,
    pattern: ArrayLike = Pattern.SOLID,
    frequency: Vector = 1.0,
    offset: Vector = 0.31,
    jitter: ArrayLike = 1.0,
) -> Material:
    """Builds a solid or textured Lambertian material.

    Args:
        low: The reflectance in [0, 1] where the pattern is 0, and that of a solid material.
        high: The reflectance in [0, 1] where the pattern is 1.
        pattern: A `Pattern`.
        frequency: Pattern cells per scene unit.
        offset: The pattern's translation, in cells. The default keeps cell boundaries from
            coinciding with a plane or a cube's face.
        jitter: Moves Voronoi cells and dots from a regular grid (0) to random positions (1).

    Returns:
        The material.

    Raises:
        RenderError: If a vector has neither 1 nor 3 components.

    Example:
        >>> tiles = parts.material(0.2, 0.7, pattern=Pattern.CHECKER)
    """
    return Material(
        pattern=jnp.asarray(pattern, jnp.int32),
        low=_to_float32(low),
        high=_to_float32(high),
        frequency=_to_vector("frequency", frequency),
        offset=_to_vector("offset", offset),
        jitter=_to_float32(jitter),
    )


def surface(
    shape: ArrayLike,
    paint: Material | ArrayLike,
    *,
    position: Vector = 0.0,
    size: Vector = 1.0,
    angles_deg: Vector = 0.0,
) -> Surface:
    """Builds a primitive.

    Args:
        shape: A `Shape`.
        paint: A `Material`, or a solid reflectance in [0, 1].
        position: The centre, in scene units.
        size: The diameter or edge length along the object's own axes, in scene units.
        angles_deg: Rotations in degrees about the world's x, then y, then z axis.

    Returns:
        The surface.

    Raises:
        RenderError: If a vector has neither 1 nor 3 components.

    Example:
        >>> post = parts.surface(Shape.CYLINDER, 0.5, position=(0, 0, 1), size=(1, 1, 2))
    """
    return Surface(
        shape=jnp.asarray(shape, jnp.int32),
        position=_to_vector("position", position),
        rotation=build_rotation_matrix(angles_deg),
        scale=_to_vector("size", size) / 2,
        material=paint if isinstance(paint, Material) else material(paint),
    )


def sun(
    illuminance: ArrayLike,
    *,
    azimuth_deg: ArrayLike = 45.0,
    elevation_deg: ArrayLike = 70.0,
    diameter_deg: ArrayLike = 3.5,
) -> Light:
    """Builds a distant light.

    Args:
        illuminance: Lux at normal incidence.
        azimuth_deg: Degrees from the x axis toward the y axis.
        elevation_deg: Degrees above the xy plane.
        diameter_deg: The angular diameter, below 180 degrees. Larger values soften shadows.

    Returns:
        The light.

    Example:
        >>> light = parts.sun(3.0, elevation_deg=30)
    """
    diameter = jnp.deg2rad(_to_float32(diameter_deg))
    return Light(
        position=direction(azimuth_deg, elevation_deg),
        radius=jnp.sin(diameter / 2),
        intensity=_to_float32(illuminance),
        distant=jnp.asarray(True),
    )


def lamp(intensity: ArrayLike, *, position: Vector, radius: ArrayLike = 0.1) -> Light:
    """Builds an isotropic spherical light.

    Args:
        intensity: Luminous intensity, in candela.
        position: The centre, in scene units.
        radius: In scene units. Larger values soften shadows.

    Returns:
        The light.

    Raises:
        RenderError: If `position` has neither 1 nor 3 components.

    Example:
        >>> light = parts.lamp(50.0, position=(1, -2, 3))
    """
    return Light(
        position=_to_vector("position", position),
        radius=_to_float32(radius),
        intensity=_to_float32(intensity),
        distant=jnp.asarray(False),
    )


def camera(position: Vector, *, target: Vector = 0.0, field_of_view_deg: ArrayLike = 50) -> Camera:
    """Builds a pinhole camera with no roll.

    Args:
        position: The pinhole, in scene units.
        target: The point that projects to the image's centre.
        field_of_view_deg: The angle between opposite image edges, in (0, 180) degrees.

    Returns:
        The camera.

    Raises:
        RenderError: If a vector has neither 1 nor 3 components.

    Example:
        >>> camera = parts.camera((6, 2, 5), target=(0, 0, 1))
    """
    return Camera(
        position=_to_vector("position", position),
        target=_to_vector("target", target),
        field_of_view_deg=_to_float32(field_of_view_deg),
    )


def assemble(
    surfaces: Sequence[Surface],
    lights: Sequence[Light],
    view: Camera,
    *,
    ambient: ArrayLike = 0.5,
    meshes: Sequence[Mesh] = (),
    bounces: int = 0,
) -> Scene:
    """Builds a scene from its parts.

    Args:
        surfaces: Each item is one surface, or a batch of them from `jax.vmap`. May be empty.
        lights: Each item is one light, or a batch of them. May be empty.
        view: The camera.
        ambient: The luminance of the uniform sky, in cd/m².
        meshes: Further geometry. Requires the Blender engine.
        bounces: The number of interreflections. Above 0 requires the Blender engine.

    Returns:
        The scene, with surfaces and lights in the order given.

    Example:
        >>> floor = parts.surface(Shape.PLANE, 0.4, size=40)
        >>> scene = parts.assemble([floor], [parts.sun(3.0)], parts.camera((6, 2, 5)))
    """
    return Scene(
        surfaces=_concatenate_rows(list(surfaces) or [surface(Shape.NONE, 0.0)]),
        lights=_concatenate_rows(list(lights) or [sun(0.0)]),
        ambient=_to_float32(ambient),
        camera=view,
        meshes=tuple(meshes),
        bounces=bounces,
    )


def pad_surfaces(scene: Scene) -> Scene:
    """Appends `Shape.NONE` rows, so that the JAX engine compiles once for scenes of similar size.

    The ids of meshes would shift, so a scene with meshes is returned as it is. Not for `jit`.
    """
    if scene.meshes:
        return scene
    num_surfaces = len(scene.surfaces.shape)
    rows = np.arange(num_surfaces + -num_surfaces % SURFACE_COUNT_MULTIPLE)
    surfaces = jax.tree.map(
        lambda field: np.take(field, rows, 0, mode="clip"), jax.device_get(scene.surfaces)
    )
    surfaces.shape[num_surfaces:] = Shape.NONE
    return dataclasses.replace(scene, surfaces=surfaces)


def build_rotation_matrix(angles_deg: Vector) -> Float[Array, "3 3"]:
    """Returns the matrix that rotates by `angles_deg` about the x, then y, then z axis."""
    angles = jnp.deg2rad(_to_vector("angles_deg", angles_deg))
    sx, sy, sz = jnp.sin(angles)
    cx, cy, cz = jnp.cos(angles)
    return jnp.array(
        [
            [cy * cz, sx * sy * cz - cx * sz, cx * sy * cz + sx * sz],
            [cy * sz, sx * sy * sz + cx * cz, cx * sy * sz - sx * cz],
            [-sy, sx * cy, cx * cy],
        ]
    )


def _concatenate_rows[Part: (Surface, Light)](items: Sequence[Part]) -> Part:
    """Joins single parts and batches of parts into one batch."""
    batches = [
        jax.tree.map(lambda field: field[None], item) if item.position.ndim == 1 else item
        for item in items
    ]
    return jax.tree.map(lambda *fields: jnp.concatenate(fields), *batches)


def _to_float32(value: Vector) -> Array:
    return jnp.asarray(value, jnp.float32)


def _to_vector(parameter: str, value: Vector) -> Float[Array, "3"]:
    array = _to_float32(value)
    if array.shape not in ((), (1,), (3,)):
        raise RenderError(
            f"{parameter} must be a scalar or have 3 components, got shape {array.shape}.",
            parameter=parameter,
        )
    return jnp.broadcast_to(array, (3,))
