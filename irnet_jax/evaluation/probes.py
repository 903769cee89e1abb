"""The stimuli of a constancy experiment, from a built-in scene, a user's function or images."""

from __future__ import annotations

__lazy_modules__ = ["irnet_jax.evaluation.relighting", "scipy.ndimage"]

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import binary_erosion

import renders
from irnet_jax.errors import IRNetError, check_choice, check_integer
from irnet_jax.evaluation.probe_stimuli import MAX_SIZE, MIN_SIZE, Image, render_probe_components
from irnet_jax.evaluation.relighting import RelightingRenderer
from irnet_jax.images import ImageLike, Mask, load_image, load_mask
from renders.families.probes import PROBES
from renders.probe_scene import ProbeMasks
from thurstone.io.image_decoding import Encoding

DEFAULT_PROBE = "cubes"
DEFAULT_LEVELS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.5)
MIN_LEVELS = 3
MAX_LEVELS = 100
MIN_ILLUMINANCE_RANGE = 1.05
MAX_ILLUMINANCE_MISMATCH = 1.2
"""The factor by which stated illuminances may disagree with the images' own luminances."""

ProbeFunction = Callable[..., Any]
"""Maps (reference reflectance, test reflectance, illuminance) to a `Scene` or to luminance."""

ProbeLike = str | ProbeFunction | Sequence[ImageLike]
MaskPair = tuple[ImageLike, ImageLike]


class Probe(NamedTuple):
    """Two patches, of which the test patch has several levels of illumination.

    Attributes:
        name: The probe's name in results.
        draw_image: Maps the reference's reflectance, the test's and a level's index to luminance.
        masks: The pixels of the two patches.
        illuminances: That of the test patch at each level. If the reference's varies too, they are
            corrected to what gives the same ratio at the reference's first illuminance.
        is_rendered: Whether an engine draws the images.
    """

    name: str
    draw_image: Callable[[float, float, int], Image]
    masks: ProbeMasks
    illuminances: Float[np.ndarray, " levels"]
    is_rendered: bool = True


def create_probe(
    source: ProbeLike,
    *,
    illuminances: Sequence[float] | None,
    masks: MaskPair | None = None,
    reflectances: Sequence[float] | None = None,
    encoding: Encoding = "auto",
    engine: str,
    size: int,
    condition: str = "normal",
) -> Probe:
    """Interprets the arguments of `thouless`."""
    is_default = isinstance(source, str) and source == DEFAULT_PROBE
    if condition != "normal" and not is_default:
        message = f"condition applies only to the {DEFAULT_PROBE} scene."
        raise IRNetError(message, parameter="condition")
    if not (isinstance(source, str) or callable(source)):
        return _create_image_probe(source, masks, illuminances, reflectances, encoding)
    for name, is_given in (
        ("reflectances", reflectances is not None),
        ("encoding", encoding != "auto"),
    ):
        if is_given:
            raise IRNetError(f"{name} applies only to images.", parameter=name)
    levels = validate_numbers(
        "illuminances", DEFAULT_LEVELS if illuminances is None else illuminances, MIN_LEVELS
    )
    if is_default:
        return _create_cube_probe(levels, masks, engine, size, condition)
    return create_function_probe(*resolve_probe_function(source), levels, masks, engine, size)


def resolve_probe_function(source: str | ProbeFunction) -> tuple[str, ProbeFunction]:
    """Returns the name and the function of a built-in scene or of a user's function."""
    if callable(source):
        return getattr(source, "__name__", type(source).__name__), source
    check_choice("probe", source, PROBES)
    return source, functools.partial(renders.build_probe, source)


def validate_numbers(
    parameter: str, values: Any, min_count: int, *, is_reflectance: bool = False
) -> list[float]:
    """Returns `values` as floats, if they are distinct, and non-negative or in (0, 1]."""
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError):
        numbers = []
    is_in_range = all(0 < n <= 1 if is_reflectance else 0 <= n < np.inf for n in numbers)
    if not (is_in_range and min_count <= len(set(numbers)) == len(numbers) <= MAX_LEVELS):
        kind = "reflectances in (0, 1]" if is_reflectance else "non-negative numbers"
        raise IRNetError(
            f"{parameter} must be {min_count} to {MAX_LEVELS} distinct {kind}, got {values!r}.",
            parameter=parameter,
        )
    return numbers


def create_function_probe(
    name: str,
    function: ProbeFunction,
    levels: Sequence[float],
    masks: MaskPair | None,
    engine: str,
    size: int,
) -> Probe:
    """`levels` are the values of the function's third argument."""
    example = function(0.5, 0.5, levels[0])
    if not isinstance(example, renders.Scene):

        def draw_array(reference: float, test: float, index: int) -> Image:
            return load_image(function(reference, test, levels[index]), parameter="probe")

        patches = _load_masks(masks, draw_array(0.5, 0.5, 0).shape)
        return _check_range(Probe(name, draw_array, patches, np.array(levels), is_rendered=False))

    check_integer("size", size, minimum=MIN_SIZE, maximum=MAX_SIZE)
    renderer = RelightingRenderer(engine, size)

    def render_scene(reference: float, test: float, index: int) -> renders.Render:
        return renderer.render_scene(function(reference, test, levels[index]))

    standards = [render_scene(0.5, 0.5, index) for index in range(len(levels))]
    if masks is None:
        patches = ProbeMasks(
            _find_patch("reference", standards[0], render_scene(0.25, 0.5, 0)),
            _find_patch("test", standards[0], render_scene(0.5, 0.25, 0)),
        )
    else:
        patches = _load_masks(masks, (size, size))
    illuminances = _measure_illuminances([images.luminance for images in standards], patches, 0.5)
    return _check_range(
        Probe(name, lambda *trial: render_scene(*trial).luminance, patches, illuminances)
    )


def _create_cube_probe(
    levels: Sequence[float], masks: MaskPair | None, engine: str, size: int, condition: str
) -> Probe:
    components = render_probe_components(engine, size, condition)
    patches = components.masks if masks is None else _load_masks(masks, (size, size))

    def draw_image(reference: float, test: float, index: int) -> Image:
        return components.compose_luminance(reference, test, levels[index])

    images = [draw_image(0.5, 0.5, index) for index in range(len(levels))]
    illuminances = _measure_illuminances(images, patches, 0.5)
    return _check_range(Probe(DEFAULT_PROBE, draw_image, patches, illuminances))


def _create_image_probe(
    sources: Sequence[ImageLike],
    masks: MaskPair | None,
    illuminances: Sequence[float] | None,
    reflectances: Sequence[float] | None,
    encoding: Encoding,
) -> Probe:
    """Repaints a patch by scaling its pixels, which keeps its shading and texture."""
    if isinstance(sources, os.PathLike) or not MIN_LEVELS <= len(sources) <= MAX_LEVELS:
        raise IRNetError(f"A probe needs {MIN_LEVELS} to {MAX_LEVELS} images, one per illuminance.")
    images = [load_image(source, encoding=encoding, parameter="probe") for source in sources]
    if len(shapes := {image.shape for image in images}) > 1:
        raise IRNetError(f"A probe's images must have one shape, got {sorted(shapes)}.")
    patches = _load_masks(masks, images[0].shape)
    if np.shape(reflectances) != (2,):
        raise IRNetError(
            "reflectances must be two numbers: those of the reference and the test patch as the "
            "images show them.",
            parameter="reflectances",
        )
    original_reference, original_test = (
        validate_numbers("reflectances", [value], 1, is_reflectance=True)[0]
        for value in np.asarray(reflectances).tolist()
    )
    measured = _measure_illuminances(images, patches, original_test)
    if illuminances is not None:
        measured = _calibrate_illuminances(measured, illuminances)

    def draw_image(reference: float, test: float, index: int) -> Image:
        image = images[index].copy()
        image[patches.reference] *= reference / original_reference
        image[patches.test] *= test / original_test
        return image

    return _check_range(Probe("images", draw_image, patches, measured, is_rendered=False))


def _load_masks(masks: MaskPair | None, shape: tuple[int, ...]) -> ProbeMasks:
    if masks is None or len(masks) != 2:
        message = "masks must give two masks for images: the reference's and the test's."
        raise IRNetError(message, parameter="masks")
    patches = ProbeMasks(*(load_mask(mask, shape, parameter="masks") for mask in masks))
    if (patches.reference & patches.test).any():
        raise IRNetError("masks must not overlap.", parameter="masks")
    return patches


def _find_patch(role: str, standard: renders.Render, changed: renders.Render) -> Mask:
    """Returns the first surface whose reflectance differs, without its outermost pixels."""
    differs = np.abs(standard.reflectance - changed.reflectance) > 1e-3
    if not differs.any():
        raise IRNetError(f"No visible surface of the probe takes the {role} reflectance.")
    patch = differs & (standard.ids == standard.ids[differs].min())
    interior = binary_erosion(patch)
    return interior if interior.any() else patch


def _measure_illuminances(
    images: Sequence[Image], masks: ProbeMasks, test_reflectance: float
) -> Float[np.ndarray, " levels"]:
    """A matte surface's illuminance is π times its luminance over its reflectance."""
    reference, test = (np.array([image[mask].mean() for image in images], float) for mask in masks)
    if not (np.minimum(reference, test) > 0).all():
        raise IRNetError("Both patches must receive some light at every illuminance.")
    return np.pi * test / test_reflectance * reference[0] / reference


def _calibrate_illuminances(
    measured: Float[np.ndarray, " levels"], illuminances: Sequence[float]
) -> Float[np.ndarray, " levels"]:
    """Returns the stated illuminances, if they are proportional to those in the images."""
    stated = np.array(validate_numbers("illuminances", illuminances, MIN_LEVELS))
    if stated.shape != measured.shape:
        message = f"illuminances has {len(stated)} values for {len(measured)} images."
        raise IRNetError(message, parameter="illuminances")
    gains = stated / measured
    if gains.max() > MAX_ILLUMINANCE_MISMATCH * gains.min():
        relative = ", ".join(f"{value:.3g}" for value in measured / measured[0])
        raise IRNetError(
            f"illuminances are not proportional to the test patch's luminance over the "
            f"reference's, which goes as {relative}. Check their order and the images' encoding.",
            parameter="illuminances",
        )
    return stated


def _check_range(probe: Probe) -> Probe:
    low, high = probe.illuminances.min(), probe.illuminances.max()
    if not 0 < MIN_ILLUMINANCE_RANGE * low <= high:
        raise IRNetError(
            f"The test patch's illuminances must be positive and vary by at least 5% relative to "
            f"the reference's; they are {low:.3g} to {high:.3g}.",
            parameter="illuminances",
        )
    return probe
