"""The procedural textures' formulas, shared by both engines.

The ray tracer evaluates them on arrays, and Blender on shader nodes. The Blender worker loads this
file by path in its own interpreter, so it imports only the standard library.
"""

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

DOT_RADIUS = 0.45
CLOUD_AMPLITUDES = (0.2, 0.14, 0.1, 0.06)


class Pattern(enum.IntEnum):
    """Solid (3-D) textures, defined in their object's coordinate frame.

    Each maps a point to a weight in [0, 1] that interpolates a material's two reflectances.
    `SOLID` is 0 everywhere.

    Example:
        >>> tiles = parts.material(0.2, 0.7, pattern=Pattern.CHECKER, frequency=2)
    """

    SOLID = 0
    VORONOI = 1
    CHECKER = 2
    STRIPES = 3
    DOTS = 4
    MARBLE = 5
    CLOUDS = 6


class MathBackend(NamedTuple):
    """The operations that an engine supplies, on values that support `+`, `-` and `*`.

    Attributes:
        sin: The sine of an angle in radians.
        floor: Rounds toward negative infinity.
        less_than: 1 where the first argument is less than the second, and 0 elsewhere.
        voronoi: Maps `(x, y, z, jitter)` to the distance to the nearest site, and that site's
            random value in [0, 1].
    """

    sin: Callable[[Any], Any]
    floor: Callable[[Any], Any]
    less_than: Callable[[Any, Any], Any]
    voronoi: Callable[[Any, Any, Any, Any], tuple[Any, Any]]


def evaluate_patterns(
    backend: MathBackend, x: Any, y: Any, z: Any, jitter: Any
) -> dict[Pattern, Any]:
    """Returns the weight of every pattern except `SOLID` at the texture coordinates."""
    sin, floor = backend.sin, backend.floor

    def compute_parity(integer: Any) -> Any:
        return integer - floor(integer * 0.5) * 2.0

    clouds = _evaluate_clouds(backend, x, y, z)
    site_distance, site_value = backend.voronoi(x, y, z, jitter)
    return {
        Pattern.VORONOI: site_value,
        Pattern.CHECKER: compute_parity(floor(x) + floor(y) + floor(z)),
        Pattern.STRIPES: compute_parity(floor(x)),
        Pattern.DOTS: backend.less_than(site_distance, DOT_RADIUS),
        Pattern.MARBLE: sin(x * math.pi + clouds * 9.0) * 0.5 + 0.5,
        Pattern.CLOUDS: clouds,
    }


def _evaluate_clouds(backend: MathBackend, x: Any, y: Any, z: Any) -> Any:
    """Sums sinusoidal octaves. Each modulates the next one's phase, which hides their periods."""
    sin = backend.sin
    total = 0.5
    octave = sin(y * 1.3 + z * 0.7)
    for amplitude in CLOUD_AMPLITUDES:
        octave = sin(x * 2.1 + octave * 1.5) * sin(y * 1.7 + z * 1.9 + octave)
        total = octave * amplitude + total
        x, y, z = y * 1.9 + z * 0.9, z * 2.1 - x * 0.7, x * 1.8 + y * 1.1
    return total
