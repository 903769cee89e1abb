"""Links from a perceived difference, in JNDs, to the log-probability of each response."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from thurstone.core.link_formulas import LINK_FORMULAS, ArrayBackend, LinkFormulas, Tails

JAX_BACKEND = ArrayBackend(jnp, jax.lax.erfc, jax.nn.sigmoid, jax.nn.log_sigmoid)


def _build_link(formulas: LinkFormulas) -> Callable[[Array], Tails]:
    """Builds a function whose derivatives of every order come from `formulas`."""

    @jax.custom_jvp
    def compute_slopes(z: Array) -> Tails:
        return formulas.slopes_fn(z, JAX_BACKEND)

    @compute_slopes.defjvp
    def differentiate_slopes(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Tails, Tails]:
        (z,), (dz,) = primals, tangents
        slopes = compute_slopes(z)
        first, second = formulas.curvatures_fn(z, slopes)
        return slopes, (first * dz, second * dz)

    @jax.custom_jvp
    def apply_link(z: Array) -> Tails:
        return formulas.log_probabilities_fn(z, JAX_BACKEND)

    @apply_link.defjvp
    def differentiate_link(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Tails, Tails]:
        (z,), (dz,) = primals, tangents
        first, second = compute_slopes(z)
        return apply_link(z), (first * dz, second * dz)

    return apply_link


probit = _build_link(LINK_FORMULAS["probit"])
logit = _build_link(LINK_FORMULAS["logit"])

LINKS = {"probit": probit, "logit": logit}
