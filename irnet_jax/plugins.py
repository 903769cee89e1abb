"""Imports users' own models and networks by their `module:attribute` name."""

import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from irnet_jax.errors import IRNetError


def import_callable(name: str) -> Callable[..., Any]:
    """Imports the callable `module:attribute`. The module may be in the working directory."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        attribute = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise IRNetError(f"Cannot import {name!r} as module:callable: {error}") from error
    if not callable(attribute):
        raise IRNetError(f"{name!r} is not callable. Name a function or a class, as module:name.")
    return attribute
