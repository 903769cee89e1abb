"""Benchmarks and evaluations of the renderers and networks."""
