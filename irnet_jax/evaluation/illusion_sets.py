"""Illusion displays: a user's own, or stimupy's, which the worker draws once into a cache."""

import contextlib
import functools
import gzip
import hashlib
import io
import math
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from irnet_jax.errors import IRNetError
from irnet_jax.evaluation.targets import DisplayFiles, list_displays
from irnet_jax.images import load_image, load_mask
from renders.outputs import OutputError, write_atomically
from renders.worker.environment import get_cache_directory, read_pins, start_worker
from renders.worker.protocol import encode_message, read_message
from thurstone.io.image_decoding import Encoding

SETS = ("murray2020", "RHS2007")
PIXELS_PER_DEGREE = 32
_JOB_PATH = Path(__file__).with_name("stimupy_job.py")

MURRAY2020_LIGHTER_TARGET = 2

# stimupy does not record which target people see as lighter. These labels are model-labelled, from
# each display's geometry and the usual direction of its kind of illusion; 0 is undetermined.
RHS2007_LIGHTER_TARGETS = {
    "WE_thick": 1,  # On a black bar.
    "WE_thin_wide": 1,
    "WE_anderson": 2,
    "WE_howe": 2,
    "grating_induction": 2,  # Beside the dark phase.
    "sbc_large": 1,  # On black.
    "sbc_small": 1,
    "todorovic_equal": 2,  # On the black background, behind white squares.
    "todorovic_in_large": 2,
    "todorovic_in_small": 2,
    "todorovic_out": 0,
    "checkerboard_016": 2,  # Among white checks, which are fine enough for assimilation.
    "checkerboard_094": 0,
    "checkerboard_21": 1,  # Among black checks, which are coarse enough for contrast.
    "corrugated_mondrian": 2,  # In the dark row.
    "benary_cross": 1,  # Within the black cross.
}


class Illusion(NamedTuple):
    """A display with two targets, usually of equal luminance.

    Attributes:
        name: The display's name in results.
        luminance: The image. The classical models assume 32 pixels per degree by default.
        lighter: The mask of the target that is expected to appear lighter.
        darker: The mask of the other target.
        human: The strength of the effect in people, if known: the proportion of observers who
            agree (murray2020), or the matched strength of the illusion (RHS2007).
        directed: Whether the expected direction is determined.
        seen: Whether human observers reliably report that direction.

    Example:
        >>> display = irnet_jax.Illusion("contrast", luminance, on_black, on_white)
        >>> print(irnet_jax.illusions("irnet", displays=[display]))
    """

    name: str
    luminance: np.ndarray
    lighter: np.ndarray
    darker: np.ndarray
    human: float = math.nan
    directed: bool = True
    seen: bool = True


def load_displays(
    displays: str | os.PathLike[str] | Sequence[Illusion], encoding: Encoding
) -> list[Illusion]:
    """Reads a user's directory, or validates a user's records. See `illusions`."""
    if isinstance(displays, str | os.PathLike):
        displays = [_describe_files(files) for files in list_displays(displays)]
    if not displays or isinstance(displays, Illusion):
        raise IRNetError(
            "displays must be a directory or a list of displays.", parameter="displays"
        )
    loaded = []
    for display in displays:
        luminance = load_image(display.luminance, encoding=encoding, parameter="displays")
        lighter = load_mask(display.lighter, luminance.shape, parameter=f"{display.name}.lighter")
        darker = load_mask(display.darker, luminance.shape, parameter=f"{display.name}.darker")
        loaded.append(display._replace(luminance=luminance, lighter=lighter, darker=darker))
    return loaded


def _describe_files(files: DisplayFiles) -> Illusion:
    name = files.image.stem
    if not files.masks.keys() >= {"lighter", "darker"}:
        raise IRNetError(f"{files.image} needs {name}_mask_lighter.png and {name}_mask_darker.png.")
    paths: Any = (files.image, files.masks["lighter"], files.masks["darker"])
    return Illusion(name, *paths)


@functools.cache
def load_illusion_set(name: str) -> list[Illusion]:
    """Returns the displays of one of `SETS`. The first use needs the `illusions` extra.

    Raises:
        IRNetError: `name` is not one of `SETS`.
        WorkerError: The displays are not cached, and the worker could not draw them.
    """
    if name not in SETS:
        raise IRNetError(f"Unknown set of illusions {name!r}; choose {' or '.join(SETS)}.")
    return [_build_illusion(name, display) for display in _draw_displays(name)]


def _build_illusion(set_name: str, display: dict[str, Any]) -> Illusion:
    human_data = display["human_data"]
    if set_name == "RHS2007":
        lighter_target = RHS2007_LIGHTER_TARGETS[display["name"]]
        human_effect = human_data["effect_strength"]
        is_reliable = human_effect > 0 and lighter_target > 0
    else:
        lighter_target = MURRAY2020_LIGHTER_TARGET
        human_effect = human_data["mean_proportion_expected"]
        lower_limit = human_effect + human_data["CI95_proportion_expected"][0]
        is_reliable = lower_limit > 0.5
    lighter_label, darker_label = (2, 1) if lighter_target == 2 else (1, 2)
    return Illusion(
        name=display["name"],
        luminance=display["luminance"],
        lighter=display["targets"] == lighter_label,
        darker=display["targets"] == darker_label,
        human=human_effect,
        directed=lighter_target > 0,
        seen=is_reliable,
    )


def _draw_displays(set_name: str) -> list[dict[str, Any]]:
    """Reads the job's result from the cache, or runs the job if the file is absent or damaged."""
    arguments = {
        "paper": set_name,
        "names": list(RHS2007_LIGHTER_TARGETS) if set_name == "RHS2007" else None,
        "pixels_per_degree": PIXELS_PER_DEGREE,
    }
    cache_key = encode_message([arguments, read_pins("illusions")]) + _JOB_PATH.read_bytes()
    digest = hashlib.sha256(cache_key).hexdigest()
    cache_path = get_cache_directory() / "illusions" / f"{set_name}-{digest[:12]}.gz"
    # gzip verifies its checksum during decompression.
    with contextlib.suppress(OSError, EOFError, zlib.error):
        return read_message(io.BytesIO(gzip.decompress(cache_path.read_bytes())))

    with start_worker("illusions") as worker:
        displays = worker.call(_JOB_PATH, "draw_displays", **arguments)
    # A read-only or full cache directory only means that the next run draws them again.
    with contextlib.suppress(OutputError), write_atomically(cache_path) as temporary_path:
        temporary_path.write_bytes(gzip.compress(encode_message(displays), compresslevel=1))
    return displays
