"""Exports a run's weights in half precision, as the package ships them.

    python -m experiments.lightness.ship RUN irnet_jax/shipped/irnet.safetensors VERSION

The file's stem becomes the weights' name. The files in recipes/ train the shipped ones.
"""

import dataclasses
from pathlib import Path

import numpy as np
import typer

from irnet_jax.networks.weights import Weights, read_weights, serialize_weights
from renders.outputs import write_atomically

MAX_BYTES = {"irnet": 30_000_000}


def export_weights(run: Path, file: Path, version: str, size: int | None = None) -> None:
    """Writes the weights of `run` to `file`. `size` replaces the run's as the working size."""
    tensors, info = read_weights(run)
    halved = {name: _to_half_precision(tensor) for name, tensor in tensors.items()}
    info = dataclasses.replace(info, name=file.stem, version=version, size=size or info.size)
    content = serialize_weights(Weights(halved, info))
    if len(content) > MAX_BYTES.get(file.stem, len(content)):
        raise SystemExit(
            f"{file} would have {len(content):,} bytes, over {MAX_BYTES[file.stem]:,}."
        )
    with write_atomically(file) as temporary_path:
        temporary_path.write_bytes(content)


def _to_half_precision(tensor: np.ndarray) -> np.ndarray:
    """Converts kernels. Vectors are small, and batch-norm variances can exceed float16's range."""
    return tensor.astype(np.float16) if tensor.ndim > 1 else tensor


if __name__ == "__main__":
    typer.run(export_weights)
