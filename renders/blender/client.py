"""Converts a `Scene` to plain data, and has the Blender worker render it."""

import math
from typing import Any

import jax
import numpy as np

from renders import parts
from renders.color import LUMINANCE_WEIGHTS
from renders.scene import TUBE_RADIUS, Camera, GeometryRender, Light, Material, Render, Scene, Shape
from renders.worker.environment import get_shared_worker
from renders.worker.process import Worker

RENDERER_MODULE = "renders.blender.renderer"


def start_renderer() -> Worker:
    """Returns this process's Blender worker, with bpy loaded. It starts on the first call.

    Raises:
        WorkerError: The worker could not be installed or started.
    """
    worker = get_shared_worker("blender")
    worker.call(
        RENDERER_MODULE,
        "initialize_renderer",
        tube_radius=TUBE_RADIUS,
        luminance_weights=LUMINANCE_WEIGHTS,
    )
    return worker


def render_scene(
    scene: Scene, *, size: int, samples: int, denoise: bool = False, seed: int = 0
) -> Render:
    """Renders one valid scene with Cycles, as NumPy arrays. It may be called from any thread.

    Args:
        scene: The scene.
        size: The image's side in pixels.
        samples: Paths per pixel.
        denoise: Apply Blender's denoiser to the luminance.
        seed: The seed of Cycles' sampler.

    Raises:
        WorkerError: The worker could not be started, or died. The next call starts a new one.
    """
    images = start_renderer().call(
        RENDERER_MODULE,
        "render_scene",
        scene=encode_scene(scene),
        size=size,
        samples=samples,
        denoise=denoise,
        seed=seed,
    )
    return Render(**images)


def render_geometry(scene: Scene, *, size: int) -> GeometryRender:
    """Renders one valid scene's depth and normals with Cycles, as NumPy arrays."""
    worker = start_renderer()
    images = worker.call(RENDERER_MODULE, "render_geometry", scene=encode_scene(scene), size=size)
    return GeometryRender(**images)


def encode_scene(scene: Scene) -> dict[str, Any]:
    """Returns a scene as plain data in Blender's units, for `BlenderRenderer.load_scene`."""
    scene = jax.device_get(scene)
    surfaces = _split_rows(scene.surfaces)
    objects = [
        {
            "id": surface_id,
            "shape": Shape(surface.shape).name,
            "matrix": _build_matrix(surface.rotation * surface.scale, surface.position),
            "material": _encode_material(surface.material, surface.scale),
        }
        for surface_id, surface in enumerate(surfaces, 1)
        if surface.shape != Shape.NONE
    ]
    objects += [
        {
            "id": mesh_id,
            "vertices": np.asarray(mesh.vertices),
            "faces": np.asarray(mesh.faces),
            "matrix": _build_matrix(np.eye(3), np.zeros(3)),
            "material": _encode_material(mesh.material, np.ones(3)),
        }
        for mesh_id, mesh in enumerate(scene.meshes, len(surfaces) + 1)
    ]
    camera = {
        "angle_rad": math.radians(scene.camera.field_of_view_deg),
        "matrix": _build_matrix(_compute_blender_axes(scene.camera), scene.camera.position),
    }
    lights = [_encode_light(light) for light in _split_rows(scene.lights) if light.intensity > 0]
    return {
        "ambient": float(scene.ambient),
        "bounces": scene.bounces,
        "camera": camera,
        "lights": lights,
        "objects": objects,
    }


def _encode_material(material: Material, scale: Any) -> dict[str, Any]:
    # Blender's object coordinates are those of the unit shape, before it is scaled.
    material = material._replace(frequency=material.frequency * scale)
    return {name: np.asarray(value).tolist() for name, value in material._asdict().items()}


def _encode_light(light: Light) -> dict[str, Any]:
    if light.distant:
        axes = _compute_blender_axes(parts.camera(light.position))
        return {
            "type": "SUN",
            "properties": {"energy": float(light.intensity), "angle": 2 * math.asin(light.radius)},
            "matrix": _build_matrix(axes, np.zeros(3)),
        }
    properties = {
        "energy": float(4 * math.pi * light.intensity),
        "shadow_soft_size": float(light.radius),
        "use_soft_falloff": False,
    }
    matrix = _build_matrix(np.eye(3), light.position)
    return {"type": "POINT", "properties": properties, "matrix": matrix}


def _compute_blender_axes(camera: Camera) -> np.ndarray:
    """Returns the local axes as columns. Blender's cameras and suns point along -z."""
    return np.array(camera.compute_axes()).T * [1, 1, -1]


def _build_matrix(axes: Any, position: Any) -> list[list[float]]:
    """Returns an affine transform as the list of columns that `matrix_world` takes."""
    matrix = np.eye(4)
    matrix[:3, :3] = axes
    matrix[:3, 3] = position
    return matrix.T.tolist()


def _split_rows(table: Any) -> list[Any]:
    columns, structure = jax.tree.flatten(table)
    return [jax.tree.unflatten(structure, row) for row in zip(*columns, strict=True)]
