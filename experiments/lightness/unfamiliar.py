"""Blender scenes unlike any that a network here is trained on.

They hold monkey heads, rocks, letters, knots and prisms; Blender's own brick, noise, wave and
magic textures; area and spot lamps; and four interreflections. The generator and its seed were
fixed before any network was scored on them. Do not use them to choose between networks.

This module samples the camera and the sky; `unfamiliar_job` adds the rest in the Blender worker.
"""

from pathlib import Path

import numpy as np

import renders
from renders import parts
from renders.blender import client

SEED = 20270102
SAMPLES = 48
_JOB_PATH = Path(__file__).with_name("unfamiliar_job.py")


def render_unfamiliar(index: int, *, size: int = 256, samples: int = SAMPLES) -> renders.Render:
    """Renders scene `index`, denoised as a Blender user's render would be."""
    rng = np.random.default_rng([SEED, index])
    target = np.array([0.0, 0.0, 0.8])
    distance = rng.uniform(6, 9)
    azimuth_deg, elevation_deg = rng.uniform((0, 15), (360, 45))
    position = target + distance * parts.direction(azimuth_deg, elevation_deg)
    camera = parts.camera(position, target=target, field_of_view_deg=rng.uniform(35, 55))
    empty_scene = parts.assemble([], [], camera, ambient=rng.uniform(0.1, 0.5), bounces=4)
    images = client.start_renderer().call(
        _JOB_PATH,
        "render_scene",
        empty_scene=client.encode_scene(empty_scene),
        rng_state=rng.bit_generator.state,
        size=size,
        samples=samples,
    )
    return renders.Render(**images)
