"""A run's config.json, and the check that a resumed run has the same settings."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import jax
import msgspec

from irnet_jax.errors import IRNetError
from irnet_jax.training.config import IMAGE_FIELDS, LENGTH_FIELDS, TrainConfig
from irnet_jax.training.image_source import ImageSetSettings
from irnet_jax.version import VERSION
from renders.store import StoreSettings

FORMAT_VERSION = 1
# A store or the initial weights may move, so their contents are compared instead of their paths.
_MUTABLE_FIELDS = (*LENGTH_FIELDS, "checkpoint_every", "data", "init")

SourceSettings = StoreSettings | ImageSetSettings


class Manifest(msgspec.Struct, kw_only=True, frozen=True):
    """The contents of config.json. Runs of release 0.1.0 lack the fields that default to None.

    Attributes:
        config: The fields of `TrainConfig`, with the network resolved.
        store: The settings of the store or the images in `data`.
        stores_in_scenes: The settings of each store or directory of images in `scenes`.
        validation_images: By directory of images, the names of those that are held out.
        initial_images_seen: The images that the `init` weights had been trained on.
        init_checksum: Identifies the `init` weights.
    """

    format_version: int
    irnet_jax: str
    jax: str
    config: dict[str, Any]
    store: dict[str, Any] | None
    stores_in_scenes: dict[str, Any] | None = None
    validation_images: dict[str, list[str]] | None = None
    initial_images_seen: int | None = None
    init_checksum: str | None = None


def create_manifest(config: TrainConfig, stores: Mapping[str, SourceSettings]) -> Manifest:
    """Describes a run with these settings and stores, without its initial weights."""
    store_settings = {name: dataclasses.asdict(settings) for name, settings in stores.items()}
    validation_images = {
        name: store_settings[name].pop("validation_names")
        for name, settings in stores.items()
        if isinstance(settings, ImageSetSettings)
    }
    return Manifest(
        format_version=FORMAT_VERSION,
        irnet_jax=VERSION,
        jax=jax.__version__,
        config=dataclasses.asdict(config),
        store=store_settings[config.data] if config.data else None,
        stores_in_scenes={} if config.data else store_settings,
        validation_images=validation_images,
    )


def encode_manifest(manifest: Manifest) -> bytes:
    """Returns the bytes of config.json."""
    return json.dumps(msgspec.structs.asdict(manifest), indent=2).encode()


def decode_manifest(content: bytes, path: str) -> Manifest:
    """Parses the config.json at `path`."""
    try:
        fields = msgspec.json.decode(content)
        is_newer = fields["format_version"] > FORMAT_VERSION
        if not is_newer:
            return msgspec.convert(fields, Manifest)
    except (msgspec.MsgspecError, KeyError, TypeError, RecursionError) as error:
        raise IRNetError(f"{path} does not describe a run. Choose another directory.") from error
    raise IRNetError(f"{path} has format version {fields['format_version']}. Upgrade irnet-jax.")


def find_changed_settings(stored: Manifest, requested: Manifest) -> dict[str, tuple[Any, Any]]:
    """Returns the stored and requested value of each setting that may not change, but has."""
    if stored.stores_in_scenes is None:
        stored = msgspec.structs.replace(stored, stores_in_scenes=requested.stores_in_scenes)
    stored_settings = _get_fixed_settings(stored)
    return {
        name: (stored_settings.get(name), value)
        for name, value in _get_fixed_settings(requested).items()
        if stored_settings.get(name) != value
    }


def _get_fixed_settings(manifest: Manifest) -> dict[str, Any]:
    # Runs of release 0.1.0 lack these settings.
    config = {name: getattr(TrainConfig, name) for name in IMAGE_FIELDS} | manifest.config
    fixed = {name: value for name, value in config.items() if name not in _MUTABLE_FIELDS}
    return fixed | {"store": manifest.store} | (manifest.stores_in_scenes or {})
