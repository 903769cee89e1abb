"""What all posteriors share: Gaussian variables, and their map to the terms' parameters."""

from collections.abc import Iterable

import jax.numpy as jnp
from jaxtyping import Array

from thurstone.core.arrays import Params, Position
from thurstone.core.terms.base import NormalVariable, Term, TermContext

Variables = dict[str, NormalVariable]


def compute_penalty(variables: Variables, position: Position) -> Array | int:
    """Computes twice the negative log prior density of `variables`, up to a constant."""
    return sum(
        jnp.square((position[name] - variable.mean) / variable.sd).sum()
        for name, variable in variables.items()
    )


def constrain_terms(
    scale: Array, terms: Iterable[Term], position: Position, context: TermContext, gain: Array | int
) -> Params:
    """Computes one observer's parameters. `scale` and `position` hold the group's distances."""
    values = {"scale": gain * scale}
    for term in terms:
        value = term.constrain(position, context)
        values[term.parameter] = gain * value if term.is_in_jnd else value
    return Params.from_dict(values)


def marginalize_terms(params: Params, terms: Iterable[Term], gain: Array | int) -> Params:
    """Converts the result of `constrain_terms` to the parameters that predict a new observer."""
    values = params.to_dict()
    values["scale"] = values["scale"] / gain
    for term in terms:
        values[term.parameter] = term.marginalize(values[term.parameter], gain)
    return Params.from_dict(values)
