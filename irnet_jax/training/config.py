"""Training settings and their presets. The flags of `irnet train` are generated from the fields."""

__lazy_modules__ = ["irnet_jax.datasets"]

import dataclasses
import os
import tomllib
import typing
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from irnet_jax.datasets import is_image_directory
from irnet_jax.errors import IRNetError

LENGTH_FIELDS = ("steps", "minutes", "epochs")
NETWORK_FIELDS = ("network", "width", "depth")
TRACING_FIELDS = ("scenes", "count", "reuse", "pool")
"""The settings that apply only without `data`."""
IMAGE_FIELDS = ("encoding", "validation_fraction")
"""The settings that apply only to a directory of images."""


def _define_field(default: Any, description: str, **bounds: float) -> Any:
    """Declares a setting. `bounds` are the `ge`, `gt` and `le` of `msgspec.Meta`."""
    return dataclasses.field(default=default, metadata={"help": description, "bounds": bounds})


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Every setting of a run. `configure` creates one, and `irnet train --help` lists the fields.

    A `network`, `width` or `depth` of None stands for that of the `init` weights.

    Raises:
        IRNetError: A value has the wrong type or is out of range, or two settings conflict.

    Example:
        >>> TrainConfig(steps=100, batch=16).learning_rate
        0.002
    """

    # The field names are stored in each run's config.json, and must not change.
    network: str | None = _define_field(
        "compact", "The architecture: compact, filling, paper, unet, or yours as module:callable."
    )
    width: int | None = _define_field(32, "Channels at the network's finest level.", ge=4, le=512)
    depth: int | None = _define_field(
        2, "Poolings in the paper network; attention blocks in the others.", ge=1, le=16
    )
    init: str | None = _define_field(
        None, "Initial weights: a pretrained model's name, a run directory or a weights file."
    )

    data: str | None = _define_field(
        None,
        "A scene store, or a directory of pairs such as a.png and a_reflectance.png. Without it, "
        "scenes are rendered on the device.",
    )
    scenes: str = _define_field(
        "paper",
        "Without data: families that alternate, as paper,varied. A ./path is a store or images.",
    )
    size: int = _define_field(
        256, "The training images' side in pixels. A store has its own.", ge=16, le=1024
    )
    count: int | None = _define_field(
        None, "Without data: training scenes per family (default: unlimited).", ge=1, le=2**30
    )
    reuse: int = _define_field(
        4, "Without data: the data echoing factor, or uses of each render.", ge=1, le=2**20
    )
    pool: int = _define_field(
        2048, "Without data: the render cache's size in scenes, for reuse.", ge=1, le=2**30
    )
    encoding: Literal["auto", "srgb", "linear"] = _define_field(
        "auto", "For a directory of images: their transfer function, as in `irnet evaluate`."
    )
    validation_fraction: float = _define_field(
        0.1, "For a directory of images: the proportion that is held out, by seed.", gt=0, le=0.5
    )
    augment: Literal["none", "relight", "camera", "harsh"] = _define_field(
        "camera",
        "relight mirrors and rebalances sky and lights; camera adds noise, blur and indirect "
        "light; harsh adds a path tracer's noise and denoising artefacts.",
    )

    steps: int | None = _define_field(None, "Train for this many steps.", ge=1, le=2**31 - 1)
    minutes: float | None = _define_field(
        None, "Train for this many minutes, compilation included.", gt=0, le=1e7
    )
    epochs: float | None = _define_field(
        None, "Train for this many passes over the scenes, each used `reuse` times.", gt=0, le=1e7
    )
    batch: int = _define_field(8, "The batch size, summed over all devices.", ge=1, le=65536)
    loss: Literal["rms", "mse", "multiscale"] = _define_field(
        "rms", "The error per image. multiscale adds gradient terms of the log error to rms."
    )
    optimizer: Literal["muon", "adam"] = _define_field("muon", "The optimiser.")
    learning_rate: float = _define_field(2e-3, "The peak learning rate.", gt=0, le=1e6)
    warmup: int = _define_field(100, "Steps over which the learning rate rises.", ge=0)
    cooldown: float = _define_field(
        0.7, "The final fraction of the run, over which the learning rate falls to 0.", ge=0, le=1
    )
    weight_decay: float = _define_field(
        0.02, "Decoupled for muon; an L2 penalty for adam.", ge=0, le=1e6
    )
    precision: Literal["auto", "float32", "bfloat16"] = _define_field(
        "auto", "The computation's dtype. auto is bfloat16 on an accelerator and float32 on a CPU."
    )
    seed: int = _define_field(0, "Seeds the weights, scenes and scene order.", ge=0, le=2**32 - 1)

    checkpoint_every: int = _define_field(1000, "Steps between validations and checkpoints.", ge=1)
    validation_count: int = _define_field(
        128, "The maximum number of validation scenes.", ge=1, le=8192
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = _validate_field(field, getattr(self, field.name))
            object.__setattr__(self, field.name, value)
        if sum(getattr(self, name) is not None for name in LENGTH_FIELDS) > 1:
            raise IRNetError("Give only one of steps, minutes and epochs.", parameter=LENGTH_FIELDS)
        has_stores_only = self.data or all(map(is_store_name, self.source_names))
        if self.epochs and not (has_stores_only or self.count):
            raise IRNetError(
                "epochs needs a store (data) or a number of scenes (count).",
                parameter=("epochs", "data", "count"),
            )

    @property
    def source_names(self) -> list[str]:
        """The stores and families that supply successive batches, in order."""
        return [self.data] if self.data else [name.strip() for name in self.scenes.split(",")]

    def find_image_directories(self) -> list[str]:
        """Returns the `source_names` that are directories of image files."""
        paths = [name for name in self.source_names if self.data or is_store_name(name)]
        return list(filter(is_image_directory, paths))


def is_store_name(name: str) -> bool:
    """Returns whether an entry of `scenes` is a store's path or URL, not a family."""
    return "/" in name or os.sep in name


def _validate_field(field: dataclasses.Field[Any], value: Any) -> Any:
    expected_type: Any = field.type
    if typing.get_origin(expected_type) is Literal:
        choices = typing.get_args(expected_type)
        if (choice := str(value).lower()) not in choices:
            message = f"{field.name} must be one of {', '.join(choices)}, got {value!r}."
            raise IRNetError(message, parameter=field.name)
        return choice
    expected_type, *optional = typing.get_args(expected_type) or (expected_type,)
    if value is None and optional:
        return None
    constraints = msgspec.Meta(**field.metadata["bounds"])
    try:
        return msgspec.convert(value, Annotated[expected_type, constraints])
    except msgspec.ValidationError as error:
        message = f"{field.name} cannot be {value!r}. {error}."
        raise IRNetError(message, parameter=field.name) from error


PRESETS: dict[str, dict[str, Any]] = {
    "compact": {"steps": 9000},
    "paper": {
        "network": "paper",
        "depth": 4,
        "count": 100_000,
        "reuse": 1,
        "augment": "none",
        "epochs": 7,
        "batch": 5,
        "loss": "mse",
        "optimizer": "adam",
        "learning_rate": 1e-3,
        "warmup": 0,
        "cooldown": 1.0,
        "weight_decay": 0.0,
        "checkpoint_every": 5000,
    },
    "unet": {
        "network": "unet",
        "width": 48,
        "depth": 8,
        "scenes": "paper,sculpted,deferred,paper,sculpted,deferred,paper,sculpted",
        "reuse": 8,
        "pool": 16384,
        "augment": "harsh",
        "steps": 16384,
        "batch": 64,
        "loss": "multiscale",
        "learning_rate": 1.5e-3,
        "warmup": 150,
        "cooldown": 0.8,
        "weight_decay": 0.05,
        "checkpoint_every": 2000,
    },
}


def configure(
    preset: str | None = None, file: str | os.PathLike[str] | None = None, **settings: Any
) -> TrainConfig:
    """Merges a preset, a TOML file and keyword settings, each overriding the one before.

    Args:
        preset: "compact" (the default), "paper" or "unet".
        file: A TOML file whose keys are `preset` and the fields of `TrainConfig`.
        **settings: Fields of `TrainConfig`. None leaves a setting unchanged. With `init`, the
            network, its width and its depth default to those of the weights.

    Returns:
        The validated settings.

    Raises:
        IRNetError: The file is unreadable, or a setting is unknown or invalid.

    Example:
        >>> configure("paper", batch=10).batch
        10
    """
    file_settings = _read_settings(file) if file else {}
    file_preset = file_settings.pop("preset", "compact")
    preset = str(preset or file_preset).lower()
    if preset not in PRESETS:
        message = f"preset must be one of {', '.join(PRESETS)}, got {preset!r}."
        raise IRNetError(message, parameter="preset")
    keyword_settings = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in settings.items()
        if value is not None
    }
    explicit = file_settings | keyword_settings
    field_names = [field.name for field in dataclasses.fields(TrainConfig)]
    for name in explicit:
        if name not in field_names:
            known = ", ".join(field_names)
            raise IRNetError(f"Unknown setting {name!r}. The settings are {known}.")
        if name in TRACING_FIELDS and explicit.get("data"):
            message = f"{name} applies only without a store or images; remove it, or remove data."
            raise IRNetError(message, parameter=(name, "data"))

    merged = dict(PRESETS[preset])
    if explicit.get("init"):
        merged |= dict.fromkeys(NETWORK_FIELDS)
    for overrides in (file_settings, keyword_settings):
        if any(name in overrides for name in LENGTH_FIELDS):
            merged |= dict.fromkeys(LENGTH_FIELDS)
        merged |= overrides
    config = TrainConfig(**merged)
    if not config.find_image_directories():
        _check_no_image_settings(explicit)
    return config


def _check_no_image_settings(explicit: dict[str, Any]) -> None:
    if explicit.get("data") and "size" in explicit:
        message = "size applies only without a store, and data is no directory of images."
        raise IRNetError(message, parameter=("size", "data"))
    for name in IMAGE_FIELDS:
        if name in explicit:
            message = f"{name} applies only to image files, and data is no directory of images."
            raise IRNetError(message, parameter=(name, "data"))


def _read_settings(file: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        table = tomllib.loads(Path(file).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise IRNetError(f"Cannot read {file} as UTF-8 TOML: {error}") from error
    settings = {name.lower().replace("-", "_"): value for name, value in table.items()}
    if len(settings) < len(table):
        raise IRNetError(f"{file} gives a setting twice, in different spellings.")
    return settings
