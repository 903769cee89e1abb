"""λ: the proportion of trials in which a side is chosen at random."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from thurstone.core.arrays import Params, Position
from thurstone.core.terms.base import LogProbabilities, NormalVariable, ScalarTerm, TermContext


class LapseRate(ScalarTerm):
    """logit λ ~ N(logit lapse_median, 1)."""

    name = "lapse"
    parameter = "lapse_rate"
    title = "Lapse rate"
    is_positive = True

    def declare_variables(self, context: TermContext) -> dict[str, NormalVariable]:
        mean = jax.scipy.special.logit(context.prior.lapse_median)
        return {"lapse_logit": NormalVariable(mean, 1, 1 + context.total_information / 100)}

    def constrain(self, position: Position, context: TermContext) -> Array:
        return jax.nn.sigmoid(position["lapse_logit"])

    def adjust_probabilities(self, log_probs: LogProbabilities, params: Params) -> LogProbabilities:
        lapse_rate = jnp.asarray(params.lapse_rate)
        log_no_lapse = jnp.log1p(-lapse_rate)
        log_lapse_per_side = jnp.log(lapse_rate / 2)
        return LogProbabilities(
            first=jnp.logaddexp(log_no_lapse + log_probs.first, log_lapse_per_side),
            tie=None if log_probs.tie is None else log_no_lapse + log_probs.tie,
            second=jnp.logaddexp(log_no_lapse + log_probs.second, log_lapse_per_side),
        )
