"""Builds and renders the scenes of `unfamiliar`. This file runs in the Blender worker.

The order of calls on the random generator determines every scene.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import bmesh
import bpy
import numpy as np
from numpy.random import Generator

from renders.blender.renderer import get_renderer


def render_scene(
    empty_scene: dict[str, Any], rng_state: dict[str, Any], size: int, samples: int
) -> dict[str, np.ndarray]:
    """Job: adds a room, objects and lamps to a scene that has only a camera and a sky."""
    rng = np.random.default_rng()
    rng.bit_generator.state = rng_state
    renderer = get_renderer()
    renderer.load_scene(empty_scene)
    builder = _SceneBuilder(renderer.scene, rng)
    try:
        builder.add_room()
        for _ in range(rng.integers(8, 17)):
            builder.add_shape()
        for _ in range(rng.integers(1, 4)):
            builder.add_lamp()
        return renderer.render_images(size=size, samples=samples, denoise=True)
    finally:
        bpy.data.batch_remove(builder.datablocks)


class _SceneBuilder:
    """Adds random objects to a Blender scene, and lists the datablocks to remove afterwards."""

    def __init__(self, scene: Any, rng: Generator) -> None:
        self.scene = scene
        self.rng = rng
        self.datablocks: list[Any] = []

    def add_room(self) -> None:
        """Adds a floor inside a polygonal wall, open to the sky."""
        num_walls = int(self.rng.integers(5, 9))
        with _edit_new_mesh() as (mesh, editor):
            bmesh.ops.create_cone(
                editor, cap_ends=True, segments=num_walls, radius1=12, radius2=12, depth=8
            )
            bmesh.ops.translate(editor, vec=(0, 0, 4), verts=editor.verts)
            ceiling = max(editor.faces, key=lambda face: face.calc_center_median().z)
            editor.faces.remove(ceiling)
        self._add_object(mesh, (0, 0, 0))
        self._add_material(mesh)  # The floor's.
        self._add_material(mesh)  # The walls'.
        for face in mesh.polygons:
            face.material_index = int(abs(face.normal.z) < 0.5)

    def add_shape(self) -> None:
        shape_name = str(self.rng.choice(list(_SHAPE_FACTORIES)))
        geometry = _SHAPE_FACTORIES[shape_name](self.rng)
        blender_object = self._add_object(geometry, self.rng.uniform((-3, -3, 0.3), (3, 3, 2.2)))
        blender_object.rotation_euler = self.rng.uniform(0, 2 * math.pi, 3)
        blender_object.scale = [self.rng.uniform(0.5, 1.1)] * 3
        self._add_material(geometry)

    def add_lamp(self) -> None:
        """Adds an area or spot lamp that points at the origin."""
        light = bpy.data.lights.new("lamp", str(self.rng.choice(["AREA", "SPOT"])))
        if light.type == "AREA":
            light.size = self.rng.uniform(0.3, 3)
            light.energy = self.rng.uniform(150, 600)
        else:
            light.spot_size = self.rng.uniform(0.9, 1.8)
            light.spot_blend = self.rng.uniform(0.1, 0.8)
            light.shadow_soft_size = 0.15
            light.energy = self.rng.uniform(600, 2400)
        lamp = self._add_object(light, self.rng.uniform((-5, -5, 4), (5, 5, 7)))
        lamp.rotation_euler = lamp.location.to_track_quat("Z", "Y").to_euler()
        lamp.visible_camera = False

    def _add_object(self, datablock: Any, position: Any) -> Any:
        blender_object = bpy.data.objects.new("unfamiliar", datablock)
        self.datablocks += [datablock, blender_object]
        self.scene.collection.objects.link(blender_object)
        blender_object.location = position
        blender_object.pass_index = len(self.datablocks)
        return blender_object

    def _add_material(self, geometry: Any) -> None:
        material = _create_material(self.rng)
        self.datablocks.append(material)
        geometry.materials.append(material)


@contextlib.contextmanager
def _edit_new_mesh() -> Iterator[tuple[Any, Any]]:
    """Yields a new mesh, and a BMesh that is copied into it when the block ends."""
    mesh = bpy.data.meshes.new("unfamiliar")
    editor = bmesh.new()
    yield mesh, editor
    editor.to_mesh(mesh)
    editor.free()


def _create_monkey(rng: Generator) -> Any:
    with _edit_new_mesh() as (mesh, editor):
        bmesh.ops.create_monkey(editor)
    mesh.shade_smooth()
    return mesh


def _create_rock(rng: Generator) -> Any:
    with _edit_new_mesh() as (mesh, editor):
        bmesh.ops.create_icosphere(editor, subdivisions=4, radius=0.9)
    wave_vectors = rng.normal(0, 2.5, (6, 3))
    for vertex in mesh.vertices:
        phases = wave_vectors @ vertex.co + np.arange(6)
        vertex.co *= 1 + 0.07 * np.sin(phases).sum()
    mesh.shade_smooth()
    return mesh


def _create_letter(rng: Generator) -> Any:
    text = bpy.data.curves.new("letter", "FONT")
    text.body = str(rng.choice(list("ABGKRSW&5")))
    text.size = 2.6
    text.extrude = 0.2
    text.align_x = "CENTER"
    text.align_y = "CENTER"
    return text


def _create_knot(rng: Generator) -> Any:
    curve = bpy.data.curves.new("knot", "CURVE")
    curve.dimensions = "3D"
    curve.bevel_depth = 0.17
    spline = curve.splines.new("POLY")
    spline.use_cyclic_u = True
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    spline.points.add(len(angles) - 1)
    for point, angle in zip(spline.points, angles, strict=True):
        radius = 0.7 + 0.3 * np.cos(3 * angle)
        height = 0.35 * np.sin(3 * angle)
        point.co = (radius * np.cos(2 * angle), radius * np.sin(2 * angle), height, 1)
    return curve


def _create_prism(rng: Generator) -> Any:
    num_sides = int(rng.integers(3, 8))
    with _edit_new_mesh() as (mesh, editor):
        bmesh.ops.create_cone(
            editor, cap_ends=True, segments=num_sides, radius1=0.9, radius2=0.5, depth=1.5
        )
    return mesh


_SHAPE_FACTORIES = {
    "monkey": _create_monkey,
    "rock": _create_rock,
    "letter": _create_letter,
    "knot": _create_knot,
    "prism": _create_prism,
}


def _create_material(rng: Generator) -> Any:
    material = bpy.data.materials.new("unfamiliar")
    nodes = material.node_tree.nodes
    links = material.node_tree.links
    diffuse = nodes.new("ShaderNodeBsdfDiffuse")
    reflectance = nodes.new("ShaderNodeMapRange")
    links.new(diffuse.outputs[0], nodes["Material Output"].inputs["Surface"])
    links.new(reflectance.outputs[0], diffuse.inputs["Color"])
    reflectance.inputs["To Min"].default_value = rng.uniform(0.05, 0.9)
    reflectance.inputs["To Max"].default_value = rng.uniform(0.05, 0.9)
    if rng.random() < 0.6:
        texture = nodes.new(f"ShaderNodeTex{rng.choice(['Brick', 'Noise', 'Wave', 'Magic'])}")
        texture.inputs["Scale"].default_value = rng.uniform(0.5, 2.5)
        links.new(nodes.new("ShaderNodeTexCoord").outputs["Object"], texture.inputs["Vector"])
        links.new(texture.outputs["Color"], reflectance.inputs["Value"])
    return material
