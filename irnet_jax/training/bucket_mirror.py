"""A local copy of a run in an object store. Orbax and TensorBoard then see only a file system."""

import itertools
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path

import tensorstore as ts

from irnet_jax.errors import IRNetError
from irnet_jax.paths import translate_bucket_errors
from irnet_jax.training.run_layout import (
    LOCK_NAME,
    MANIFEST_NAME,
    get_upload_rank,
    is_committed,
    is_run_key,
)
from renders.key_value_store import open_key_value_store


class BucketMirror:
    """Downloads the run at `url` into the temporary directory `path`, and uploads changes.

    Every upload first calls `claim_lock`, so a trainer stops once another has claimed the run.

    Attributes:
        has_other_objects: Whether `url` held anything besides the lock.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="irnet-run-")
        self.path = Path(self._temporary_directory.name)
        with translate_bucket_errors(url):
            self._bucket = open_key_value_store(url)
            self._lock_generation = self._bucket.read(LOCK_NAME).result().stamp.generation
            keys = {key.decode(errors="replace") for key in self._bucket.list().result()}
            keys = {key for key in keys if key and not key.endswith("/")}  # Directory markers.
            self.has_other_objects = bool(keys - {LOCK_NAME})
            run_keys = set(filter(is_run_key, keys)) if MANIFEST_NAME in keys else set()
            self._stale_keys = {key for key in run_keys if not is_committed(key, keys)}
            self._download(run_keys - self._stale_keys)
        self._uploaded = self._stat_files()

    def claim_lock(self) -> None:
        """Replaces the lock object, unless another process has done so since this one read it."""
        with translate_bucket_errors(self._url):
            token = secrets.token_hex()
            stamp = self._bucket.write(LOCK_NAME, token, if_equal=self._lock_generation).result()
        if not stamp.generation:
            raise IRNetError(f"Another process is training in {self._url}.")
        self._lock_generation = stamp.generation

    def upload_changes(self) -> None:
        """Uploads new and modified files, then deletes the objects of deleted files."""
        current = self._stat_files()
        changed = {key for key, status in current.items() if self._uploaded.get(key) != status}
        deleted = (self._uploaded.keys() | self._stale_keys) - current.keys()
        self.claim_lock()
        uploads = sorted(changed, key=get_upload_rank)
        deletions = sorted(deleted, key=get_upload_rank, reverse=True)
        with translate_bucket_errors(self._url):
            for _, keys in itertools.groupby(uploads, get_upload_rank):
                _wait_for_all(self._bucket.write(k, (self.path / k).read_bytes()) for k in keys)
            for _, keys in itertools.groupby(deletions, get_upload_rank):
                _wait_for_all(self._bucket.write(key, None) for key in keys)
        self._uploaded, self._stale_keys = current, set()

    def close(self) -> None:
        """Deletes the local copy."""
        self._temporary_directory.cleanup()

    def _download(self, keys: Iterable[str]) -> None:
        for key, future in [(key, self._bucket.read(key)) for key in keys]:
            (self.path / key).parent.mkdir(parents=True, exist_ok=True)
            (self.path / key).write_bytes(future.result().value)

    def _stat_files(self) -> dict[str, tuple[int, int, int]]:
        statuses = {file: file.stat() for file in self.path.rglob("*") if file.is_file()}
        return {
            file.relative_to(self.path).as_posix(): (stat.st_ino, stat.st_size, stat.st_mtime_ns)
            for file, stat in statuses.items()
            if file.name != LOCK_NAME
        }


def _wait_for_all(futures: Iterable[ts.Future]) -> None:
    for future in list(futures):
        future.result()
