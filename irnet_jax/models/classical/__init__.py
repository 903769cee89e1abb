"""Classical models of lightness and brightness: batched, differentiable, and for any size.

Each maps linear luminance `[..., height, width]` to an image of that shape, in its own units. To
add one, write that function, with its options keyword-only, and list it in `CLASSICAL_MODELS`.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from jaxtyping import Array

from irnet_jax.models.classical import baselines, filters, odog, retinex
from irnet_jax.models.model import OutputScale

MAX_FILTERED_PIXELS = 2**21
"""Limits memory use: the ODOG family has up to 42 filters, each as large as the image."""


@dataclasses.dataclass(frozen=True)
class ClassicalSpec:
    """What `load` needs to create a `Model`, which documents the attributes of the same names.

    `option_minimums` has the lower bounds of the options of `function`. An option whose bound is
    an `int` must be an integer.
    """

    function: Callable[..., Array]
    output_scale: OutputScale
    option_minimums: Mapping[str, float] = dataclasses.field(default_factory=dict)
    gives_reflectance: bool = False
    max_pixels: int | None = MAX_FILTERED_PIXELS


_BASELINE: dict[str, Any] = {"gives_reflectance": True, "max_pixels": None}

CLASSICAL_MODELS = {
    "constant": ClassicalSpec(baselines.fill_constant, "linear", **_BASELINE),
    "luminance": ClassicalSpec(baselines.stretch_luminance, "linear", **_BASELINE),
    "retinex": ClassicalSpec(retinex.apply_retinex, "log10", {"iterations": 1}),
    "dakin-bex": ClassicalSpec(filters.apply_dakin_bex, "interval", {"bandwidth": 0.1}),
    "odog": ClassicalSpec(odog.apply_odog, "interval", {"pixels_per_degree": 1e-3}),
    "lodog": ClassicalSpec(odog.apply_lodog, "interval", {"pixels_per_degree": 1e-3}),
    "flodog": ClassicalSpec(odog.apply_flodog, "interval", {"pixels_per_degree": 1e-3}),
    "highpass": ClassicalSpec(filters.apply_highpass, "interval", {"box": 2}),
}
