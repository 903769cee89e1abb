"""A random effect per observer and stimulus, with standard deviation ω."""

import jax.numpy as jnp
from jaxtyping import Array

from thurstone.core.arrays import Pairs, Params, Position, compute_pair_differences
from thurstone.core.terms.base import NormalVariable, Predictor, Term, TermContext


class ObserverDeviation(Term):
    """deviation ~ N(0, ω²) in non-centred form."""

    name = "observers"
    parameter = "deviation"
    needs_fisher_information = False

    def declare_variables(self, context: TermContext) -> dict[str, NormalVariable]:
        return {
            "observer_z": NormalVariable(0, 1, shape=(context.num_observers, context.num_stimuli)),
            "observer_spread": NormalVariable(0, context.prior.observer_spread, curvature=100),
        }

    def constrain(self, position: Position, context: TermContext) -> Array:
        return position["observer_spread"] * position["observer_z"]

    def adjust_predictor(self, predictor: Predictor, params: Params, pairs: Pairs) -> Predictor:
        observer_scales = jnp.asarray(params.scale + params.deviation)
        row_start = jnp.asarray(pairs.observer) * observer_scales.shape[1]
        flat_pairs = pairs._replace(first=row_start + pairs.first, second=row_start + pairs.second)
        difference = compute_pair_differences(observer_scales.ravel(), flat_pairs)
        return predictor._replace(difference=difference)

    def compute_gain(self, position: Position) -> Array:
        return jnp.sqrt(1 + 2 * position["observer_spread"] ** 2)

    def marginalize(self, value: Array, gain: Array | int) -> None:
        return None
