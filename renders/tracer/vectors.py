"""Vectors as a structure of arrays, which XLA fuses into faster loops than a last axis of 3."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array

TANGENT_REFERENCE = (0.613, -0.701, 0.364)
"""Local frames are singular along this oblique axis, which no axis-aligned surface faces."""


class Vec3(NamedTuple):
    """An array of 3-D vectors. The components broadcast against each other."""

    x: Array
    y: Array
    z: Array

    def add_scaled(self, other: "Vec3", factor: ArrayLike) -> "Vec3":
        """Returns `self + factor * other`."""
        return Vec3(*(a + factor * b for a, b in zip(self, other, strict=True)))

    def subtract(self, other: "Vec3") -> "Vec3":
        return Vec3(*(a - b for a, b in zip(self, other, strict=True)))

    def multiply(self, other: "Vec3") -> "Vec3":
        """Returns the component-wise product."""
        return Vec3(*(a * b for a, b in zip(self, other, strict=True)))

    def scale(self, factor: ArrayLike) -> "Vec3":
        return Vec3(*(component * factor for component in self))

    def dot(self, other: "Vec3") -> Array:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: "Vec3") -> "Vec3":
        return Vec3(
            self.y * other.z - self.z * other.y,
            self.z * other.x - self.x * other.z,
            self.x * other.y - self.y * other.x,
        )

    def normalize(self) -> "Vec3":
        """Returns unit vectors. A zero vector stays zero."""
        return self.scale(jax.lax.rsqrt(self.dot(self) + 1e-30))

    def transform(self, matrix: Array) -> "Vec3":
        """Returns `matrix @ self` in full precision on any device. `matrix` is [3, 3, ...]."""
        return Vec3(*(self.dot(Vec3(*row)) for row in matrix))

    def from_local_frame(self, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> "Vec3":
        """Converts (x, y, z) from an orthonormal frame whose z axis is this unit vector."""
        reference = Vec3(*jnp.array(TANGENT_REFERENCE, self.x.dtype))
        tangent = self.cross(reference).normalize()
        bitangent = self.cross(tangent)
        return self.scale(z).add_scaled(tangent, x).add_scaled(bitangent, y)
