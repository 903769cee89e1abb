"""The names in a run directory, and the order in which they may reach an object store."""

from pathlib import PurePosixPath

from irnet_jax.networks import weights

LOCK_NAME = ".lock"
MANIFEST_NAME = "config.json"
METRICS_NAME = "metrics.jsonl"
CHECKPOINT_DIRECTORY_NAME = "checkpoints"
TENSORBOARD_DIRECTORY_NAME = "tensorboard"

_COMMIT_NAME = "_CHECKPOINT_METADATA"
"""Uploaded last and deleted first, so a checkpoint without it is incomplete."""


def is_run_key(key: str) -> bool:
    """Returns whether a resumed run reads the object at `key`, a path relative to the run."""
    parts = PurePosixPath(key).parts
    if parts[0] in (CHECKPOINT_DIRECTORY_NAME, TENSORBOARD_DIRECTORY_NAME):
        return ".." not in parts
    return key in (MANIFEST_NAME, METRICS_NAME, weights.FILE_NAME)


def is_committed(key: str, keys: set[str]) -> bool:
    """Returns False for the objects of a checkpoint whose upload or deletion was interrupted."""
    directory, *parts = key.split("/")
    is_checkpoint = directory == CHECKPOINT_DIRECTORY_NAME and bool(parts) and parts[0].isdigit()
    return not is_checkpoint or f"{directory}/{parts[0]}/{_COMMIT_NAME}" in keys


def get_upload_rank(key: str) -> int:
    """Orders uploads: the manifest, a checkpoint's data, its commit, then what follows from it."""
    if key == MANIFEST_NAME:
        return 0
    if key.startswith(f"{CHECKPOINT_DIRECTORY_NAME}/"):
        return 2 if key.endswith(_COMMIT_NAME) else 1
    return 3
