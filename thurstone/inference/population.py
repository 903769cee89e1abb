"""The hierarchical posterior of a group, under the likelihood that its settings select."""

import math
from functools import partial

import jax
import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_expit, log_ndtr, ndtr

from thurstone.core import Pairs, Params, Terms
from thurstone.core.arrays import split_ties
from thurstone.core.likelihood import compute_row_log_likelihood_at
from thurstone.data.comparisons import Comparisons
from thurstone.data.graph import build_incidence_matrix
from thurstone.inference.clusters import is_clustered
from thurstone.settings import LOGITS_PER_JND, Link, Settings
from thurstone.solvers.design import Design, build_design
from thurstone.solvers.expectation_propagation import (
    MixturePrior,
    RowModel,
    run_expectation_propagation,
)
from thurstone.solvers.hierarchical import HierarchicalPosterior, fit_hierarchical_posterior

# The population's standard deviation in the fit whose residuals measure how observers differ.
_RESIDUAL_FIT_SD = 1.0
_MIN_HALF_WIN_VARIANCE = 0.25
# ω²/(1 + 2ω²), the variance between observers in the group's JNDs, is below this for any ω.
_MAX_OBSERVER_VARIANCE = 0.5


def fit_case5_population(data: Comparisons, settings: Settings) -> HierarchicalPosterior:
    """Fits the scale alone, with ties as half wins. It compiles nothing."""
    model = build_case5_model(data, settings.link)
    return fit_hierarchical_posterior(model, estimate_panel_sd(data, settings))


def fit_conditional_population(
    data: Comparisons, settings: Settings, terms: Terms, params: Params
) -> HierarchicalPosterior:
    """Fits the scale with the other parameters of `terms` fixed at the padded `params`."""
    dispersion = 1.0 if terms.tie_threshold else _compute_half_win_dispersion(data)
    design = build_design(data, terms)
    first, second = design.pair_indices
    (rows,) = np.nonzero(first != second)

    def compute_log_likelihoods(differences: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(differences), len(first)))
        padded[:, rows] = differences
        return _evaluate_rows(design, params, terms.link, padded)[:, rows] / dispersion

    model = RowModel(first[rows], second[rows], design.num_labels, compute_log_likelihoods)
    return fit_hierarchical_posterior(model, estimate_panel_sd(data, settings))


def compute_log_likelihood(data: Comparisons, terms: Terms, params: Params) -> float:
    """Computes the log-likelihood of the padded `params`, in nats."""
    design = build_design(data, terms)
    first, second = design.pair_indices
    differences = params.scale[first] - params.scale[second]
    return float(_evaluate_rows(design, params, terms.link, differences[None]).sum())


def estimate_panel_sd(data: Comparisons, settings: Settings) -> float:
    """Estimates the error of a scale value, in JNDs, that comes from the sample of observers.

    Two trials of one stimulus have more similar residuals if they share their observer. That
    excess gives the variance between observers, and the proportion of such trials gives the
    effective number of observers.
    """
    if not is_clustered(data, settings):
        return 0.0
    prior = MixturePrior(_RESIDUAL_FIT_SD**2)
    scale = run_expectation_propagation(build_case5_model(data, "probit"), prior).mean
    difference = scale[data.first] - scale[data.second]
    probability = ndtr(difference)
    slope = np.exp(-(difference**2) / 2) / math.sqrt(2 * math.pi)
    residuals = np.array([1, 0.5, 0]) - probability[:, None]
    incidence = build_incidence_matrix(data.first, data.second, len(data.labels))
    membership = csr_array(
        (np.ones(len(probability)), (data.observer, np.arange(len(probability))))
    )

    def sum_products(values: np.ndarray, squares: np.ndarray, signs: csr_array) -> np.ndarray:
        """Sums the products of two trials of a stimulus, of one observer and of two."""
        by_observer = membership @ (signs * values[:, None])
        same_trial = (abs(signs).T @ squares).sum()
        same_observer = by_observer.power(2).sum()
        same_stimulus = (by_observer.sum(axis=0) ** 2).sum()
        return np.array([same_observer - same_trial, same_stimulus - same_observer])

    trials = data.counts.sum(axis=1)
    num_products = sum_products(trials, trials, abs(incidence))
    if num_products.min() < 1:
        return 0.0
    sums = (data.counts * residuals).sum(axis=1)
    squares = (data.counts * residuals**2).sum(axis=1)
    within, between = sum_products(sums, squares, incidence) / num_products
    slope_products = sum_products(trials * slope, trials * slope**2, abs(incidence))
    mean_slope_product = slope_products.sum() / num_products.sum()
    observer_variance = np.clip((within - between) / mean_slope_product, 0, _MAX_OBSERVER_VARIANCE)
    return math.sqrt(observer_variance * num_products[0] / num_products.sum())


def _compute_half_win_dispersion(data: Comparisons) -> float:
    """Computes the variance of responses with half wins, relative to that of whole wins."""
    return max(1 - data.tie_share, _MIN_HALF_WIN_VARIANCE)


def build_case5_model(data: Comparisons, link: Link) -> RowModel:
    """Builds a row per pair, with the more frequent winner first."""
    design = build_design(data, Terms())
    is_distinct = design.pairs.first != design.pairs.second
    pair_indices = design.pair_indices[:, is_distinct]
    wins = np.stack(split_ties(design.pairs))[:, is_distinct]
    is_swapped = wins[1] > wins[0]
    first, second = np.where(is_swapped, pair_indices[::-1], pair_indices)
    dispersion = _compute_half_win_dispersion(data)
    first_weight, second_weight = np.where(is_swapped, wins[::-1], wins) / dispersion
    (split_rows,) = np.nonzero(second_weight)

    def compute_log_probability(differences: np.ndarray) -> np.ndarray:
        if link == "logit":
            return log_expit(LOGITS_PER_JND * differences)
        return log_ndtr(differences)

    def compute_log_likelihoods(differences: np.ndarray) -> np.ndarray:
        values = first_weight * compute_log_probability(differences)
        losses = compute_log_probability(-differences[:, split_rows])
        values[:, split_rows] += second_weight[split_rows] * losses
        return values

    return RowModel(first, second, design.num_labels, compute_log_likelihoods)


def _evaluate_rows(
    design: Design, params: Params, link: Link, differences: np.ndarray
) -> np.ndarray:
    """Evaluates each vector of `differences` in turn, so that one program serves any number."""
    with jax.enable_x64(True):
        pairs, params = jax.device_put((design.pairs, params))
        return np.array([_evaluate_vector(vector, params, pairs, link) for vector in differences])


@partial(jax.jit, static_argnums=3)
def _evaluate_vector(differences: jax.Array, params: Params, pairs: Pairs, link: Link) -> jax.Array:
    return compute_row_log_likelihood_at(differences, params, pairs, link)
