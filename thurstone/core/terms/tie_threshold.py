"""τ: a perceived difference within ±τ gives a tie."""

import jax.numpy as jnp
from jaxtyping import Array

from thurstone.core.arrays import Pairs, Params, Position
from thurstone.core.terms.base import NormalVariable, Predictor, ScalarTerm, TermContext

_LOG_TIE_MEAN = -1.0


class TieThreshold(ScalarTerm):
    """log τ ~ N(-1, log_tie_sd²)."""

    name = "tie_threshold"
    parameter = "tie_threshold"
    title = "Tie threshold"
    is_in_jnd = True
    is_positive = True
    needs_fisher_information = False

    def declare_variables(self, context: TermContext) -> dict[str, NormalVariable]:
        curvature = context.total_information / 4
        return {"log_tie": NormalVariable(_LOG_TIE_MEAN, context.prior.log_tie_sd, curvature)}

    def constrain(self, position: Position, context: TermContext) -> Array:
        return jnp.exp(position["log_tie"])

    def adjust_predictor(self, predictor: Predictor, params: Params, pairs: Pairs) -> Predictor:
        return predictor._replace(threshold=params.tie_threshold)
