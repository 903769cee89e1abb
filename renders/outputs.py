"""Output files that never destroy a user's file, and atomic writes.

A command recognizes its earlier outputs by a hidden manifest in the output's directory. Each line
is a digest of a command, its input path, and a file's name and content. This works for every file
format, leaves the content unchanged, and treats an output that was edited as the user's file.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MANIFEST_NAME = ".irnet-outputs"

PathLike = str | os.PathLike[str]


class OutputError(OSError):
    """An output file was refused or could not be written. Any existing file is unchanged."""


@dataclasses.dataclass(frozen=True)
class OutputFile:
    """A destination that `prepare_output` has checked. The attributes are its arguments."""

    path: Path
    command: str
    source: Path | None
    force: bool

    def write_bytes(self, content: bytes) -> None:
        """Writes `content` atomically, creating the directory if necessary.

        Raises:
            OutputError: The write failed, or another file has appeared at `path`.
        """
        self.check_replaceable()
        target = self.path.resolve()
        entry = self._format_manifest_entry(content)
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(content)
            # The entry precedes the rename, so an interruption leaves no unrecognized output.
            if entry not in _read_manifest(target):
                with target.with_name(MANIFEST_NAME).open("ab") as manifest:
                    manifest.write(entry)

    def write_figure(self, figure: Figure) -> None:
        """Writes a matplotlib figure, as `write_bytes` does, in the format of `path`'s suffix."""
        buffer = io.BytesIO()
        figure.savefig(buffer, format=self.path.suffix.removeprefix("."))
        self.write_bytes(buffer.getvalue())

    def check_replaceable(self) -> None:
        """Raises `OutputError` if `path` exists and may not be replaced."""
        if not self.path.exists():
            return
        if not self.path.is_file():
            raise OutputError(f"Cannot write {self.path}: it exists and is not a regular file.")
        if self.force:
            return
        manifest = _read_manifest(self.path.resolve())
        if manifest and self._format_manifest_entry(self.path.read_bytes()) in manifest:
            return
        origin = f"`{self.command}` for {self.source}" if self.source else f"`{self.command}`"
        raise OutputError(
            f"{self.path} exists and is not an unmodified output of {origin}. "
            "Choose another output path, or pass --force to replace it."
        )

    def _format_manifest_entry(self, content: bytes) -> bytes:
        source = str(self.source.resolve()) if self.source else None
        identity = json.dumps([self.command, source, self.path.resolve().name])
        digest = hashlib.sha256(identity.encode())
        digest.update(content)
        return f"{digest.hexdigest()}\n".encode()


def prepare_output(
    path: PathLike,
    *,
    command: str,
    source: PathLike | None = None,
    inputs: Iterable[PathLike] = (),
    force: bool = False,
) -> OutputFile:
    """Checks that a command may write `path`. Call it before the work starts; it writes nothing.

    Args:
        path: The output file. A symbolic link is followed.
        command: The command's name, such as "irnet show".
        source: The one input file from which the output is derived. If given, an earlier output
            is replaced only if it was derived from the same path.
        inputs: The command's input files. Like `source`, they are never replaced.
        force: Replace any regular file that is not an input.

    Returns:
        The destination, whose methods write it atomically.

    Raises:
        OutputError: `path` is an input, is not writable, or (without `force`) exists and is not
            an unmodified output of `command`.

    Example:
        >>> output = prepare_output("sheet.png", command="irnet show")
        >>> output.write_figure(figure)
    """
    output = OutputFile(Path(path), command, None if source is None else Path(source), force)
    if output.path.exists():
        for input_path in (*inputs, *filter(None, [output.source])):
            if os.path.exists(input_path) and output.path.samefile(input_path):
                raise OutputError(f"{path} is an input, so it is never replaced.")
    output.check_replaceable()
    _check_writable(output.path)
    return output


@contextlib.contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` if the block succeeds, and is removed if not.

    It replaces any file, so it is for files that the program owns, such as caches. Outputs that a
    user names go through `prepare_output`.

    Raises:
        OutputError: The write failed, for example on a full disk.
    """
    target = Path(path).resolve()
    temporary_path = target.with_name(f".partial-{uuid.uuid4().hex}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        # Some file systems report a full disk only when the data is flushed.
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def _read_manifest(target: Path) -> bytes:
    manifest_path = target.with_name(MANIFEST_NAME)
    return manifest_path.read_bytes() if manifest_path.exists() else b""


def _check_writable(path: Path) -> None:
    ancestor = next(parent for parent in path.resolve().parents if parent.exists())
    if not ancestor.is_dir():
        raise OutputError(f"Cannot write {path}: {ancestor} is not a directory.")
    for existing_path in (ancestor, path):
        if existing_path.exists() and not os.access(existing_path, os.W_OK):
            raise OutputError(f"Cannot write {path}: {existing_path} is read-only.")
