"""Deferred shading: trace a G-buffer once, then shade it many times with random appearance.

Each shading samples new textures, bump maps, gloss, light intensities, light masks, indirect light
and camera effects. The ranges in this package define the `deferred` and `sculpted` families.
"""

from renders.deferred.gbuffer import GBuffer, get_gbuffer_size
from renders.deferred.pipeline import (
    DEFERRED_FAMILIES,
    MAX_DEFERRED_SIZE,
    render_deferred_batch,
    render_gbuffer,
    shade_gbuffer,
)

__all__ = [
    "DEFERRED_FAMILIES",
    "MAX_DEFERRED_SIZE",
    "GBuffer",
    "get_gbuffer_size",
    "render_deferred_batch",
    "render_gbuffer",
    "shade_gbuffer",
]
