"""The compiled programs of the Case V solver, apart from it so that it can run without JAX."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from thurstone.core import Pairs
from thurstone.core.conjugate_gradient import compute_row_derivatives, minimize_cg
from thurstone.core.links import LINKS
from thurstone.settings import Link
from thurstone.solvers.compilation import jit_by_input_size

_FIT_TOLERANCE = 1e-9
_REFIT_TOLERANCE = 2e-4
_REFIT_MAX_STEPS = 80


@jit_by_input_size
def solve_single(
    link: Link,
    pairs: Pairs,
    row_precision: Array,
    information: Array,
    component: Array | None,
    max_steps: int,
) -> tuple:
    """Computes the fields of `Case5Fit`, as a batch of one fit."""
    counts = (pairs.first_wins, pairs.ties, pairs.second_wins)
    pairs = Pairs(pairs.first, pairs.second, *(jnp.asarray(count)[:, None] for count in counts))
    row_precision = row_precision[:, None]
    information = information[:, None]
    scale, converged = minimize_cg(
        pairs,
        row_precision,
        jnp.zeros_like(information),
        lambda gradient: gradient / information,
        link=link,
        tolerance=_FIT_TOLERANCE,
        max_steps=max_steps,
        component=component,
    )
    difference = scale[pairs.first] - scale[pairs.second]
    _, curvature = compute_row_derivatives(difference, pairs, row_precision, link)
    outputs = (scale, converged, LINKS[link](difference), curvature)
    return jax.tree.map(lambda array: array[..., 0], outputs)


@partial(jax.jit, static_argnums=0)
def solve_batch(
    link: Link,
    pair_indices: Int[Array, "2 rows"],
    row_precision: Float[Array, " rows"],
    start: Float[Array, " stimuli"],
    covariance: Float[Array, "stimuli stimuli"],
    counts: Float[Array, "3 rows fits"],
) -> tuple[Float[Array, "stimuli fits"], Bool[Array, "stimuli fits"]]:
    return minimize_cg(
        Pairs(*pair_indices, *counts),
        row_precision[:, None],
        jnp.broadcast_to(start[:, None], (len(start), counts.shape[-1])),
        lambda gradient: jnp.matmul(covariance, gradient, precision="highest"),
        link=link,
        tolerance=_REFIT_TOLERANCE,
        max_steps=_REFIT_MAX_STEPS,
    )
