"""`python -m irnet_jax`, the same as `irnet`, for hosts where the package is not installed."""

from irnet_jax.cli import main

main()
