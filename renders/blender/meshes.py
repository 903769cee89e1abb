"""The unit shapes as Blender meshes, within 0.1% of the true surfaces. Runs in the worker."""

from typing import Any

import bpy
import numpy as np

NUM_SEGMENTS = 96
# A radius of exactly 0 would make faces without area, whose normals Blender discards.
_POLE_RADIUS = 1e-4
_CUBE_FACES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]


def create_mesh(vertices: Any, faces: Any, *, smooth: bool = False) -> Any:
    """Returns a Blender mesh with one empty material slot."""
    mesh = bpy.data.meshes.new("shape")
    mesh.from_pydata(np.asarray(vertices).tolist(), [], np.asarray(faces).tolist(), not smooth)
    mesh.materials.append(None)
    return mesh


def create_unit_mesh(shape: str, *, tube_radius: float) -> Any:
    """Returns the mesh of the `Shape` with this name. `tube_radius` applies to the torus."""
    base_profile = ([_POLE_RADIUS, 1], [-1, -1])
    match shape:
        case "PLANE":
            return create_mesh([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], [(0, 1, 2, 3)])
        case "CUBE":
            corners = np.indices((2, 2, 2)).reshape(3, -1).T
            return create_mesh(corners * 2 - 1, _CUBE_FACES)
        case "SPHERE":
            angles = np.linspace(_POLE_RADIUS, np.pi - _POLE_RADIUS, NUM_SEGMENTS // 2 + 1)
            return _revolve_profiles((np.sin(angles), -np.cos(angles)))
        case "TORUS":
            angles = np.linspace(0, 2 * np.pi, NUM_SEGMENTS // 2 + 1)
            radii = 1 - tube_radius * (1 + np.cos(angles))
            return _revolve_profiles((radii, -tube_radius * np.sin(angles)))
        case "CYLINDER":
            side_profile = ([1, 1], [-1, 1])
            top_profile = ([1, _POLE_RADIUS], [1, 1])
            return _revolve_profiles(base_profile, side_profile, top_profile)
        case "CONE":
            return _revolve_profiles(base_profile, ([1, _POLE_RADIUS], [-1, 1]))
    raise ValueError(f"No Blender mesh is defined for shape {shape!r}.")


def _revolve_profiles(*profiles: tuple[Any, Any]) -> Any:
    """Revolves (radii, heights) curves about z. Each is smooth, and meets the next at a crease."""
    vertices, normals, faces = [], [], []
    num_vertices = 0
    for radii, heights in profiles:
        vertices.append(_revolve_points(radii, heights))
        normals.append(_revolve_points(np.gradient(heights), -np.gradient(radii)))
        indices = num_vertices + np.arange(len(vertices[-1])).reshape(-1, NUM_SEGMENTS)
        next_indices = np.roll(indices, -1, axis=1)
        corners = [indices[:-1], next_indices[:-1], next_indices[1:], indices[1:]]
        faces.append(np.stack(corners, axis=-1).reshape(-1, 4))
        num_vertices += indices.size
    mesh = create_mesh(np.concatenate(vertices), np.concatenate(faces), smooth=True)
    vertex_normals = np.concatenate(normals)
    vertex_normals /= np.linalg.norm(vertex_normals, axis=1, keepdims=True)
    mesh.normals_split_custom_set_from_vertices(vertex_normals)
    return mesh


def _revolve_points(radii: Any, heights: Any) -> np.ndarray:
    """Returns a ring of `NUM_SEGMENTS` points for each radius and height, as rows of x, y, z."""
    azimuths = np.arange(NUM_SEGMENTS) * 2 * np.pi / NUM_SEGMENTS
    rings = np.outer(radii, np.exp(1j * azimuths)).ravel()
    return np.stack([rings.real, rings.imag, np.repeat(heights, NUM_SEGMENTS)], axis=1)
