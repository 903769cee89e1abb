"""Edge-aware propagation of weighted estimates along one image axis."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

WeightedSums = tuple[Array, Array]
"""The sum of the weights, and the sum of weight × value."""


def propagate(affinity: Array, offset: Array, sums: WeightedSums) -> WeightedSums:
    """Returns, for each pixel, the weighted sums over all pixels along axis 0.

    `affinity[i]`, in [0, 1], and `offset[i]` apply between pixels i and i + 1. From source to
    target, a weight is multiplied by each affinity and a value is shifted by each offset.
    """
    forward = _scan_recurrence(jnp.roll(affinity, 1, 0), jnp.roll(offset, 1, 0), sums, False)
    backward = _scan_recurrence(affinity, -offset, sums, True)
    return forward[0] + backward[0] - sums[0], forward[1] + backward[1] - sums[1]


def _scan_recurrence(
    affinity: Array, offset: Array, sums: WeightedSums, reverse: bool
) -> WeightedSums:
    """Computes the inclusive scan `w[i] = affinity[i] * w[i - 1] + weight[i]` along axis 0.

    The matching weighted sum is scanned with it: sequentially on a CPU, else in parallel.
    """

    def scan_sequentially(*elements: Array) -> WeightedSums:
        def scan_step(previous: WeightedSums, element: Any) -> tuple[WeightedSums, WeightedSums]:
            current = _accumulate_sums(previous, element)
            return current, current

        zeros = jnp.zeros_like(affinity[0])
        return jax.lax.scan(scan_step, (zeros, zeros), elements, reverse=reverse)[1]

    def scan_in_parallel(*elements: Array) -> WeightedSums:
        def combine_segments(first: Any, second: Any) -> tuple[Array, ...]:
            return first[0] * second[0], first[1] + second[1], *_accumulate_sums(first[2:], second)

        return jax.lax.associative_scan(combine_segments, elements, reverse=reverse)[2:]

    return jax.lax.platform_dependent(
        affinity, offset, *sums, cpu=scan_sequentially, default=scan_in_parallel
    )


def _accumulate_sums(previous: WeightedSums, element: Any) -> WeightedSums:
    previous_weight, previous_sum = previous
    affinity, offset, weight, weighted_value = element
    shifted_sum = previous_sum + offset * previous_weight
    return affinity * previous_weight + weight, affinity * shifted_sum + weighted_value
