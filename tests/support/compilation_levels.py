"""Compiles at XLA's optimisation level 0, except the programs that run longer than they compile.

Level 0 takes about half the time to compile, and its code is up to 30 times slower. It changes
results only by rounding. JAX has no public setting per program, so this wraps its compiler.
"""

from jax._src import compiler

OPTIMIZED_FUNCTIONS = {
    "_apply_network",
    "_refit_batch",
    "_sum_by_observer",
    "_trace_scene",
    "_trace_scenes",
    "advance_chain",
    "solve_batch",
    "trace_gbuffer",
    "trace_sculpture",
}
"""The names of the jitted functions that keep the default level."""


def install_compilation_levels():
    """Applies to every later compilation in this process."""
    compile_module = compiler.compile_or_get_cached

    def compile_at_level(backend, module, options, *arguments, **keywords):
        function_name = module.operation.attributes["sym_name"].value.removeprefix("jit_")
        if function_name not in OPTIMIZED_FUNCTIONS:
            debug_options = options.executable_build_options.debug_options
            debug_options.xla_backend_optimization_level = 0
            debug_options.xla_llvm_disable_expensive_passes = True
        return compile_module(backend, module, options, *arguments, **keywords)

    compiler.compile_or_get_cached = compile_at_level
