"""Locations of run directories and weights files: local paths, or URLs in an object store."""

__lazy_modules__ = ["renders.key_value_store"]

import contextlib
import os
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from irnet_jax.errors import IRNetError
from renders.key_value_store import open_key_value_store, summarize_error

BUCKET_SCHEMES = ("gs", "s3")


def resolve_location(location: str | os.PathLike[str]) -> Path | str:
    """Returns the absolute `Path` of a path or `file://` URL, or a bucket's URL as a string."""
    text = os.fspath(location)
    if "://" not in text:
        return Path(os.path.abspath(text))
    url = urllib.parse.urlsplit(text)
    if url.scheme in BUCKET_SCHEMES:
        return text.rstrip("/")
    if url.scheme == "file" and url.netloc in ("", "localhost"):
        return Path(urllib.request.url2pathname(url.path))
    raise IRNetError(f"Cannot use {text}: expected a path, or a file:///, gs:// or s3:// URL.")


def read_bytes(location: Path | str) -> bytes | None:
    """Returns the content of the file or object at a resolved `location`, or None if absent."""
    if isinstance(location, Path):
        return location.read_bytes() if location.exists() and not location.is_dir() else None
    scheme, _, address = location.partition("://")
    bucket, _, key = address.partition("/")
    if not key:
        return None
    with translate_bucket_errors(location):
        result = open_key_value_store(f"{scheme}://{bucket}").read(key).result()
    return None if result.state == "missing" else result.value


@contextlib.contextmanager
def translate_bucket_errors(url: str) -> Iterator[None]:
    """Converts tensorstore's ValueError to an `IRNetError` that names `url`."""
    try:
        yield
    except ValueError as error:
        raise IRNetError(f"Cannot use {url}: {summarize_error(error)}") from error
