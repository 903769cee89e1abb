"""Version 1 of the scene store's format: settings, shards and zarr3 metadata. It does no I/O.

The root group has one group per split. Each holds one array per field of `Render`, and the array
`done`, which has one completion flag per shard.
"""

import dataclasses
import json
import zlib
from typing import Any, NamedTuple

from renders.families import SPLITS
from renders.scene import Render

FORMAT_VERSION = 1
MIN_COUNT = 3  # One scene per split.
MAX_COUNT = 10_000_000
NO_ENGINE = "none"
FLAGS_ARRAY = "done"
FIELDS = Render._fields
METADATA_KEY = "zarr.json"
GROUP_METADATA = {"zarr_format": 3, "node_type": "group"}

_SETTINGS_ATTRIBUTE = "irnet_scenes"
_CHECKSUM_ATTRIBUTE = "irnet_scenes_crc32"
_MAX_SHARD_SCENES = 32
_MAX_SHARD_PIXELS = _MAX_SHARD_SCENES * 256**2
_BYTES_CODEC = {"name": "bytes", "configuration": {"endian": "little"}}
_BLOSC_CODEC = {
    "name": "blosc",
    "configuration": {"cname": "zstd", "clevel": 3, "shuffle": "shuffle"},
}
_CHECKSUM_CODEC = {"name": "crc32c"}


class Shard(NamedTuple):
    """Consecutive scenes of a split that are rendered and written together, one file per field."""

    split: str
    shard_index: int
    scene_indices: range


@dataclasses.dataclass(frozen=True)
class StoreSettings:
    """The values that determine a store's pixels. `str()` gives a one-line summary.

    Attributes:
        count: The number of scenes in all splits together.
        size: The images' side in pixels.
        engine: "jax", "blender", or "none" for arrays from `write_store`.
        family: The scene family, such as "paper"; "custom:" and the name of your own function;
            or "arrays:" and a digest of the arrays.
        seed: The seed from which the scenes are sampled.
        samples: Sky rays per pixel (JAX) or paths per pixel (Blender).
        denoise: Whether Blender's denoiser was applied.

    Example:
        >>> renders.open_store("scenes").settings.counts
        {'train': 1000, 'validation': 50, 'test': 50}
    """

    count: int
    size: int
    engine: str
    family: str
    seed: int
    samples: int
    denoise: bool

    def __str__(self) -> str:
        splits = ", ".join(f"{count} {split}" for split, count in self.counts.items())
        if self.engine == NO_ENGINE:
            return f"{self.count} images ({splits}) of {self.size}x{self.size} pixels, from arrays"
        denoised = ", denoised" if self.denoise else ""
        return (
            f"{self.count} {self.family} scenes ({splits}) of {self.size}x{self.size} pixels, "
            f"{self.engine} engine, {self.samples} samples{denoised}, seed {self.seed}"
        )

    @property
    def counts(self) -> dict[str, int]:
        """The number of scenes in each split: 100:5:5, with at least one in each."""
        num_held_out = max(1, round(self.count * 5 / 110))
        num_train = self.count - 2 * num_held_out
        return dict(zip(SPLITS, (num_train, num_held_out, num_held_out), strict=True))

    @property
    def scenes_per_shard(self) -> int:
        """The number of scenes in a full shard: 32, or fewer above 256x256 pixels."""
        return min(_MAX_SHARD_SCENES, max(1, _MAX_SHARD_PIXELS // self.size**2))


def list_shards(settings: StoreSettings, *splits: str) -> list[Shard]:
    """Returns the shards of `splits`, or of every split, in order."""
    shards = []
    length = settings.scenes_per_shard
    for split in splits or SPLITS:
        scene_indices = range(settings.counts[split])
        for shard_index, start in enumerate(scene_indices[::length]):
            shards.append(Shard(split, shard_index, scene_indices[start : start + length]))
    return shards


def get_shard_key(shard: Shard, array_name: str) -> str:
    """Returns the key of a shard's file in one array, relative to the store's root."""
    image_coordinates = "" if array_name == FLAGS_ARRAY else "/0/0"
    return f"{shard.split}/{array_name}/c/{shard.shard_index}{image_coordinates}"


def build_array_metadata(settings: StoreSettings, split: str, array_name: str) -> dict[str, Any]:
    """Returns the metadata of a new array."""
    if array_name == FLAGS_ARRAY:
        num_shards = len(range(0, settings.counts[split], settings.scenes_per_shard))
        return {"data_type": "bool", "shape": [num_shards], "chunk_grid": _build_chunk_grid([1])}
    image_shape = [settings.size, settings.size]
    sharding = {
        "chunk_shape": [1, *image_shape],
        "codecs": [_BYTES_CODEC, _BLOSC_CODEC, _CHECKSUM_CODEC],
        "index_codecs": [_BYTES_CODEC, _CHECKSUM_CODEC],
    }
    return {
        "data_type": "int32" if array_name == "ids" else "float32",
        "fill_value": -1 if array_name == "ids" else "NaN",
        "shape": [settings.counts[split], *image_shape],
        "dimension_names": ["scene", "row", "column"],
        "chunk_grid": _build_chunk_grid([settings.scenes_per_shard, *image_shape]),
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    }


def encode_root_metadata(settings: StoreSettings) -> str:
    """Returns the root group's zarr.json."""
    record = {"format_version": FORMAT_VERSION, **dataclasses.asdict(settings)}
    attributes = {_SETTINGS_ATTRIBUTE: record, _CHECKSUM_ATTRIBUTE: _compute_checksum(record)}
    return json.dumps(GROUP_METADATA | {"attributes": attributes}, indent=2)


def decode_root_metadata(content: bytes) -> StoreSettings | None:
    """Returns the settings in a root zarr.json, or None if it belongs to another program.

    Raises:
        ValueError: The content is damaged, or has a newer format version.
    """
    try:
        attributes = json.loads(content).get("attributes", {})
        if _SETTINGS_ATTRIBUTE not in attributes:
            return None
        record = attributes[_SETTINGS_ATTRIBUTE]
        version = record["format_version"]
        if version <= FORMAT_VERSION:
            return _decode_settings(record, attributes.get(_CHECKSUM_ATTRIBUTE))
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"its {METADATA_KEY} is damaged ({error}).") from error
    raise ValueError(f"it has format version {version}. Upgrade irnet-jax to open it.")


def _decode_settings(record: dict[str, Any], checksum: int | None) -> StoreSettings:
    # Stores of release 0.1.0 have no checksum.
    if checksum is not None and checksum != _compute_checksum(record):
        raise ValueError("checksum mismatch")
    fields = dataclasses.fields(StoreSettings)
    return StoreSettings(**{field.name: record[field.name] for field in fields})


def _compute_checksum(record: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(record, sort_keys=True).encode())


def _build_chunk_grid(chunk_shape: list[int]) -> dict[str, Any]:
    return {"name": "regular", "configuration": {"chunk_shape": chunk_shape}}
