"""Renders many scenes that differ only in solid reflectances and light intensities."""

import dataclasses
from collections.abc import Hashable

import jax
import numpy as np

import renders
from renders import parts
from renders.scene import validate_scene

BASIS_REFLECTANCE = 0.5
MAX_CACHED_PIXELS = 16 * 1024**2


class RelightingRenderer:
    """Gives the result of `renders.render`, from one cached render per light.

    Without interreflections, a pixel's luminance is linear in its surface's reflectance and in
    each light's intensity. A scene with interreflections is rendered in full.
    """

    def __init__(self, engine: str, size: int) -> None:
        self._engine = engine
        self._size = size
        self._cache: dict[Hashable, renders.Render] = {}

    def render_scene(self, scene: renders.Scene) -> renders.Render:
        """Validates and renders `scene`."""
        validate_scene(scene)
        scene = jax.device_get(parts.pad_surfaces(scene))
        if scene.bounces:
            return renders.render(scene, engine=self._engine, size=self._size)
        intensities = scene.lights.intensity
        bases = {
            index: self._render_basis(scene, index)
            for index in np.flatnonzero(intensities).tolist() or [0]
        }
        direct = sum(
            intensities[i] * (basis.luminance - basis.ambient) for i, basis in bases.items()
        )
        basis = next(iter(bases.values()))
        material = scene.surfaces.material
        is_solid = material.pattern == renders.Pattern.SOLID
        surface_gains = np.where(is_solid, material.low / BASIS_REFLECTANCE, 1)
        gain = np.pad(surface_gains, (1, len(scene.meshes)), constant_values=1)[basis.ids]
        ambient = gain * scene.ambient * basis.ambient
        return renders.Render(ambient + gain * direct, ambient, gain * basis.reflectance, basis.ids)

    def _render_basis(self, scene: renders.Scene, light_index: int) -> renders.Render:
        """Renders with one light, and with unit intensities and standard solid reflectances."""
        material = scene.surfaces.material
        is_solid = material.pattern == renders.Pattern.SOLID
        material = material._replace(low=np.where(is_solid, BASIS_REFLECTANCE, material.low))
        light = jax.tree.map(lambda field: field[[light_index]], scene.lights)
        basis_scene = dataclasses.replace(
            scene,
            surfaces=scene.surfaces._replace(material=material),
            lights=light._replace(intensity=np.ones_like(light.intensity)),
            ambient=np.ones_like(scene.ambient),
        )
        key = tuple(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(basis_scene))
        if key not in self._cache:
            if len(self._cache) * self._size**2 >= MAX_CACHED_PIXELS:
                del self._cache[next(iter(self._cache))]
            self._cache[key] = renders.render(basis_scene, engine=self._engine, size=self._size)
        return self._cache[key]
