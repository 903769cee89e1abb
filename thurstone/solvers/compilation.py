"""Compilation of programs that run only a few times."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax

MAX_UNOPTIMIZED_SIZE = 2_048


def jit_by_input_size[Output](
    function: Callable[..., Output], max_unoptimized_size: int = MAX_UNOPTIMIZED_SIZE
) -> Callable[..., Output]:
    """Compiles `function` with `static_argnums=0`.

    Uses XLA optimisation level 0 when no argument has more than `max_unoptimized_size` elements,
    because compilation then dominates the run time.
    """
    optimized_fn = jax.jit(function, static_argnums=0)
    unoptimized_fn = jax.jit(
        function, static_argnums=0, compiler_options={"xla_backend_optimization_level": 0}
    )

    @wraps(function)
    def dispatch(static_argument: Any, *arguments: Any) -> Output:
        max_size = max(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(arguments))
        compiled_fn = unoptimized_fn if max_size <= max_unoptimized_size else optimized_fn
        return compiled_fn(static_argument, *arguments)

    return dispatch
