"""The scene description that both engines render. z is up, and lights use photometric units."""

import dataclasses
import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from renders.errors import RenderError, check_integer
from renders.textures import Pattern

TUBE_RADIUS = 0.2
"""A torus's tube radius as a proportion of its outer radius, as in Blender's default torus."""
RING_RADIUS = 1 - TUBE_RADIUS
MAX_BOUNCES = 1024


class Shape(enum.IntEnum):
    """Primitives that span [-1, 1] along each of their own axes before scaling.

    A plane and a torus lie in the xy plane; the axis of a cylinder or a cone is z. `NONE` marks a
    padding row, so that scenes with different numbers of objects can be batched.

    Example:
        >>> ball = parts.surface(Shape.SPHERE, 0.5)
    """

    NONE = 0
    PLANE = 1
    SPHERE = 2
    CUBE = 3
    TORUS = 4
    CYLINDER = 5
    CONE = 6


class Material(NamedTuple):
    """Lambertian reflectance: `low + (high - low) * pattern(point * frequency + offset)`.

    Attributes:
        pattern: A `Pattern`.
        low: The reflectance in [0, 1] where the pattern is 0, and that of a solid material.
        high: The reflectance in [0, 1] where the pattern is 1.
        frequency: Pattern cells per scene unit, along each of the object's axes.
        offset: The pattern's translation, in cells.
        jitter: Moves Voronoi cells and dots from a regular grid (0) to random positions (1).

    Example:
        >>> stripes = parts.material(0.2, 0.7, pattern=Pattern.STRIPES)
    """

    pattern: Int[Array, "*surfaces"]
    low: Float[Array, "*surfaces"]
    high: Float[Array, "*surfaces"]
    frequency: Float[Array, "*surfaces 3"]
    offset: Float[Array, "*surfaces 3"]
    jitter: Float[Array, "*surfaces"]


class Surface(NamedTuple):
    """A primitive that is scaled, then rotated, then translated.

    Attributes:
        shape: A `Shape`.
        position: The centre, in scene units.
        rotation: The matrix from the object's axes to the world's.
        scale: The half-extent along each of the object's axes, in scene units.
        material: Its reflectance.

    Example:
        >>> post = parts.surface(Shape.CYLINDER, 0.5, position=(0, 0, 1), size=(1, 1, 2))
    """

    shape: Int[Array, "*surfaces"]
    position: Float[Array, "*surfaces 3"]
    rotation: Float[Array, "*surfaces 3 3"]
    scale: Float[Array, "*surfaces 3"]
    material: Material


class Mesh(NamedTuple):
    """Flat-shaded polygons, which only the Blender engine renders.

    Attributes:
        vertices: World coordinates, in scene units.
        faces: Indices into `vertices`, one row per polygon.
        material: Its reflectance.

    Example:
        >>> triangle = Mesh(np.eye(3), np.array([[0, 1, 2]]), parts.material(0.8))
    """

    vertices: Float[Array, "vertices 3"]
    faces: Int[Array, "faces corners"]
    material: Material


class Light(NamedTuple):
    """A spherical light source, invisible to the camera.

    Attributes:
        position: A lamp's centre, or the unit vector toward a distant light.
        radius: A lamp's radius, or the sine of a distant light's angular radius.
        intensity: Candela for a lamp; lux at normal incidence for a distant light.
        distant: Whether the light is at infinity.

    Example:
        >>> lights = [parts.sun(3.0), parts.lamp(50.0, position=(1, -2, 3))]
    """

    position: Float[Array, "*lights 3"]
    radius: Float[Array, "*lights"]
    intensity: Float[Array, "*lights"]
    distant: Bool[Array, "*lights"]


class Camera(NamedTuple):
    """A pinhole camera with a square image and no roll.

    Attributes:
        position: The pinhole, in scene units.
        target: The point that projects to the image's centre.
        field_of_view_deg: The angle between opposite image edges, in degrees.

    Example:
        >>> camera = parts.camera((6, 2, 5), target=(0, 0, 1))
    """

    position: Float[Array, "3"]
    target: Float[Array, "3"]
    field_of_view_deg: Float[Array, ""]

    def compute_axes(self) -> Float[Array, "3 3"]:
        """Computes the camera's orientation.

        Returns:
            Three unit vectors as rows: the image's right, the image's up, and the view direction.
            For a vertical view direction, right is the world's x axis.

        Example:
            >>> right, up, forward = parts.camera((6, 2, 5)).compute_axes()
        """
        forward = self.target - self.position
        forward = forward / jnp.linalg.norm(forward)
        right = jnp.cross(forward, jnp.array([0, 0, 1], forward.dtype))
        length = jnp.linalg.norm(right)
        right = jnp.where(length > 1e-6, right / length, jnp.array([1, 0, 0], forward.dtype))
        return jnp.stack([right, jnp.cross(right, forward), forward])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Scene:
    """A pytree of everything that determines an image. Build one with `parts.assemble`.

    Attributes:
        surfaces: One row per surface.
        lights: One row per light.
        ambient: The luminance of the uniform sky, in cd/m².
        camera: The viewpoint.
        meshes: Further geometry. Requires the Blender engine.
        bounces: The number of interreflections. Above 0 requires the Blender engine.

    Example:
        >>> scene = renders.draw("paper", "test", 0, 17)
        >>> darker = dataclasses.replace(scene, ambient=scene.ambient / 2)
    """

    surfaces: Surface
    lights: Light
    ambient: Float[Array, ""]
    camera: Camera
    meshes: tuple[Mesh, ...] = ()
    bounces: int = dataclasses.field(default=0, metadata={"static": True})


class Render(NamedTuple):
    """Aligned images of a scene, or of a batch of scenes. Row 0 is the top.

    The fields are JAX arrays from `trace` and `render_batch`, and NumPy arrays from `render` and
    from a store.

    Attributes:
        luminance: Linear, in cd/m².
        ambient: The sky's contribution to `luminance`. The remainder is from the lights.
        reflectance: In [0, 1]; 0 for sky pixels.
        ids: 1 + the surface's row index, with meshes after the surfaces; 0 for sky pixels.

    Example:
        >>> images = renders.render(renders.probe(), size=64)
        >>> direct_luminance = images.luminance - images.ambient
    """

    luminance: Float[Any, "*batch height width"]
    ambient: Float[Any, "*batch height width"]
    reflectance: Float[Any, "*batch height width"]
    ids: Int[Any, "*batch height width"]


class GeometryRender(NamedTuple):
    """The shape of a scene, or of a batch of scenes, aligned with its `Render`.

    Attributes:
        depth: The distance from the camera along its view direction (z-depth), in scene units; 0
            for sky pixels.
        normals: Unit vectors in world coordinates, on the camera's side of the surface; 0 for sky
            pixels.
        ids: As in `Render`.

    Example:
        >>> scene = renders.probe()
        >>> geometry = renders.render_geometry(scene, size=64)
        >>> camera_space_normals = geometry.normals @ scene.camera.compute_axes().T
    """

    depth: Float[Any, "*batch height width"]
    normals: Float[Any, "*batch height width 3"]
    ids: Int[Any, "*batch height width"]


def validate_scene(scene: Scene) -> None:
    """Raises `RenderError` unless `scene` is a single scene whose values are all in range."""
    if not isinstance(scene, Scene):
        raise RenderError(f"scene must be a Scene, got {type(scene).__name__}.", parameter="scene")
    scene = jax.device_get(scene)
    if batch_shape := np.shape(scene.ambient):
        raise RenderError(
            f"scene must be a single scene, got a batch of shape {batch_shape}.", parameter="scene"
        )
    for leaf in jax.tree.leaves(scene):
        _check_values("contain only finite values", leaf, np.isfinite(leaf))
    check_integer("bounces", scene.bounces, 0, MAX_BOUNCES)

    surfaces, lights, camera = scene.surfaces, scene.lights, scene.camera
    _check_values("have shapes from Shape", surfaces.shape, np.isin(surfaces.shape, list(Shape)))
    _check_values("have sizes above 0", 2 * surfaces.scale, surfaces.scale > 0)
    _validate_material(surfaces.material)
    for mesh in scene.meshes:
        _validate_material(mesh.material)
        faces = np.asarray(mesh.faces)
        is_in_range = (faces >= 0) & (faces < len(mesh.vertices))
        _check_values("have mesh faces that index its vertices", faces, is_in_range)

    _check_values("have a non-negative ambient luminance", scene.ambient, scene.ambient >= 0)
    _check_values("have non-negative light intensities", lights.intensity, lights.intensity >= 0)
    _check_values("have non-negative light radii", lights.radius, lights.radius >= 0)

    target_distance = np.linalg.norm(camera.target - camera.position)
    _check_values("have a camera-to-target distance above 0", target_distance, target_distance > 0)
    angle_deg = camera.field_of_view_deg
    _check_values("have a field_of_view_deg in (0, 180)", angle_deg, 0 < angle_deg < 180)


def find_enclosing_surfaces(surfaces: Surface, point: Float[Any, "3"]) -> list[int]:
    """Returns the row indices of the solids that contain `point`."""
    surfaces, point = jax.device_get((surfaces, point))
    rotated = np.einsum("sij,si->js", surfaces.rotation, point - surfaces.position)
    x, y, z = rotated / surfaces.scale.T
    radius = np.hypot(x, y)
    is_inside_by_shape = {
        Shape.SPHERE: np.hypot(radius, z) < 1,
        Shape.CUBE: np.abs([x, y, z]).max(axis=0) < 1,
        Shape.TORUS: np.hypot(radius - RING_RADIUS, z) < TUBE_RADIUS,
        Shape.CYLINDER: (radius < 1) & (np.abs(z) < 1),
        Shape.CONE: (radius < (1 - z) / 2) & (z > -1),
    }
    is_inside = [mask & (surfaces.shape == shape) for shape, mask in is_inside_by_shape.items()]
    return np.flatnonzero(np.any(is_inside, axis=0)).tolist()


def _validate_material(material: Material) -> None:
    is_known = np.isin(material.pattern, list(Pattern))
    _check_values("have patterns from Pattern", material.pattern, is_known)
    for reflectance in (material.low, material.high):
        is_in_range = (reflectance >= 0) & (reflectance <= 1)
        _check_values("have reflectances in [0, 1]", reflectance, is_in_range)


def _check_values(requirement: str, values: Any, is_valid: Any) -> None:
    """Raises `RenderError` with `requirement` and the first of `values` that violates it."""
    if np.all(is_valid):
        return
    invalid_value = np.asarray(values)[np.logical_not(is_valid)].flat[0]
    raise RenderError(f"scene must {requirement}, got {invalid_value:g}.", parameter="scene")
