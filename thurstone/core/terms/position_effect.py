"""δ: an advantage for the stimulus shown first."""

from jaxtyping import Array

from thurstone.core.arrays import Pairs, Params, Position
from thurstone.core.terms.base import NormalVariable, Predictor, ScalarTerm, TermContext


class PositionEffect(ScalarTerm):
    """δ ~ N(0, position_sd²)."""

    name = "position"
    parameter = "position_effect"
    title = "Advantage of being first"
    is_in_jnd = True
    depends_on_order = True
    needs_fisher_information = False

    def declare_variables(self, context: TermContext) -> dict[str, NormalVariable]:
        return {"position": NormalVariable(0, context.prior.position_sd, context.total_information)}

    def constrain(self, position: Position, context: TermContext) -> Array:
        return position["position"]

    def adjust_predictor(self, predictor: Predictor, params: Params, pairs: Pairs) -> Predictor:
        return predictor._replace(offset=predictor.offset + params.position_effect)
