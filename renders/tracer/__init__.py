"""The JAX engine: direct light and sky light on Lambertian surfaces."""

from renders.tracer.integrator import trace, trace_batch, trace_geometry
from renders.tracer.scheduling import map_batch
from renders.tracer.settings import get_default_samples

__all__ = ["get_default_samples", "map_batch", "trace", "trace_batch", "trace_geometry"]
