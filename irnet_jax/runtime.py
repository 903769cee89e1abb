"""Process-wide set-up for commands: the allocator, the compilation cache and multiple hosts."""

__lazy_modules__ = ["ctypes", "jax", "platform", "platformdirs"]

import contextlib
import ctypes
import platform
from importlib.util import find_spec

import jax
import platformdirs

from irnet_jax.errors import IRNetError

# Parameters of glibc's mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8


def keep_freed_memory() -> None:
    """Makes glibc reuse each step's scratch memory, instead of mapping and zeroing it again.

    This speeds up training on a CPU, and the process then never returns memory to the system. It
    has no effect without glibc, or where JAX has an accelerator plugin.

    Example:
        >>> irnet_jax.keep_freed_memory()  # Before JAX computes anything.
    """
    has_accelerator = any(map(find_spec, ("jax_plugins", "libtpu")))
    if platform.libc_ver()[0] != "glibc" or has_accelerator:
        return
    for parameter, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
        ctypes.CDLL(None).mallopt(parameter, value)


def enable_compilation_cache() -> None:
    """Keeps compiled programs in the user's cache directory, unless JAX has been given another."""
    if jax.config.jax_compilation_cache_dir is not None:
        return
    # Compute nodes often have a read-only home directory, and the cache is optional.
    with contextlib.suppress(OSError):
        directory = platformdirs.user_cache_path("irnet", appauthor=False)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(directory))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def initialize_distributed(
    *, distributed: bool, coordinator: str | None, processes: int | None, process_id: int | None
) -> None:
    """Joins the other hosts at `coordinator`, or those that JAX detects if `distributed`."""
    if coordinator is None and (processes is not None or process_id is not None):
        names = ("processes", "process_id", "coordinator")
        raise IRNetError("processes and process_id need coordinator.", parameter=names)
    if coordinator is None and not distributed:
        return
    if coordinator is not None and not distributed:
        processes = processes or 1
        process_id = process_id or 0
        if process_id >= processes:
            raise IRNetError(
                f"process_id must be less than processes, got {process_id} and {processes}.",
                parameter=("process_id", "processes"),
            )
    # The preemption service installs a SIGTERM handler that would swallow the signal at start-up.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator, processes, process_id, coordinator_bind_address=coordinator
        )
    except ValueError as error:
        raise IRNetError(f"Cannot join the other hosts: {error}") from error
