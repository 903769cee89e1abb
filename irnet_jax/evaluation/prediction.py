"""Applies a model to image files, and writes the results for each."""

import collections
import dataclasses
import io
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from irnet_jax.errors import IRNetError, check_choice
from irnet_jax.evaluation import intrinsic_images
from irnet_jax.evaluation.intrinsic_images import ImageFormat, has_intrinsic_images
from irnet_jax.evaluation.mask_files import MaskFiles
from irnet_jax.images import (
    GreyImage,
    fill_missing_pixels,
    list_image_files,
    read_grey_image,
)
from irnet_jax.models.batching import apply_model, compute_downsampling_factor
from irnet_jax.models.loading import ModelLike, as_model, share_shapes
from irnet_jax.models.model import Model
from renders.outputs import OutputError, OutputFile, prepare_output
from renders.progress import track
from thurstone.io.image_decoding import Encoding

COMMAND = "irnet predict"
REFLECTANCE_SUFFIX = "_reflectance.npy"
RESPONSE_SUFFIX = "_response.npy"
PREVIEW_SUFFIX = "_view.png"
INTRINSIC_SUFFIXES = {
    "png": ("_albedo.png", "_shading.png"),
    "exr": ("_albedo.exr", "_shading.exr"),
    "none": (),
}

FileId = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Prediction:
    """What `predict_files` did with one file. `str` gives the line that `irnet predict` prints.

    Attributes:
        input_path: The image file.
        reading: How it was decoded.
        downsampling_factor: The divisor of its sides, if it was over the model's `max_pixels`.
        output_paths: The array, the preview, and any albedo and shading that were written.
        error: Why the file has no result, or None.

    Example:
        >>> (prediction,) = irnet_jax.predict_files("irnet", ["photo.jpg"], "results")
        >>> reflectance = np.load(prediction.output_paths[0])
    """

    input_path: Path
    reading: str = ""
    downsampling_factor: int = 1
    output_paths: tuple[Path, ...] = ()
    error: Exception | None = None

    def to_dict(self) -> dict[str, Any]:
        """Returns the attributes as JSON values: one entry of `irnet predict --json`."""
        return {
            "input_path": str(self.input_path),
            "reading": self.reading,
            "downsampling_factor": self.downsampling_factor,
            "output_paths": [str(path) for path in self.output_paths],
            "error": None if self.error is None else str(self.error),
        }

    def __str__(self) -> str:
        if self.error is not None:
            return f"Error: {self.error}"
        details = self.reading
        if self.downsampling_factor > 1:
            details += f", run at 1/{self.downsampling_factor} size"
        return f"{self.input_path} ({details}) -> {', '.join(map(str, self.output_paths))}"


def predict_files(
    model: ModelLike,
    inputs: Sequence[str | os.PathLike[str]],
    output_directory: str | os.PathLike[str],
    *,
    image_format: ImageFormat | None = None,
    mask: str | os.PathLike[str] | None = None,
    encoding: Encoding = "auto",
    exact_shapes: bool = False,
    force: bool = False,
    show_progress: bool = False,
) -> list[Prediction]:
    """Writes the grey reflectance, a preview, the colour albedo and the shading of image files.

    They are NAME_reflectance.npy, NAME_view.png, NAME_albedo.png and NAME_shading.png. A model
    whose output is not reflectance writes NAME_response.npy. An existing file is replaced only if
    it is an earlier result for the same input, and an input is never replaced.

    Args:
        model: A `Model`, a name for `load`, or any function from luminance to an image.
        inputs: Image files, or directories of them.
        output_directory: It is created if necessary.
        image_format: That of albedo and shading: "png" (8-bit sRGB), "exr" (linear, with the image
            as their product) or "none". The default is "png" if the model estimates reflectance.
        mask: An image that is white on the pixels to use, or a directory with a NAME_mask.png or
            NAME.png for each input. The other pixels count as transparent, and are 0 in outputs.
        encoding: As in `read_luminance`.
        exact_shapes: Whether a network sees each image's own aspect ratio, which takes a
            compilation per size. By default, images are resampled to a few shared shapes.
        force: Whether to replace any existing file that is not an input.
        show_progress: Whether to report progress on standard error, if there are several files.

    Returns:
        A record for each file. A file that fails has an `error`, and does not stop the others.

    Raises:
        IRNetError: There is no such model or mask, an argument is invalid, or `inputs` holds no
            image.

    Example:
        >>> for prediction in irnet_jax.predict_files("irnet", ["photos"], "results"):
        ...     print(prediction)
    """
    input_paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    predictions = generate_predictions(
        as_model(model),
        [Path(path) for path in input_paths],
        Path(output_directory),
        image_format=image_format,
        mask=None if mask is None else Path(mask),
        encoding=encoding,
        exact_shapes=exact_shapes,
        force=force,
        show_progress=show_progress,
    )
    return list(predictions)


def generate_predictions(
    model: Model,
    inputs: Sequence[Path],
    output_directory: Path,
    *,
    image_format: ImageFormat | None,
    mask: Path | None,
    encoding: Encoding,
    exact_shapes: bool,
    force: bool,
    show_progress: bool,
) -> Iterator[Prediction]:
    """Like `predict_files`, but yields each record as soon as its files are written."""
    check_choice("encoding", encoding, get_args(Encoding))
    image_format = _resolve_format(model, image_format)
    model = model if exact_shapes else share_shapes(model)
    masks = MaskFiles(mask)
    output_stems = masks.exclude_from(_find_input_files(inputs, output_directory))
    if not output_stems:
        raise IRNetError(f"Found no image files in {', '.join(map(str, inputs))}.")
    inputs_by_id = {
        _get_file_id(path): path for path in (*output_stems, *masks.paths) if path.exists()
    }
    array_suffix = REFLECTANCE_SUFFIX if model.gives_reflectance else RESPONSE_SUFFIX
    suffixes = (array_suffix, PREVIEW_SUFFIX, *INTRINSIC_SUFFIXES[image_format])
    total = len(output_stems)
    with track("Predicting", total, show=show_progress and total > 1) as report_progress:
        for num_completed, (input_path, stem) in enumerate(output_stems.items(), 1):
            paths = tuple(output_directory / f"{stem}{suffix}" for suffix in suffixes)
            try:
                outputs = [_prepare_output(path, input_path, inputs_by_id, force) for path in paths]
                image = masks.apply_to(read_grey_image(input_path, encoding=encoding))
                contents, reading = _predict_image(model, image, image_format)
                for output, content in zip(outputs, contents, strict=True):
                    output.write_bytes(content)
                factor = compute_downsampling_factor(model, image.values.size)
                yield Prediction(input_path, reading, factor, paths)
            except (IRNetError, OutputError) as error:
                yield Prediction(input_path, error=error)
            report_progress(num_completed, f"{num_completed}/{total} images")


def _resolve_format(model: Model, image_format: ImageFormat | None) -> ImageFormat:
    if image_format is None:
        return "png" if has_intrinsic_images(model) else "none"
    check_choice("image_format", image_format, INTRINSIC_SUFFIXES)
    if image_format != "none" and not has_intrinsic_images(model):
        raise IRNetError(
            f"image_format applies only to a model of reflectance, not to {model.name}.",
            parameter="image_format",
        )
    return image_format


def _predict_image(
    model: Model, image: GreyImage, image_format: ImageFormat
) -> tuple[list[bytes], str]:
    """Returns the contents of the output files, and how the image was decoded."""
    luminance, reading = fill_missing_pixels(image)
    try:
        (response,) = apply_model(model, luminance[None])
    except IRNetError as error:
        raise IRNetError(f"{image.path}: {error}") from error
    is_visible = np.ones(luminance.shape, bool) if image.alpha is None else image.alpha > 0
    array_buffer = io.BytesIO()
    np.save(array_buffer, np.where(is_visible, response, 0))
    images = None
    if has_intrinsic_images(model):
        images = intrinsic_images.decompose_image(
            image.channels, image.values, response, model, is_visible
        )
    preview = intrinsic_images.encode_preview(image.channels, response, images, is_visible)
    contents = [array_buffer.getvalue(), preview]
    if images and image_format != "none":
        contents += intrinsic_images.encode_intrinsic_images(images, is_visible, image_format)
    return contents, reading


def _prepare_output(
    path: Path, input_path: Path, inputs_by_id: Mapping[FileId, Path], force: bool
) -> OutputFile:
    """Passes only the input that `path` might be, so that the checks take linear time in all."""
    same_input = inputs_by_id.get(_get_file_id(path)) if os.path.exists(path) else None
    inputs = [same_input] if same_input else []
    return prepare_output(path, command=COMMAND, source=input_path, inputs=inputs, force=force)


def _get_file_id(path: Path) -> FileId:
    status = path.stat()
    return status.st_dev, status.st_ino


def _find_input_files(inputs: Sequence[Path], output_directory: Path) -> dict[Path, str]:
    """Returns the stem of each input file's outputs.

    Earlier outputs in an input directory are skipped, so that the same command can be rerun.
    """
    paths = [
        path
        for entry in inputs
        for path in (list_image_files(entry) if entry.is_dir() else [entry])
    ]
    output_stems = _assign_unique_stems(list(dict.fromkeys(paths)))
    suffixes = [REFLECTANCE_SUFFIX, RESPONSE_SUFFIX, PREVIEW_SUFFIX]
    suffixes += itertools.chain(*INTRINSIC_SUFFIXES.values())
    earlier_output_ids = set()
    for input_path, stem in output_stems.items():
        for suffix in suffixes:
            output_path = output_directory / f"{stem}{suffix}"
            if _is_earlier_output(output_path, input_path):
                earlier_output_ids.add(_get_file_id(output_path))
    named_paths = set(inputs)
    return {
        path: stem
        for path, stem in output_stems.items()
        if path in named_paths or not path.exists() or _get_file_id(path) not in earlier_output_ids
    }


def _is_earlier_output(path: Path, input_path: Path) -> bool:
    if not os.path.exists(path):
        return False
    try:
        prepare_output(path, command=COMMAND, source=input_path)
    except OutputError:
        return False
    return True


def _assign_unique_stems(paths: Sequence[Path]) -> dict[Path, str]:
    """Numbers the stems that would collide on a case-insensitive file system."""
    stem_counts = collections.Counter(path.stem.lower() for path in paths)
    used_stems = set(stem_counts)
    output_stems = {}
    for path in paths:
        stem, index = path.stem, 0
        while stem_counts[path.stem.lower()] > 1 and stem.lower() in used_stems:
            index += 1
            stem = f"{path.stem}-{index}"
        used_stems.add(stem.lower())
        output_stems[path] = stem
    return output_stems
