"""σ: a noise standard deviation per stimulus (Thurstone's Case III)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from thurstone.core.arrays import Pairs, Params, Position, compute_pair_sums
from thurstone.core.terms.base import NormalVariable, Predictor, Term, TermContext


class StimulusNoise(Term):
    """log σ ~ N(0, κ²) in non-centred form, normalised so that the mean of σ² is 1."""

    name = "sigma"
    parameter = "sigma"

    def declare_variables(self, context: TermContext) -> dict[str, NormalVariable]:
        return {
            "sigma_z": NormalVariable(0, 1, shape=(context.num_stimuli,)),
            "sigma_spread": NormalVariable(0, context.prior.sigma_spread, curvature=25),
        }

    def constrain(self, position: Position, context: TermContext) -> Array:
        sigma = jnp.exp(position["sigma_spread"] * position["sigma_z"])
        mean_variance = (context.mean_weights * sigma**2).sum()
        return sigma * jax.lax.rsqrt(mean_variance)

    def adjust_predictor(self, predictor: Predictor, params: Params, pairs: Pairs) -> Predictor:
        variance = compute_pair_sums(jnp.asarray(params.sigma) ** 2, pairs) / 2
        return predictor._replace(inverse_noise=predictor.inverse_noise * jax.lax.rsqrt(variance))

    def marginalize(self, value: Array, gain: Array | int) -> Array:
        between_observer_variance = gain**2 - 1
        return jnp.sqrt(value**2 + between_observer_variance) / gain
