"""Creates a `Model` from a name, a weights file, an NNX module or a function."""

from __future__ import annotations

__lazy_modules__ = ["irnet_jax.networks.weights"]

import dataclasses
import functools
import inspect
import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax

from irnet_jax.errors import IRNetError, check_integer, check_number
from irnet_jax.models.classical import CLASSICAL_MODELS
from irnet_jax.models.model import Model, ModelFn
from irnet_jax.models.network_function import NetworkFunction, split_module
from irnet_jax.networks.weights import PRETRAINED_NAMES, load_network
from irnet_jax.plugins import import_callable

ModelName = str | os.PathLike[str]
ModelLike = Model | ModelFn | ModelName


def load(model: ModelName, *, network: Callable[..., Any] | None = None, **options: Any) -> Model:
    """Loads a lightness model by name.

    Args:
        model: "irnet" (the pretrained network); a run directory or a weights file; "constant",
            "luminance", "retinex", "dakin-bex", "odog", "lodog", "flodog" or "highpass"; or
            "module:function".
        network: For the weights of your own network, the factory that `train` was given.
        **options: Keyword arguments of a classical model, such as `pixels_per_degree`, or of
            "module:function". A network takes `rescale=False`, to process images at their own
            size instead of near its training size.

    Returns:
        The model, a function of linear luminance `[..., height, width]`.

    Raises:
        IRNetError: There is no such model, its file is damaged, or an option does not apply.

    Example:
        >>> model = irnet_jax.load("odog", pixels_per_degree=8)
        >>> model(np.ones((32, 32))).shape
        (32, 32)
    """
    name = _normalize_name(model)
    if name in CLASSICAL_MODELS:
        _check_no_network(name, network)
        return _load_classical_model(name, options)
    if _is_import_path(name):
        _check_no_network(name, network)
        return Model(name, functools.partial(import_callable(name), **options))
    return _load_trained_network(name, network, options)


def load_models(
    names: Sequence[ModelName], *, network: Callable[..., Any] | None = None
) -> list[Model]:
    """Loads several models. `network` applies to those that are a user's weights."""
    if network is None:
        return [load(name) for name in names]
    user_weights = [name for name in names if _is_user_weights(_normalize_name(name))]
    if not user_weights:
        _check_no_network(", ".join(map(str, names)), network)
    return [load(name, network=network if name in user_weights else None) for name in names]


def from_network(network: Any, *, name: str = "network", size: int | None = None) -> Model:
    """Wraps an NNX module as a model.

    Args:
        network: Maps luminance `[batch, height, width]` to reflectance of that shape.
        name: The model's name in results.
        size: The side of the training images, in pixels. If given, the network processes every
            image at about `size`² pixels, and the output is resampled to the image's size.

    Returns:
        A model that runs `network` in evaluation mode, with its output clipped to [0, 1].

    Raises:
        IRNetError: `size` is not a positive integer.

    Example:
        >>> network = irnet_jax.CompactNet(rngs=nnx.Rngs(0))
        >>> irnet_jax.from_network(network, name="untrained", size=128).name
        'untrained'
    """
    if size is not None:
        check_integer("size", size, minimum=1)
    function = NetworkFunction(*split_module(network), size)
    return Model(name, function, gives_reflectance=True, takes_batches=True)


def as_model(model: ModelLike) -> Model:
    """Converts what the experiments accept: a `Model`, a function, or a name for `load`."""
    if isinstance(model, Model):
        return model
    if callable(model):
        return Model(getattr(model, "__name__", type(model).__name__), model)
    return load(model)


def share_shapes(model: Model) -> Model:
    """Returns a model that compiles a network for a few shapes only. It is not traceable."""
    if not isinstance(model.function, NetworkFunction):
        return model
    return dataclasses.replace(model, function=model.function.apply_at_shared_shape)


def _normalize_name(model: ModelName) -> str:
    """Built-in names are case-insensitive, and a `PathLike` always means a file or directory."""
    name = os.fspath(model)
    if isinstance(model, os.PathLike):
        return name if "://" in name else os.path.abspath(name)
    if _is_import_path(name):
        return name
    is_built_in = name.lower() in CLASSICAL_MODELS or name.lower() in PRETRAINED_NAMES
    return name.lower() if is_built_in else name


def _is_import_path(name: str) -> bool:
    module, separator, attribute = name.partition(":")
    parts = f"{module}.{attribute}".split(".")
    return bool(separator) and all(part.isidentifier() for part in parts)


def _is_user_weights(name: str) -> bool:
    return not (name in CLASSICAL_MODELS or _is_import_path(name) or name in PRETRAINED_NAMES)


def _load_classical_model(name: str, options: Mapping[str, Any]) -> Model:
    spec = CLASSICAL_MODELS[name]
    _, *option_names = inspect.signature(spec.function).parameters
    _check_option_names(name, options, option_names)
    for key, value in options.items():
        _check_option_value(key, value, spec.option_minimums.get(key, -math.inf))
    settings = [f"{key}={value}" for key, value in options.items()]
    options = {key: value for key, value in options.items() if value is not None}
    return Model(
        " ".join([name, *settings]),
        functools.partial(spec.function, **options),
        gives_reflectance=spec.gives_reflectance,
        takes_batches=True,
        output_scale=spec.output_scale,
        max_pixels=spec.max_pixels,
    )


def _load_trained_network(
    name: str, factory: Callable[..., Any] | None, options: Mapping[str, Any]
) -> Model:
    _check_option_names(name, options, ["rescale"])
    network, info = load_network(name, factory)
    label = f"{info.name} {info.version}"
    full_name = f"{label} ({info.network} network, {info.images_seen:,} images seen)"
    size = info.size if options.get("rescale", True) else None
    model = from_network(network, name=full_name, size=size)
    return dataclasses.replace(model, label=label)


def _check_no_network(name: str, network: Callable[..., Any] | None) -> None:
    if network is not None:
        raise IRNetError(
            f"network applies only to your own run directory or weights file, not to {name}.",
            parameter="network",
        )


def _check_option_names(name: str, options: Collection[str], valid_names: Sequence[str]) -> None:
    for key in options:
        if key not in valid_names:
            choices = ", ".join(valid_names) or "none"
            raise IRNetError(f"{name} has no option {key!r}. It has: {choices}.", parameter=key)


def _check_option_value(key: str, value: Any, minimum: float) -> None:
    """None selects the default. An option whose minimum is an `int` must be an integer."""
    if value is None or isinstance(value, jax.core.Tracer):
        return
    if isinstance(minimum, int):
        check_integer(key, value, minimum=minimum)
    else:
        check_number(key, value, minimum=minimum)
