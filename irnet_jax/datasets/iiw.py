"""Intrinsic Images in the Wild (Bell, Bala and Snavely, 2014): NAME.png with NAME.json."""

__lazy_modules__ = ["msgspec"]

import dataclasses
from pathlib import Path

import msgspec
import numpy as np

from irnet_jax.datasets.base import Batch, Dataset
from irnet_jax.errors import IRNetError
from irnet_jax.images import list_image_files, read_luminance
from irnet_jax.metrics import Judgements
from thurstone.io.image_decoding import Encoding

_DARKER_CODES = {"E": 0, "1": 1, "2": 2}


@dataclasses.dataclass(frozen=True)
class _Point:
    id: int
    x: float
    y: float
    opaque: bool | None


@dataclasses.dataclass(frozen=True)
class _Comparison:
    point1: int
    point2: int
    darker: str | None
    darker_score: float | None


@dataclasses.dataclass(frozen=True)
class _JudgementFile:
    intrinsic_points: list[_Point]
    intrinsic_comparisons: list[_Comparison]


def open_iiw_dataset(directory: Path, encoding: Encoding) -> Dataset | None:
    """Returns None if no image has a JSON file. An image with no valid judgement has no WHDR."""
    image_paths = list_image_files(directory)
    unpaired_paths = [path for path in image_paths if not path.with_suffix(".json").is_file()]
    if len(unpaired_paths) == len(image_paths):
        return None
    if unpaired_paths:
        path = unpaired_paths[0]
        raise IRNetError(f"{path} has no judgement file {path.with_suffix('.json').name}.")
    judgements = {path: read_judgements(path.with_suffix(".json")) for path in image_paths}
    scored_paths = [path for path in image_paths if len(judgements[path].weights)]
    if not scored_paths:
        raise IRNetError(f"No JSON file in {directory} has a valid judgement.")
    description = "Intrinsic Images in the Wild"
    if num_skipped := len(image_paths) - len(scored_paths):
        description += f"; skipped {num_skipped} with no valid judgement"
    batches = (_read_batch(path, judgements[path], encoding) for path in scored_paths)
    return Dataset(f"{directory} ({description})", len(scored_paths), batches)


def read_judgements(path: Path) -> Judgements:
    """Reads the comparisons that the authors' own WHDR script counts.

    Those have an answer, a positive weight and two points that are on opaque surfaces.
    """
    try:
        content = msgspec.json.decode(path.read_bytes(), type=_JudgementFile)
        return _select_judgements(content)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise IRNetError(
            f"{path} is not a judgement file of Intrinsic Images in the Wild: {error}."
        ) from error


def _select_judgements(content: _JudgementFile) -> Judgements:
    points_by_id = {point.id: point for point in content.intrinsic_points}
    coordinates, darker, weights = [], [], []
    for comparison in content.intrinsic_comparisons:
        weight = comparison.darker_score or 0
        if comparison.darker not in _DARKER_CODES or weight <= 0:
            continue
        points = [_get_point(points_by_id, key) for key in (comparison.point1, comparison.point2)]
        if all(point.opaque for point in points):
            coordinates.append([(point.x, point.y) for point in points])
            darker.append(_DARKER_CODES[comparison.darker])
            weights.append(weight)
    return Judgements(np.reshape(coordinates, (-1, 2, 2)), np.array(darker), np.array(weights))


def _get_point(points_by_id: dict[int, _Point], point_id: int) -> _Point:
    if point_id not in points_by_id:
        raise ValueError(f"point {point_id} is not in intrinsic_points")
    point = points_by_id[point_id]
    if not (0 <= point.x <= 1 and 0 <= point.y <= 1):
        raise ValueError(f"point {point_id} has x={point.x:g}, y={point.y:g}, outside [0, 1]")
    return point


def _read_batch(path: Path, judgements: Judgements, encoding: Encoding) -> Batch:
    luminance, reading = read_luminance(path, encoding=encoding)
    return Batch([path.stem], luminance[None], judgements=judgements, readings={"image": reading})
