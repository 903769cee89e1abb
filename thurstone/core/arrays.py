"""The pytrees of data and parameters, and the maps between stimuli and rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

# Up to this many stimuli, a product with an incidence matrix is faster than gather and scatter.
MAX_DENSE_INCIDENCE = 32

# A point in the unconstrained parameter space, by variable name.
type Position = dict[str, Array]


class Pairs(NamedTuple):
    """Response counts, with a row per ordered pair of stimuli.

    A pair may occur in several rows. To pad, add rows that compare stimulus 0 with itself and
    have no responses.

    Attributes:
        first: The index of the stimulus shown first.
        second: The index of the stimulus shown second.
        first_wins: How often the first was chosen.
        ties: How often neither was chosen.
        second_wins: How often the second was chosen.
        observer: The index of the row's observer, for models with observer deviations.

    Example:
        >>> pairs = core.Pairs(jnp.array([0]), jnp.array([1]), jnp.array([7.0]), 0.0, 3.0)
    """

    first: Int[ArrayLike, " rows"]
    second: Int[ArrayLike, " rows"]
    first_wins: Float[ArrayLike, " rows"]
    ties: Float[ArrayLike, " #rows"]
    second_wins: Float[ArrayLike, " rows"]
    observer: Int[ArrayLike, " rows"] | None = None

    @property
    def trials(self) -> Float[Array, " rows"]:
        """The number of trials in each row."""
        return jnp.asarray(self.first_wins) + self.ties + self.second_wins


class Params(NamedTuple):
    """Parameters in JNDs, as JAX or NumPy arrays. A field that is `None` is not in the model.

    Attributes:
        scale: The scale values. Higher values are chosen more often.
        sigma: Each stimulus's noise (Case III); 1 in Case V.
        tie_threshold: τ, the largest perceived difference that gives a tie.
        position_effect: δ, the advantage of being shown first.
        lapse_rate: λ, the proportion of trials in which a side is chosen at random.
        deviation: What each observer adds to `scale`.
        extra: The parameters of the terms in `Terms.extra`, by parameter name.

    Example:
        >>> params = core.Params(jnp.array([0.5, -0.5]), position_effect=0.1)
    """

    scale: Float[Any, " stimuli"]
    sigma: Float[Any, " stimuli"] | None = None
    tie_threshold: Float[Any, ""] | None = None
    position_effect: Float[Any, ""] | None = None
    lapse_rate: Float[Any, ""] | None = None
    deviation: Float[Any, "observers stimuli"] | None = None
    extra: dict[str, Any] | None = None

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Params:
        """Creates parameters from a flat dictionary.

        Args:
            values: Arrays by parameter name. Names that are not fields go into `extra`.

        Returns:
            The inverse of `to_dict`.
        """
        fields = {name: value for name, value in values.items() if name in cls._fields}
        extra = {name: value for name, value in values.items() if name not in cls._fields}
        return cls(**fields, extra=extra or None)

    def to_dict(self) -> dict[str, Any]:
        """Flattens the parameters.

        Returns:
            The arrays that are in the model, including those of `extra`, by parameter name.
        """
        values = self._asdict()
        extra = values.pop("extra") or {}
        return {name: value for name, value in values.items() if value is not None} | extra


def split_ties(pairs: Pairs) -> tuple[Any, Any]:
    """Returns the wins of the first and of the second stimulus, each with half of the ties."""
    half_ties = pairs.ties / 2
    return pairs.first_wins + half_ties, pairs.second_wins + half_ties


def compute_pair_differences(
    values: Float[Array, " stimuli"], pairs: Pairs
) -> Float[Array, " rows"]:
    """Computes `values[first] - values[second]`."""
    return _combine_pair_values(values, pairs, second_sign=-1)


def compute_pair_sums(values: Float[Array, " stimuli"], pairs: Pairs) -> Float[Array, " rows"]:
    """Computes `values[first] + values[second]`."""
    return _combine_pair_values(values, pairs, second_sign=1)


def _combine_pair_values(values: Array, pairs: Pairs, second_sign: int) -> Array:
    values = jnp.asarray(values)
    if len(values) > MAX_DENSE_INCIDENCE:
        return values[pairs.first] + second_sign * values[pairs.second]
    first = jax.nn.one_hot(pairs.first, len(values), dtype=values.dtype)
    second = jax.nn.one_hot(pairs.second, len(values), dtype=values.dtype)
    incidence = first + second_sign * second
    return jnp.matmul(values, incidence.T, precision="highest")


def sum_by_stimulus(
    values: Float[Array, " rows"], pairs: Pairs, num_stimuli: int
) -> Float[Array, " stimuli"]:
    """Sums `values` over the rows in which each stimulus is compared with another one."""
    values = jnp.where(pairs.first == pairs.second, 0, values)
    sums = jnp.zeros(num_stimuli, values.dtype)
    sums = sums.at[pairs.first].add(values)
    return sums.at[pairs.second].add(values)
