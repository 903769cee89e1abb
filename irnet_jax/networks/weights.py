"""Weights files: safetensors whose metadata describes the network and holds a checksum."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy
from flax import nnx

from irnet_jax.errors import IRNetError
from irnet_jax.networks.checksum import compute_checksum
from irnet_jax.networks.registry import (
    ARCHITECTURES,
    NetworkFactory,
    NetworkSpec,
    create_abstract_network,
)
from irnet_jax.networks.state import flatten_state, merge_state
from irnet_jax.paths import read_bytes, resolve_location

FORMAT_VERSION = 1
FILE_NAME = "weights.safetensors"
PRETRAINED_NAMES = ("irnet",)
PRETRAINED_DIRECTORY = Path(__file__).parent.parent / "shipped"

_INFO_KEY = "irnet_weights"
_CHECKSUM_KEY = "irnet_sha256"
# safetensors.numpy writes bfloat16 but does not read it.
_DTYPES: dict[str, Any] = {
    "BOOL": np.bool_,
    "BF16": jnp.bfloat16,
    "C64": np.complex64,
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


@dataclasses.dataclass(frozen=True)
class WeightsInfo:
    """The metadata of a weights file. `size` is the side of the training images in pixels."""

    name: str
    version: str
    network: str
    width: int
    depth: int
    size: int
    images_seen: int

    @property
    def spec(self) -> NetworkSpec:
        """The architecture that the tensors belong to."""
        return NetworkSpec(self.network, self.width, self.depth)


class Weights(NamedTuple):
    """The contents of a weights file."""

    tensors: Mapping[str, Any]
    info: WeightsInfo


def read_weights_file(model: str | os.PathLike[str]) -> tuple[Path | str, bytes]:
    """Returns the location and content of a pretrained model's, a run's or the named file."""
    is_pretrained = model in PRETRAINED_NAMES
    location = PRETRAINED_DIRECTORY / f"{model}.safetensors" if is_pretrained else model
    for candidate in map(resolve_location, (location, f"{os.fspath(location) or '.'}/{FILE_NAME}")):
        if (content := read_bytes(candidate)) is not None:
            return candidate, content
    raise IRNetError(
        f"No model {os.fspath(model)!r}: expected a model's name, a weights file, or the "
        "directory of a run that has reached its first checkpoint."
    )


def serialize_weights(weights: Weights) -> bytes:
    """Returns the bytes of a weights file."""
    tensors = {name: np.array(tensor, order="C") for name, tensor in weights.tensors.items()}
    fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(weights.info)}
    metadata = {_INFO_KEY: json.dumps(fields), _CHECKSUM_KEY: compute_checksum(tensors, fields)}
    return safetensors.numpy.save(tensors, metadata=metadata)


def read_weights(model: str | os.PathLike[str]) -> Weights:
    """Reads a weights file, and verifies its checksum if it has one."""
    path, content = read_weights_file(model)
    try:
        tensors = {
            name: np.frombuffer(tensor["data"], _DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
            for name, tensor in safetensors.deserialize(content)
        }
        # The library returns metadata only for local files. The header follows its 8-byte length.
        header_length = int.from_bytes(content[:8], "little")
        metadata = json.loads(content[8 : 8 + header_length])["__metadata__"]
        fields = json.loads(metadata[_INFO_KEY])
        version = fields["format_version"]
        is_newer = version > FORMAT_VERSION
        if not is_newer:
            info = WeightsInfo(**{k: v for k, v in fields.items() if k != "format_version"})
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise IRNetError(f"{path} is not an irnet-jax weights file, or is damaged.") from error
    if is_newer:
        raise IRNetError(f"{path} has format version {version}. Upgrade irnet-jax to open it.")
    if _CHECKSUM_KEY in metadata and metadata[_CHECKSUM_KEY] != compute_checksum(tensors, fields):
        raise IRNetError(
            f"{path} is damaged: its checksum does not match. If it belongs to a run, the run's "
            "training command writes it again from the last checkpoint."
        )
    return Weights(tensors, info)


def load_weights_into(network: nnx.Module, weights: Weights, *, strict: bool = True) -> Any:
    """Returns a copy of `network` that holds `weights`, in evaluation mode.

    Unless `strict`, the tensor names of either may be a superset of the other's. Tensors missing
    from `weights` then keep their values in `network`.
    """
    parameters, buffers = flatten_state(network)
    expected = parameters | buffers
    tensors = weights.tensors
    if not strict and (expected.keys() > tensors.keys() or expected.keys() < tensors.keys()):
        tensors = {name: tensors.get(name, tensor) for name, tensor in expected.items()}
    if _get_shapes(expected) != _get_shapes(tensors):
        info = weights.info
        raise IRNetError(
            f"The weights {info.name} {info.version} ({info.network} network, width {info.width}, "
            f"depth {info.depth}) do not fit this network's layers."
        )
    on_device = {name: jnp.asarray(tensors[name], expected[name].dtype) for name in expected}
    return merge_state(network, on_device, training=False)


def load_network(
    model: str | os.PathLike[str], factory: NetworkFactory | None = None
) -> tuple[Any, WeightsInfo]:
    """Loads a trained network. A user's own needs its `factory`: a file never names code to run."""
    weights = read_weights(model)
    if factory:
        network = factory(rngs=nnx.Rngs(0))
    elif weights.info.network in ARCHITECTURES:
        network = create_abstract_network(weights.info.spec)
    else:
        raise IRNetError(
            f"{os.fspath(model)} holds weights for {weights.info.network!r}, which is not built "
            "in. Pass network to name its constructor.",
            parameter="network",
        )
    return load_weights_into(network, weights), weights.info


def _get_shapes(tensors: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(tensor) for name, tensor in tensors.items()}
