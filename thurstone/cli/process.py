"""Process-wide settings that shorten a command. The library never applies them."""

__lazy_modules__ = ["ctypes", "numpy", "platform"]

import atexit
import ctypes
import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy

# The packages whose own imports are deferred. JAX, pandas and PyArrow cannot be among them, as
# they depend on the side effects of their imports.
_LAZY_IMPORTERS = (
    "thurstone.",
    "jaxtyping.",
    "etils.",
    "filelock.",
    "concurrent.futures.",
    "scipy.sparse.csgraph.",
)
# SciPy runs `from numpy import *`, which would load these, and through them pytest.
_UNUSED_NUMPY_MODULES = ("f2py", "testing")

# glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, from malloc.h, and their values in bytes.
_MALLOC_PARAMETERS = {-1: 2**29, -3: 2**25}


def enable_lazy_imports() -> None:
    """Defers each import in `_LAZY_IMPORTERS` until its name is used. Needs Python 3.15."""
    if hasattr(sys, "set_lazy_imports"):
        sys.set_lazy_imports_filter(_is_lazy)
        sys.set_lazy_imports("all")


def disable_lazy_imports() -> None:
    """Undoes `enable_lazy_imports` for the modules that have not been imported yet."""
    if hasattr(sys, "set_lazy_imports"):
        sys.set_lazy_imports("normal")
        sys.set_lazy_imports_filter(None)


def defer_numpy_modules() -> None:
    """Imports NumPy, and defers each of `_UNUSED_NUMPY_MODULES` until an attribute is read."""
    for name in _UNUSED_NUMPY_MODULES:
        spec = None if name in vars(numpy) else importlib.util.find_spec(f"numpy.{name}")
        if spec is not None and spec.loader is not None:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)


def raise_trim_threshold() -> None:
    """Makes glibc reuse the memory of large temporaries, which it would map and zero again."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        for parameter, value in _MALLOC_PARAMETERS.items():
            ctypes.CDLL(None).mallopt(parameter, value)


@contextmanager
def skip_teardown_on_success() -> Iterator[None]:
    """Ends the process without freeing its modules, if the body raises `SystemExit(0)`.

    Threads are still joined, and exit handlers that the body registers still run.
    """
    has_succeeded = False

    @atexit.register
    def exit_process() -> None:
        if has_succeeded:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    try:
        yield
    except SystemExit as request:
        has_succeeded = not request.code
        raise


def _is_lazy(importer: str | None, imported: str, names: tuple[str, ...] | None) -> bool:
    # The filter also overrides explicit lazy imports, such as the standard library's `_colorize`.
    return f"{importer}.".startswith(_LAZY_IMPORTERS) or imported == "_colorize"
