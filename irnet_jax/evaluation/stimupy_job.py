"""Draws stimupy's displays. This file runs in the worker, where JAX and this package are absent."""

import importlib
import warnings
from typing import Any

import numpy as np


def draw_displays(
    paper: str, names: list[str] | None, pixels_per_degree: int
) -> list[dict[str, Any]]:
    """Job: returns the named displays of `stimupy.papers.PAPER`, or all of them."""
    module = importlib.import_module(f"stimupy.papers.{paper}")
    displays = []
    for name in names or module.__all__:
        # stimupy warns of each rounding to whole pixels.
        with warnings.catch_warnings(action="ignore"):
            display = getattr(module, name)(ppd=pixels_per_degree)
        low, high = display.get("original_range", (0, 1))
        luminance = low + (high - low) * display["img"]
        displays.append(
            {
                "name": name,
                "luminance": luminance.astype(np.float32),
                "targets": display["target_mask"].astype(np.uint8),
                "human_data": display["experimental_data"],
            }
        )
    return displays
