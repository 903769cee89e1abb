"""A counter-based random number generator, identical on every device and JAX release."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

BLOCK_LENGTH = 1024
"""Values are hashed in blocks, because one hash per call is several times slower to compile."""

ArrayShape = int | tuple[int, ...]


def hash_pcg3d(x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
    """Computes the PCG3D hash (Jarzynski and Olano, 2020), a bijection on three 32-bit words."""

    def mix_words(x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
        x = x + y * z
        y = y + z * x
        z = z + x * y
        return x, y, z

    x, y, z = mix_words(*(word * 1664525 + 1013904223 for word in (x, y, z)))
    return mix_words(*(word ^ (word >> 16) for word in (x, y, z)))


def convert_to_uniform(bits: Array) -> Float[Array, "..."]:
    """Maps the upper 24 bits of uint32 words to float32 values in [0, 1)."""
    return (bits >> 8).astype(jnp.float32) / 2**24


class CounterRng:
    """Hashes a two-word key and a counter that each sampled value increments.

    The order and shapes of the calls therefore determine the values. The key may be traced. An
    instance holds traced state, so create it inside the transformed function that uses it.
    """

    def __init__(self, first_word: ArrayLike, second_word: ArrayLike) -> None:
        self.key = jnp.asarray(first_word, jnp.uint32), jnp.asarray(second_word, jnp.uint32)
        self._counter = 0
        self._block: Array | None = None
        self._block_counters = range(0)

    def fold_in(self, stream_index: ArrayLike) -> "CounterRng":
        """Returns an independent generator for `stream_index`, without advancing this one."""
        # The complement is near 2**32, which the counter never reaches.
        counter = ~jnp.asarray(stream_index, jnp.uint32)
        first_word, second_word, _ = hash_pcg3d(*hash_pcg3d(*self.key, counter))
        return CounterRng(first_word, second_word)

    def uniform(
        self, low: float = 0.0, high: float = 1.0, shape: ArrayShape = ()
    ) -> Float[Array, "..."]:
        """Samples uniformly from [`low`, `high`)."""
        shape = (shape,) if isinstance(shape, int) else shape
        values = self._take_values(math.prod(shape)).reshape(shape)
        return low + (high - low) * values

    def log_uniform(self, low: float, high: float, shape: ArrayShape = ()) -> Float[Array, "..."]:
        """Samples from [`low`, `high`) with a uniformly distributed logarithm."""
        return jnp.exp(self.uniform(math.log(low), math.log(high), shape))

    def normal(self, shape: ArrayShape = ()) -> Float[Array, "..."]:
        """Samples from the standard normal distribution."""
        # The offset of half a step excludes -1, where the inverse is infinite.
        return math.sqrt(2) * jax.lax.erf_inv(self.uniform(-1, 1, shape) + 2**-24)

    def bernoulli(self, probability: ArrayLike, shape: ArrayShape = ()) -> Bool[Array, "..."]:
        """Samples booleans that are true with `probability`."""
        return self.uniform(0, 1, shape) < probability

    def choice(self, options: Sequence[int], shape: ArrayShape = ()) -> Int[Array, "..."]:
        """Samples uniformly from `options`, with replacement."""
        indices = self.uniform(0, len(options), shape).astype(int)
        return jnp.asarray(options, jnp.int32)[indices]

    def _take_values(self, count: int) -> Float[Array, "count"]:
        """Returns the next `count` values in [0, 1), and advances the counter."""
        start, stop = self._counter, self._counter + count
        if self._block is None or stop > self._block_counters.stop:
            self._block_counters = range(start, start + max(count, BLOCK_LENGTH))
            counters = jnp.arange(start, self._block_counters.stop, dtype=jnp.uint32)
            bits, _, _ = hash_pcg3d(*hash_pcg3d(*self.key, counters))
            self._block = jax.lax.optimization_barrier(convert_to_uniform(bits))
        self._counter = stop
        offset = start - self._block_counters.start
        return self._block[offset : offset + count]
