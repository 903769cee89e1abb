"""The checksum that weights files and checkpoints store."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np


def compute_checksum(tensors: Mapping[str, Any], metadata: Any) -> str:
    """Returns the SHA-256 of JSON `metadata` and of each tensor's name, dtype, shape and bytes."""
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name in sorted(tensors):
        tensor = np.asarray(tensors[name])
        digest.update(f"{name} {tensor.dtype.name} {tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
