"""Solvers that run the core on padded designs. Call them under `jax.enable_x64`."""
