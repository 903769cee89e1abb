"""Scenes with ground-truth reflectance: sampled or built from parts, rendered, and stored.

Example:
    >>> scene = renders.draw("paper", "test", 0, 17)
    >>> images = renders.render(scene, size=64)
"""

__lazy_modules__ = [
    "renders",
    "renders.array_store",
    "renders.deferred",
    "renders.engines",
    "renders.families",
    "renders.families.probes",
    "renders.probe_scene",
    "renders.scene",
    "renders.store",
    "renders.store_writer",
    "renders.tracer",
    "renders.worker.process",
]

from renders import parts
from renders.array_store import write_store
from renders.deferred import GBuffer, get_gbuffer_size, render_gbuffer, shade_gbuffer
from renders.engines import render, render_batch, render_geometry
from renders.errors import RenderError
from renders.families import SPLITS, draw
from renders.families.probes import build_probe
from renders.probe_scene import ProbeMasks, probe, probe_masks
from renders.scene import (
    Camera,
    GeometryRender,
    Light,
    Material,
    Mesh,
    Render,
    Scene,
    Shape,
    Surface,
)
from renders.store import Store, StoreSettings, open_store
from renders.store_writer import render_store
from renders.textures import Pattern
from renders.tracer import trace, trace_batch, trace_geometry
from renders.worker.process import WorkerError

__all__ = [
    "SPLITS",
    "Camera",
    "GBuffer",
    "GeometryRender",
    "Light",
    "Material",
    "Mesh",
    "Pattern",
    "ProbeMasks",
    "Render",
    "RenderError",
    "Scene",
    "Shape",
    "Store",
    "StoreSettings",
    "Surface",
    "WorkerError",
    "build_probe",
    "draw",
    "get_gbuffer_size",
    "open_store",
    "parts",
    "probe",
    "probe_masks",
    "render",
    "render_batch",
    "render_gbuffer",
    "render_geometry",
    "render_store",
    "shade_gbuffer",
    "trace",
    "trace_batch",
    "trace_geometry",
    "write_store",
]
