"""Newton's method in NumPy, for few stimuli under Case V with at most scalar terms.

One fit of such a model takes a millisecond, and compiling a whole solver for it takes a second.
Only the core's log-probabilities are compiled here. A row depends on its difference and a few
scalars, so central differences in those give the gradient and the Hessian.
"""

import itertools
from functools import cache, partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.linalg import lapack

from thurstone.core import Pairs, Params, Prior, Terms
from thurstone.core.likelihood import compute_log_probabilities_at, compute_row_log_likelihood
from thurstone.core.terms.base import LogProbabilities, NormalVariable, TermContext
from thurstone.core.terms.registry import get_enabled_terms, get_scalar_terms
from thurstone.solvers.problem import Problem

_MAX_STIMULI = 128
_MAX_STEPS = 50
_TOLERANCE = 1e-7
# A Newton step overshoots where the loss is nearly linear, so no difference moves more JNDs.
_MAX_STEP_SIZE = 2.0
# The step of the central differences, whose error is then near 1e-9.
_STEP = 1e-4


class DenseMode(NamedTuple):
    """An uncentred mode with padding, and each row's log-probabilities and curvature there."""

    scale: Float[np.ndarray, " stimuli"]
    log_probabilities: LogProbabilities
    curvature: Float[np.ndarray, " rows"]


class _Stencil(NamedTuple):
    """Offsets, of which the first is 0, and the weights that map values there to derivatives."""

    offsets: Float[np.ndarray, "points variables"]
    gradient_weights: Float[np.ndarray, "variables points"]
    hessian_weights: Float[np.ndarray, "variables variables points"]


def find_dense_mode(
    problem: Problem, row_precision: Float[np.ndarray, " rows"]
) -> DenseMode | None:
    """Finds the posterior mode, or returns `None` if the model is unsupported or diverges.

    Args:
        problem: The design and the model.
        row_precision: The prior precision of each row's difference.
    """
    design, terms, prior = problem.design, problem.spec.terms, problem.inputs.prior
    has_other_terms = get_enabled_terms(terms) != get_scalar_terms(terms)
    if has_other_terms or problem.spec.is_psychometric or design.num_stimuli > _MAX_STIMULI:
        return None
    variables = _declare_variables(terms, prior).values()
    prior_mean = np.array([variable.mean for variable in variables], float)
    prior_precision = np.array([variable.sd for variable in variables], float) ** -2
    stencil = _build_stencil(1 + len(variables))
    first, second = design.pair_indices
    size = design.num_labels
    # The index of each row's first and second value, and of each scalar, in the position.
    indices = np.stack(
        [first, second, *(np.full_like(first, size + i) for i in range(len(variables)))]
    )
    signs = np.array([1, -1, *[1] * len(variables)])
    stencil_indices = [0, *range(1 + len(variables))]
    gradient_weights = signs[:, None] * stencil.gradient_weights[stencil_indices]
    hessian_weights = stencil.hessian_weights[np.ix_(stencil_indices, stencil_indices)]
    hessian_weights *= np.outer(signs, signs)[..., None]

    position = np.append(np.zeros(size), prior_mean)
    cell_indices = (indices[:, None] * len(position) + indices).ravel()
    # The likelihood is invariant to the scale's mean, which this constant block keeps at 0.
    prior_hessian = np.diag(np.append(np.zeros(size), prior_precision))
    prior_hessian[:size, :size] = 1 + design.counts.sum() / size**2
    for _ in range(_MAX_STEPS):
        differences = position[first] - position[second] + stencil.offsets[:, :1]
        scalars = position[size:] + stencil.offsets[:, 1:]
        outputs = _evaluate_stencil(terms, prior, design.pairs, differences, scalars)
        log_probs = jax.tree.map(np.asarray, outputs)
        losses = row_precision / 2 * differences**2
        losses -= compute_row_log_likelihood(log_probs, design.pairs)

        gradient = np.bincount(indices.ravel(), (gradient_weights @ losses).ravel(), len(position))
        gradient[size:] += prior_precision * (position[size:] - prior_mean)
        row_hessians = hessian_weights @ losses
        hessian = np.bincount(cell_indices, row_hessians.ravel(), len(position) ** 2)
        _, step, status = lapack.dposv(hessian.reshape(len(position), -1) + prior_hessian, gradient)
        step_size = np.abs(np.append(step[first] - step[second], step[size:])).max()
        if status or not np.isfinite(step_size):
            break
        if step_size < _TOLERANCE:
            return DenseMode(
                np.append((position - step)[:size], np.zeros(design.num_stimuli - size)),
                jax.tree.map(lambda values: values[0], log_probs),
                row_hessians[0, 0],
            )
        position -= step / max(step_size / _MAX_STEP_SIZE, 1)
    return None


def _build_context(prior: Prior) -> TermContext:
    """Builds what scalar terms need, which is the prior alone."""
    return TermContext(prior, 0, 0, total_information=1.0, mean_weights=np.zeros(0))


def _declare_variables(terms: Terms, prior: Prior) -> dict[str, NormalVariable]:
    variables = (term.declare_variables(_build_context(prior)) for term in get_scalar_terms(terms))
    return {name: variable for each in variables for name, variable in each.items()}


@cache
def _build_stencil(num_variables: int) -> _Stencil:
    """Builds the central differences on a grid of three points per variable."""
    grid = np.array(list(itertools.product([0, -1, 1], repeat=num_variables)))
    # The one-dimensional weights of the value and its first two derivatives, at -1, 0 and 1.
    weights = np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]]) / _STEP ** np.arange(3)[:, None]
    orders = np.eye(num_variables, dtype=int)
    return _Stencil(
        _STEP * grid,
        weights[orders[:, None], grid + 1].prod(axis=-1),
        weights[(orders[:, None] + orders)[:, :, None], grid + 1].prod(axis=-1),
    )


@partial(jax.jit, static_argnums=0)
def _evaluate_stencil(
    terms: Terms,
    prior: Prior,
    pairs: Pairs,
    differences: Float[Array, "points rows"],
    scalars: Float[Array, "points scalars"],
) -> LogProbabilities:
    def evaluate_point(differences: Array, scalars: Array) -> LogProbabilities:
        position = dict(zip(_declare_variables(terms, prior), scalars, strict=True))
        values = {
            term.parameter: term.constrain(position, _build_context(prior))
            for term in get_scalar_terms(terms)
        }
        params = Params.from_dict({"scale": differences[:0], **values})
        return compute_log_probabilities_at(differences, params, pairs, terms.link)

    return jax.vmap(evaluate_point)(differences, scalars)
