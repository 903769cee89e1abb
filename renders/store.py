"""Reads and writes scene stores through tensorstore.

A shard's completion flag is written after its images and deleted before them, so an interruption
at any moment leaves the shard either complete or unflagged.
"""

__lazy_modules__ = ["renders"]

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorstore as ts

from renders import engines, store_format
from renders.errors import RenderError, check_choice
from renders.families import FAMILIES, SPLITS, draw
from renders.key_value_store import open_key_value_store, summarize_error
from renders.scene import GeometryRender, Render
from renders.store_format import FIELDS, FLAGS_ARRAY, METADATA_KEY, Shard, StoreSettings

Address = str | os.PathLike[str]
type SceneSelection = slice | Sequence[int] | np.ndarray

_NUM_DROPPED_BITS = 11
_REPAIR_ADVICE = "Run the same `irnet render` command again to repair it."
_DAMAGE_STATUS_CODES = (
    "DATA_LOSS",
    "FAILED_PRECONDITION",
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "OUT_OF_RANGE",
)


class DamagedStoreError(RenderError):
    """A file of the store is absent, or fails its checksum or decoding."""


class Store:
    """An open scene store, from `open_store` or `render_store`.

    Attributes:
        address: The directory or URL.
        settings: The values that determine its pixels.

    Example:
        >>> store = renders.open_store("scenes")
        >>> store.settings.family
        'paper'
    """

    def __init__(self, address: Address, settings: StoreSettings, *, create: bool = False) -> None:
        self.address = os.fspath(address)
        self.settings = settings
        self._root = _open_root(address)
        names = [(split, array_name) for split in SPLITS for array_name in (*FIELDS, FLAGS_ARRAY)]
        advice = "If that file exists, delete it. Then run the same `irnet render` command again."
        with _translate_errors(address, damage_advice=advice):
            futures = {name: self._open_array(*name, create=create) for name in names}
            self._arrays = {name: future.result() for name, future in futures.items()}

    def read(self, split: str, scenes: SceneSelection = slice(None)) -> Render:
        """Reads scenes of a split, and verifies their checksums.

        Args:
            split: "train", "validation" or "test".
            scenes: A slice, or a sequence of scene indices. The default is the whole split.

        Returns:
            NumPy arrays of shape [scenes, size, size].

        Raises:
            RenderError: An argument is out of range, or the scenes are missing or damaged.

        Example:
            >>> images = store.read("test", slice(10))
        """
        return Render(*self.read_fields(split, scenes, FIELDS))

    def read_fields(self, split: str, scenes: SceneSelection, names: Sequence[str]) -> list[Any]:
        """Reads only some fields of `Render`, which is faster than `read`.

        Args:
            split: "train", "validation" or "test".
            scenes: A slice, or a sequence of scene indices.
            names: Field names, such as "luminance".

        Returns:
            One NumPy array of shape [scenes, size, size] for each name.

        Raises:
            RenderError: An argument is out of range, or the scenes are missing or damaged.

        Example:
            >>> (reflectance,) = store.read_fields("train", [3, 5], ["reflectance"])
        """
        check_choice("split", split, SPLITS)
        for name in names:
            check_choice("names", name, FIELDS)
        indices = _resolve_indices(scenes, self.settings.counts[split])
        with _translate_errors(self.address, damage_advice=_REPAIR_ADVICE):
            futures = [self._arrays[split, name][indices].read() for name in names]
            return [future.result() for future in futures]

    def render_geometry(self, split: str, scenes: SceneSelection = slice(None)) -> GeometryRender:
        """Renders the depth and normals of stored scenes, with the store's engine.

        They are not stored, because a scene's family, split, seed and index determine them.

        Args:
            split: "train", "validation" or "test".
            scenes: A slice, or a sequence of scene indices. The default is the whole split.

        Returns:
            NumPy arrays, aligned with those of `read`.

        Raises:
            RenderError: An argument is out of range, or the store's family is not "paper",
                "varied" or "furnished".

        Example:
            >>> depth = store.render_geometry("test", [0, 1]).depth
        """
        check_choice("split", split, SPLITS)
        settings = self.settings
        if settings.family not in FAMILIES:
            raise RenderError(
                f"Depth and normals need a store of the family {', '.join(FAMILIES)}; "
                f"{self.address} holds {settings.family}."
            )
        indices = _resolve_indices(scenes, settings.counts[split])
        shape = (len(indices), settings.size, settings.size)
        batch = GeometryRender(
            np.empty(shape, np.float32),
            np.empty((*shape, 3), np.float32),
            np.empty(shape, np.int32),
        )
        for row, index in enumerate(indices.tolist()):
            scene = draw(settings.family, split, settings.seed, index)
            images = engines.render_geometry(scene, engine=settings.engine, size=settings.size)
            for field, image in zip(batch, images, strict=True):
                field[row] = image
        return batch

    def count_missing_scenes(self) -> int:
        """Counts the scenes that are not yet rendered, or whose files are lost. Reads no images.

        Returns:
            0 for a complete store.

        Raises:
            RenderError: The store cannot be reached.

        Example:
            >>> renders.render_store("scenes", 1100, part=(1, 2)).count_missing_scenes()
            524
        """
        return sum(len(shard.scene_indices) for shard in find_missing_shards(self))

    def _open_array(self, split: str, array_name: str, *, create: bool) -> ts.Future:
        kvstore = self._root / f"{split}/{array_name}/"
        metadata = store_format.build_array_metadata(self.settings, split, array_name)
        if not create or kvstore.read(METADATA_KEY).result().state != "missing":
            # An existing array keeps its codecs, which in release 0.1.0 had no chunk checksum.
            metadata.pop("codecs", None)
        spec = {
            "driver": "zarr3",
            "kvstore": kvstore.spec().to_json(),
            "metadata": metadata,
            "fill_missing_data_reads": array_name == FLAGS_ARRAY,
        }
        return ts.open(spec, open=True, create=create, read=True, write=create)


def open_store(address: Address) -> Store:
    """Opens a complete store for reading.

    Args:
        address: A directory, or a tensorstore URL such as `gs://bucket/scenes`.

    Returns:
        The store.

    Raises:
        RenderError: There is no store at `address`, or it is unfinished, has lost files or has a
            newer format version.

    Example:
        >>> images = renders.open_store("scenes").read("test")
    """
    settings = _read_settings(_open_root(address), address)
    if settings is None:
        raise RenderError(f"There is no scene store at {address}. Make one with `irnet render`.")
    store = Store(address, settings)
    if num_missing := store.count_missing_scenes():
        raise RenderError(
            f"{address} is unfinished or has lost files: {num_missing} of its {settings.count} "
            "scenes are missing. Run the same `irnet render` command again, or its other parts."
        )
    return store


def create_store(address: Address, settings: StoreSettings) -> Store:
    """Creates a store, or opens one with the same settings, for writing.

    Many processes may call it at once.
    """
    root = _open_root(address)
    if _read_settings(root, address) is None:
        with _translate_errors(address):
            if not root.list().result():
                _write_if_absent(root, METADATA_KEY, store_format.encode_root_metadata(settings))
    stored_settings = _read_settings(root, address)
    if stored_settings is None:
        raise RenderError(f"{address} holds other files. Choose a new or empty directory.")
    if stored_settings != settings:
        differences = ", ".join(
            f"{name} {stored_value} (not {getattr(settings, name)})"
            for name, stored_value in dataclasses.asdict(stored_settings).items()
            if stored_value != getattr(settings, name)
        )
        raise RenderError(f"{address} was made with {differences}. Use those, or another address.")
    with _translate_errors(address):
        group_metadata = json.dumps(store_format.GROUP_METADATA)
        for split in SPLITS:
            _write_if_absent(root, f"{split}/{METADATA_KEY}", group_metadata)
    return Store(address, settings, create=True)


def find_missing_shards(store: Store) -> list[Shard]:
    """Returns the shards that have no completion flag or lack a file."""
    shards = store_format.list_shards(store.settings)
    # Flags come first, so that a shard that another process completes meanwhile is not "lost".
    flags = {split: _read_flags(store, split) for split in SPLITS}
    keys = _list_keys(store._root)

    def is_complete(shard: Shard) -> bool:
        if not flags[shard.split][shard.shard_index]:
            return False
        expected_keys = {store_format.get_shard_key(shard, field) for field in FIELDS}
        return keys is None or expected_keys <= keys

    return [shard for shard in shards if not is_complete(shard)]


def verify_shard(store: Store, shard: Shard) -> bool:
    """Returns whether all of a shard's images decode and match their checksums."""
    try:
        store.read(shard.split, shard.scene_indices)
    except DamagedStoreError:
        return False
    return True


def delete_shard(store: Store, shard: Shard) -> None:
    """Deletes a shard's completion flag, and then its images."""
    with _translate_errors(store.address):
        for array_name in (FLAGS_ARRAY, *FIELDS):
            store._root.write(store_format.get_shard_key(shard, array_name), None).result()


def write_shard(store: Store, shard: Shard, images: Render) -> None:
    """Writes a whole shard's images, and then its completion flag."""
    images = images._replace(
        luminance=_round_mantissa(images.luminance), ambient=_round_mantissa(images.ambient)
    )
    rows = slice(shard.scene_indices.start, shard.scene_indices.stop)
    with _translate_errors(store.address):
        futures = [
            store._arrays[shard.split, name][rows].write(image)
            for name, image in images._asdict().items()
        ]
        for future in futures:
            future.result()
        store._arrays[shard.split, FLAGS_ARRAY][shard.shard_index].write(True).result()


def _resolve_indices(scenes: SceneSelection, num_scenes: int) -> np.ndarray:
    if isinstance(scenes, slice):
        return np.arange(*scenes.indices(num_scenes))
    indices = np.asarray(scenes)
    is_integer_vector = indices.ndim == 1 and (indices.size == 0 or indices.dtype.kind in "iu")
    if not is_integer_vector or np.any((indices < -num_scenes) | (indices >= num_scenes)):
        raise RenderError(
            f"scenes must be a slice or a sequence of integers below {num_scenes}, got {indices}.",
            parameter="scenes",
        )
    return indices.astype(np.int64) % num_scenes


def _read_flags(store: Store, split: str) -> list[bool]:
    """Returns a split's completion flags, with False for one that cannot be decoded."""

    def read_range(flags: ts.TensorStore) -> list[bool]:
        try:
            with _translate_errors(store.address, damage_advice=_REPAIR_ADVICE):
                return flags.read().result().tolist()
        except DamagedStoreError:
            if flags.size == 1:
                return [False]
        middle = flags.origin[0] + flags.size // 2
        return read_range(flags[:middle]) + read_range(flags[middle:])

    return read_range(store._arrays[split, FLAGS_ARRAY])


def _list_keys(root: ts.KvStore) -> set[str] | None:
    """Returns None where listing is unsupported or forbidden. Reads still detect lost files."""
    try:
        return {key.decode(errors="replace") for key in root.list().result()}
    except ValueError:
        return None


def _open_root(address: Address) -> ts.KvStore:
    with _translate_errors(address):
        return open_key_value_store(address)


def _read_settings(root: ts.KvStore, address: Address) -> StoreSettings | None:
    with _translate_errors(address):
        metadata = root.read(METADATA_KEY).result()
        if metadata.state == "missing":
            return None
        return store_format.decode_root_metadata(metadata.value)


def _write_if_absent(root: ts.KvStore, key: str, content: str) -> None:
    existing = root.read(key).result()
    if existing.state == "missing":
        root.write(key, content, if_equal=existing.stamp.generation).result()


@contextlib.contextmanager
def _translate_errors(address: Address, *, damage_advice: str | None = None) -> Iterator[None]:
    """Converts tensorstore's ValueError to a `RenderError` that names `address`."""
    try:
        yield
    except ValueError as error:
        reason = summarize_error(error)
        if damage_advice is not None and reason.startswith(_DAMAGE_STATUS_CODES):
            raise DamagedStoreError(
                f"The store at {address} is damaged or has lost files ({reason}). {damage_advice}"
            ) from error
        raise RenderError(f"Cannot use the store at {address}: {reason}") from error


def _round_mantissa(image: Any) -> np.ndarray:
    """Keeps 13 significant bits (an error of at most 0.012%), so that the image compresses well."""
    bits = np.asarray(image, np.float32).view(np.uint32)
    rounded_bits = bits + (1 << (_NUM_DROPPED_BITS - 1))
    return (rounded_bits >> _NUM_DROPPED_BITS << _NUM_DROPPED_BITS).view(np.float32)
