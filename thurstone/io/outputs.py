"""Output files that never destroy a user's data.

Call `check_output` before the work starts, and write to the `Output` that it returns:

- An input is never replaced.
- An existing file is replaced only if it is the same command's unmodified output, or with
  `force=True`. A hidden manifest in the output's directory lists the digests of those outputs.
- A write is atomic: after any failure the path holds its previous content.
"""

import contextlib
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from thurstone.errors import InputError, Parameter

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
SEPARATORS = {".csv": ",", ".tsv": "\t"}
MANIFEST_NAME = ".thurstone-outputs"


@dataclass(frozen=True)
class OutputKind:
    """One kind of file: the command that writes it, and its permitted suffixes in lower case."""

    command: str
    suffixes: tuple[str, ...]


SCALE_TABLE = OutputKind("thurstone scale", TABLE_SUFFIXES)
SCALE_REPORT = OutputKind("thurstone scale", (".html", ".htm"))
SCALE_DRAWS = OutputKind("thurstone scale", (".nc",))
PLAN_FIGURE = OutputKind("thurstone plan", (".png", ".pdf", ".svg"))
EXPORT_TABLE = OutputKind("thurstone export", TABLE_SUFFIXES)


@dataclass(frozen=True)
class Output:
    """A destination that `check_output` has accepted."""

    path: Path
    kind: OutputKind
    inputs: tuple[Path, ...]
    force: bool

    @property
    def suffix(self) -> str:
        """The path's suffix, in lower case."""
        return self.path.suffix.lower()

    @property
    def manifest_path(self) -> Path:
        """The file that lists the outputs in the destination's directory."""
        return self.path.resolve().with_name(MANIFEST_NAME)

    def write(self, content: bytes) -> None:
        """Writes atomically. Repeats the check, as a file may have appeared during the work."""
        check_output(self.path, self.kind, inputs=self.inputs, force=self.force)
        write_atomically([(self.path, content)])
        # If the manifest is not writable, replacing this output will need `force`.
        with contextlib.suppress(OSError), self.manifest_path.open("ab") as manifest:
            manifest.write(_format_entry(self, hashlib.sha256(content).hexdigest()))


def check_output(
    path: str | os.PathLike,
    kind: OutputKind,
    *,
    inputs: Iterable[str | os.PathLike] = (),
    force: bool = False,
) -> Output:
    """Checks that `path` can be written without destroying a user's data.

    Args:
        path: The destination.
        kind: What will be written there.
        inputs: Every file that the command reads.
        force: Whether to replace a file that is not an unmodified output of `kind.command`.

    Returns:
        The destination, for the functions of `thurstone.io.writers`.

    Raises:
        InputError: If the suffix is wrong, or if `path` is unwritable, an input or another file.
    """
    output = Output(Path(path), kind, tuple(map(Path, inputs)), force)
    if output.suffix not in kind.suffixes:
        raise InputError(f"{output.path} must end in {' or '.join(kind.suffixes)}.")
    try:
        _check_directory(output.path)
        if _exists(output.path):
            _check_replaceable(output)
    except OSError as error:
        raise InputError(f"{output.path} cannot be written: {error.strerror}.") from None
    return output


def write_atomically(files: Iterable[tuple[Path, bytes]]) -> None:
    """Writes each (path, content) to a temporary file, and renames them once all are on disk.

    Raises:
        InputError: If a write fails, as on a full disk. No temporary file remains.
    """
    staged: list[tuple[Path, Path]] = []
    try:
        for path, content in files:
            # Writing through a symbolic link keeps the link.
            target = path.resolve()
            temporary = target.with_name(f".thurstone-{secrets.token_hex(8)}.tmp")
            staged.append((temporary, target))
            with temporary.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, temporary)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for temporary, path in staged:
            temporary.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        for temporary, _ in staged:
            with contextlib.suppress(OSError):
                temporary.unlink()


def _exists(path: Path) -> bool:
    """Like `Path.exists`, but raises for an invalid name or a loop of symbolic links."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def _check_directory(path: Path) -> None:
    directory = path.resolve().parent
    if not directory.is_dir():
        raise InputError(f"{path} cannot be written: its directory does not exist.")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be written: its directory is read-only.")


def _check_replaceable(output: Output) -> None:
    path = output.path
    if any(other.exists() and path.samefile(other) for other in output.inputs):
        raise InputError(f"{path} is an input. Choose another output path.")
    if not path.is_file():
        raise InputError(f"{path} exists and is not a regular file.")
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} cannot be written: it is read-only.")
    is_empty = path.stat().st_size == 0
    if not (output.force or is_empty or _is_own_output(output)):
        raise InputError(
            f"{path} exists and is not an unmodified output of {output.kind.command}. "
            "Choose another path, or replace it with ",
            Parameter("force", True),
            ".",
        )


def _is_own_output(output: Output) -> bool:
    """Returns whether the manifest lists the existing file's content for this command."""
    if not os.access(output.manifest_path, os.R_OK):
        return False
    with output.path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return _format_entry(output, digest) in output.manifest_path.read_bytes()


def _format_entry(output: Output, digest: str) -> bytes:
    """Returns a line of the manifest. It is a hash, since a file's name may identify a person."""
    identity = ascii((output.kind.command, output.path.resolve().name, digest))
    return f"{hashlib.sha256(identity.encode()).hexdigest()}\n".encode()
