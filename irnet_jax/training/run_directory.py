"""A run's directory: who may use it, and atomic writes to it. Only the first host writes."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax
from jax.experimental import multihost_utils
from matplotlib.figure import Figure

from irnet_jax.errors import IRNetError
from irnet_jax.paths import resolve_location
from irnet_jax.training.bucket_mirror import BucketMirror
from irnet_jax.training.manifest import Manifest, decode_manifest, encode_manifest
from irnet_jax.training.run_layout import LOCK_NAME, MANIFEST_NAME
from renders.outputs import write_atomically


class RunDirectory:
    """A new or empty directory, or one that holds a run.

    Attributes:
        location: The path or URL, for messages.
        path: The local directory, which for a URL is a temporary copy.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = resolve_location(location)
        self.is_first_host = jax.process_index() == 0
        self._mirror = BucketMirror(self.location) if isinstance(self.location, str) else None
        self.path = self._mirror.path if self._mirror else Path(self.location)

    def read_manifest(self) -> Manifest | None:
        """Returns the run's manifest, or None if the directory is new or empty."""
        manifest_path = self.path / MANIFEST_NAME
        if manifest_path.exists():
            return decode_manifest(manifest_path.read_bytes(), f"{self.location}/{MANIFEST_NAME}")
        if self.path.exists() and (not self.path.is_dir() or self._has_user_files()):
            raise IRNetError(f"{self.location} holds other files. Choose a new or empty directory.")
        return None

    def _has_user_files(self) -> bool:
        if self._mirror:
            return self._mirror.has_other_objects
        # A kill during the first write leaves the lock and a temporary file.
        names = (entry.name for entry in self.path.iterdir())
        return any(name != LOCK_NAME and not name.startswith(".partial-") for name in names)

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Creates the directory, and excludes other trainers on this file system."""
        multihost_utils.sync_global_devices("run directory checked")
        with contextlib.ExitStack() as stack:
            if self.is_first_host:
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(self.path / LOCK_NAME, blocking=False))
                except filelock.Timeout as error:
                    raise IRNetError(f"Another process is training in {self.location}.") from error
            yield

    def claim(self, new_manifest: Manifest | None) -> Manifest:
        """Returns the stored manifest, after storing `new_manifest` if given. Requires the lock."""
        if new_manifest and self.is_first_host:
            if self.read_manifest():
                raise IRNetError(f"Another process has just started a run in {self.location}.")
            self.write_manifest(new_manifest)
        multihost_utils.sync_global_devices("run directory claimed")
        manifest = new_manifest or self.read_manifest()
        if manifest is None:
            raise IRNetError(f"Another process has just removed the run in {self.location}.")
        return manifest

    def claim_bucket(self) -> None:
        """Makes any earlier trainer of a run in a bucket stop at its next upload.

        Call this once the settings are accepted, so that a refused command stops no trainer.
        """
        if self._mirror and self.is_first_host:
            self._mirror.claim_lock()

    def write_manifest(self, manifest: Manifest) -> None:
        """Writes config.json."""
        self.write_file(MANIFEST_NAME, encode_manifest(manifest))
        self.upload_changes()

    def write_figure(self, name: str, figure: Figure) -> None:
        """Writes a PNG file."""
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png")
        self.write_file(name, buffer.getvalue())

    def write_file(self, name: str, content: bytes) -> None:
        """Replaces a file atomically."""
        if self.is_first_host:
            with write_atomically(self.path / name) as temporary_path:
                temporary_path.write_bytes(content)

    def upload_changes(self) -> None:
        """Copies what was written since the last call to the bucket, if the run is in one."""
        if self._mirror and self.is_first_host:
            self._mirror.upload_changes()

    def close(self) -> None:
        """Deletes the local copy of a run in a bucket."""
        if self._mirror:
            self._mirror.close()
