"""Opens a directory or URL as a tensorstore key-value store, and summarizes its errors."""

import os
from pathlib import Path

import tensorstore as ts


def open_key_value_store(address: str | os.PathLike[str]) -> ts.KvStore:
    """Returns the store whose keys are relative to `address`.

    Raises:
        ValueError: From tensorstore, if `address` is a URL that it does not support.
    """
    url = os.fspath(address)
    if "://" in url:
        spec = ts.KvStore.Spec(url.rstrip("/") + "/").to_json()
    else:
        spec = {"driver": "file", "path": f"{Path(url).resolve()}/"}
    if spec["driver"] == "s3":
        spec |= _read_s3_options()
    return ts.KvStore.open(spec).result()


def summarize_error(error: BaseException) -> str:
    """Returns the first line of tensorstore's "STATUS_CODE: reason [detail]", without the detail.

    An exception without a message gives the name of its type.
    """
    return str(error).partition(" [")[0].partition("\n")[0] or type(error).__name__


def _read_s3_options() -> dict[str, str]:
    """Returns the S3-compatible service that the standard AWS variables select, if any."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if not endpoint:
        return {}
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    return {"endpoint": endpoint.rstrip("/"), "aws_region": region}
