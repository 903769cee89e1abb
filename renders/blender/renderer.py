"""Builds a Blender scene from plain data and renders it in linear units. Runs in the worker."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bpy
import numpy as np
import OpenEXR

from renders.blender import meshes, shaders
from renders.textures import Pattern

_EXR_CHANNELS = {
    "luminance": "view.Combined.G",
    "ambient": "view.Combined_sky.G",
    "reflectance": "view.Diffuse Color.G",
    "ids": "view.Object Index.X",
}


class BlenderRenderer:
    """Renders scenes with Cycles, and keeps unit meshes and shaders from one to the next.

    Between `load_scene` and `render_images`, a job may add anything to `self.scene` with bpy.
    An object with a `pass_index` above 0 counts as a surface.
    """

    def __init__(self, tube_radius: float, luminance_weights: Sequence[float]) -> None:
        self.scene = bpy.data.scenes.new("renders")
        self._get_unit_mesh = functools.cache(
            functools.partial(meshes.create_unit_mesh, tube_radius=tube_radius)
        )
        self._get_material = functools.cache(
            functools.partial(shaders.create_material, luminance_weights=luminance_weights)
        )
        self._scene_datablocks: list[Any] = []
        _configure_cycles(self.scene)
        _configure_passes(self.scene)
        self._sky_strength = _create_sky(self.scene)

    def load_scene(self, scene: dict[str, Any]) -> None:
        """Replaces the previous scene with one from `client.encode_scene`."""
        bpy.data.batch_remove(self._scene_datablocks)
        self._scene_datablocks = []
        self._sky_strength.default_value = scene["ambient"]
        self.scene.cycles.max_bounces = scene["bounces"]
        self.scene.cycles.diffuse_bounces = scene["bounces"]
        self._add_camera(scene["camera"])
        for light in scene["lights"]:
            self._add_light(light)
        for surface in scene["objects"]:
            self._add_surface(surface)

    def render_images(
        self, *, size: int, samples: int, denoise: bool = False, seed: int = 0
    ) -> dict[str, np.ndarray]:
        """Renders with `samples` paths per pixel, and returns the fields of `Render` by name."""
        passes = self._render_passes(size=size, samples=samples, denoise=denoise, seed=seed)
        images = {field: passes[key] for field, key in _EXR_CHANNELS.items()}
        images["ambient"] = np.minimum(images["ambient"], images["luminance"])
        images["ids"] = images["ids"].astype(np.int32)
        return images

    def render_geometry(self, *, size: int) -> dict[str, np.ndarray]:
        """Returns the fields of `GeometryRender` by name. Only this call enables their passes."""
        layer = self.scene.view_layers[0]
        layer.use_pass_z = layer.use_pass_normal = True
        try:
            passes = self._render_passes(size=size, samples=1, denoise=False, seed=0)
        finally:
            layer.use_pass_z = layer.use_pass_normal = False
        ids = passes[_EXR_CHANNELS["ids"]].astype(np.int32)
        return {
            "depth": np.where(ids > 0, passes["view.Depth.Z"], 0),
            "normals": np.dstack([passes[f"view.Normal.{axis}"] for axis in "XYZ"]),
            "ids": ids,
        }

    def _render_passes(
        self, *, size: int, samples: int, denoise: bool, seed: int
    ) -> dict[str, np.ndarray]:
        if samples != self.scene.cycles.samples:
            # Persistent data keeps the sample sequence of earlier renders, which would make the
            # noise depend on them. Turning it off frees it.
            self.scene.render.use_persistent_data = False
            self.scene.render.use_persistent_data = True
        self.scene.render.resolution_x = size
        self.scene.render.resolution_y = size
        self.scene.cycles.samples = samples
        self.scene.cycles.use_denoising = denoise
        self.scene.cycles.seed = seed
        bpy.ops.render.render(scene=self.scene.name)
        # bpy exposes the render passes only through a file.
        with tempfile.TemporaryDirectory() as directory:
            path = str(Path(directory, "passes.exr"))
            bpy.data.images["Render Result"].save_render(path, scene=self.scene)
            channels = OpenEXR.File(path, separate_channels=True).channels()
            return {key: np.array(channel.pixels) for key, channel in channels.items()}

    def _add_object(self, datablock: Any, matrix: list[list[float]]) -> Any:
        blender_object = bpy.data.objects.new("part", datablock)
        self._scene_datablocks.append(blender_object)
        self.scene.collection.objects.link(blender_object)
        blender_object.matrix_world = matrix
        return blender_object

    def _add_camera(self, camera: dict[str, Any]) -> None:
        datablock = bpy.data.cameras.new("camera")
        self._scene_datablocks.append(datablock)
        datablock.angle = camera["angle_rad"]
        datablock.clip_start = 1e-3
        datablock.clip_end = 1e6
        self.scene.camera = self._add_object(datablock, camera["matrix"])

    def _add_light(self, light: dict[str, Any]) -> None:
        datablock = bpy.data.lights.new("light", light["type"])
        self._scene_datablocks.append(datablock)
        for name, value in light["properties"].items():
            setattr(datablock, name, value)
        blender_object = self._add_object(datablock, light["matrix"])
        blender_object.visible_camera = False

    def _add_surface(self, surface: dict[str, Any]) -> None:
        if "shape" in surface:
            mesh = self._get_unit_mesh(surface["shape"])
        else:
            mesh = meshes.create_mesh(surface["vertices"], surface["faces"])
            self._scene_datablocks.append(mesh)
        blender_object = self._add_object(mesh, surface["matrix"])
        blender_object.pass_index = surface["id"]
        pattern = Pattern(surface["material"]["pattern"])
        blender_object.material_slots[0].link = "OBJECT"
        blender_object.material_slots[0].material = self._get_material(pattern)
        for name, value in surface["material"].items():
            blender_object[name] = value


_renderer: BlenderRenderer | None = None


def initialize_renderer(tube_radius: float, luminance_weights: Sequence[float]) -> None:
    """Job: creates the worker's renderer, if it has none.

    The arguments are constants of modules that import JAX, so the client sends them.
    """
    global _renderer
    if _renderer is None:
        _renderer = BlenderRenderer(tube_radius, luminance_weights)


def get_renderer() -> BlenderRenderer:
    """Returns the renderer that `initialize_renderer` created."""
    assert _renderer is not None
    return _renderer


def render_scene(scene: dict[str, Any], **options: Any) -> dict[str, np.ndarray]:
    """Job: loads `scene`, and renders it with the options of `BlenderRenderer.render_images`."""
    renderer = get_renderer()
    renderer.load_scene(scene)
    return renderer.render_images(**options)


def render_geometry(scene: dict[str, Any], size: int) -> dict[str, np.ndarray]:
    """Job: loads `scene`, and renders its depth and normals."""
    renderer = get_renderer()
    renderer.load_scene(scene)
    return renderer.render_geometry(size=size)


def _configure_cycles(scene: Any) -> None:
    scene.render.engine = "CYCLES"
    scene.render.use_persistent_data = True
    scene.cycles.filter_width = 0.01  # The minimum: every sample is at its pixel's centre.
    scene.cycles.use_adaptive_sampling = False
    scene.cycles.use_light_tree = False
    scene.cycles.sample_clamp_indirect = 0
    scene.cycles.light_sampling_threshold = 0


def _configure_passes(scene: Any) -> None:
    image_settings = scene.render.image_settings
    image_settings.media_type = "MULTI_LAYER_IMAGE"
    image_settings.color_depth = "32"
    image_settings.exr_codec = "NONE"
    image_settings.use_exr_interleave = True
    layer = scene.view_layers[0]
    layer.name = "view"
    layer.use_pass_diffuse_color = True
    layer.use_pass_object_index = True
    layer.lightgroups.add(name="sky")


def _create_sky(scene: Any) -> Any:
    """Adds a uniform white sky, and returns the input socket of its strength."""
    scene.world = bpy.data.worlds.new("sky")
    scene.world.lightgroup = "sky"
    # Cosine-weighted rays already suit a uniform sky, so all light samples go to the lights.
    scene.world.cycles.sampling_method = "NONE"
    background = next(node for node in scene.world.node_tree.nodes if node.type == "BACKGROUND")
    background.inputs["Color"].default_value = (1, 1, 1, 1)
    return background.inputs["Strength"]
