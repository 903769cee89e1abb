"""Posterior draws as the `xarray.DataTree` that ArviZ takes."""

from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import gammaln

from thurstone.data.comparisons import COUNT_COLUMNS
from thurstone.errors import require_extra
from thurstone.inference.draws import MAX_PREDICTED_ROWS, Draws, draw_from_prior
from thurstone.inference.intervals import compute_range
from thurstone.inference.predictive import simulate_counts, simulate_orders
from thurstone.inference.scale_views import ScaleView, convert_coefficients

# Variables by name, as (dimension names, values). The draws are along the first axis.
Variables = dict[str, tuple[list[str], np.ndarray]]


def build_data_tree(draws: Draws, stats: dict[str, np.ndarray]) -> Any:
    """Builds ArviZ's groups. The two prior groups are omitted for an improper prior."""
    require_extra("arviz", "xarray")
    # Not a module-level import: before Python 3.15 that is eager, and xarray is optional.
    xarray = import_module("xarray")

    problem = draws.problem
    data = problem.data
    num_draws = stats["energy"].shape[1]
    has_counts = data.task in ("pairs", "differences")
    response_name = "first_wins" if has_counts else "winner"
    prior = draw_from_prior(problem, num_draws, draws.seed)
    sampled_groups: dict[str, Variables] = {
        "posterior": _label_parameters(draws),
        "sample_stats": {name: ([], values.ravel()) for name, values in stats.items()},
    }
    if prior is not None:
        sampled_groups["prior"] = _label_parameters(prior)
    if len(draws) * len(data.first) <= MAX_PREDICTED_ROWS:
        log_likelihood, simulated = _predict_responses(draws)
        sampled_groups["log_likelihood"] = {response_name: (["row"], log_likelihood)}
        sampled_groups["posterior_predictive"] = {response_name: (["row"], simulated)}
        if prior is not None:
            _, simulated = _predict_responses(prior)
            sampled_groups["prior_predictive"] = {response_name: (["row"], simulated)}

    groups = {
        group_name: {
            name: (["chain", "draw", *dims], values.reshape(-1, num_draws, *values.shape[1:]))
            for name, (dims, values) in variables.items()
        }
        for group_name, variables in sampled_groups.items()
    }
    observed = np.rint(data.counts[:, 0]) if has_counts else data.first
    groups["observed_data"] = {response_name: (["row"], observed.astype(np.int32))}
    groups["constant_data"] = {
        "counts": (["row", "answer"], data.counts),
        "observer_index": (["row"], data.observer),
    }
    names = {
        "stimulus": data.labels,
        "observer": data.observers,
        "group": data.group_names,
        "column": problem.formula.names,
        "answer": COUNT_COLUMNS,
    }
    datasets = {}
    for group_name, variables in groups.items():
        dataset = xarray.Dataset(variables)
        coordinates = {
            dim: list(names.get(dim, range(size))) for dim, size in dataset.sizes.items()
        }
        datasets[group_name] = dataset.assign_coords(coordinates)
    return xarray.DataTree.from_dict(datasets)


def combine_trees(trees: dict[str, Any]) -> Any:
    """Returns the only tree, or one with a subtree per group. A name may not be a valid path."""
    if len(trees) == 1:
        return next(iter(trees.values()))
    for name, tree in trees.items():
        tree.attrs["group"] = name
    children = {f"group{number}": tree for number, tree in enumerate(trees.values(), 1)}
    return import_module("xarray").DataTree(children=children)


def _predict_responses(draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Computes each row's log-probability, and simulates its first wins or its winner."""
    data = draws.problem.data
    log_coefficient = gammaln(data.counts.sum(axis=1) + 1) - gammaln(data.counts + 1).sum(axis=1)
    rng = np.random.default_rng(draws.seed)
    log_likelihoods, responses = [], []
    for batch in draws.predict_rows():
        log_likelihoods.append(batch.compute_log_likelihoods(data.counts) + log_coefficient)
        if data.task in ("pairs", "differences"):
            simulated = simulate_counts(data, batch.probabilities, rng)
        else:
            simulated = simulate_orders(data, batch.values, rng)
        responses.append(simulated[..., 0].astype(np.int32))
    return np.concatenate(log_likelihoods), np.concatenate(responses)


def _label_parameters(draws: Draws) -> Variables:
    problem = draws.problem
    data = problem.data
    estimates = draws.estimates
    variables: Variables = {
        name: (["stimulus"] * (values.ndim - 1), values)
        for name, values in (estimates.group_params.to_dict() | estimates.spreads).items()
        if name != "scale"
    }
    if not data.component_index.any():
        view = ScaleView(problem)
        scale = view.compute_scale(draws)
        variables["scale"] = (["stimulus"], view.convert_scale(scale))
        variables["ndl"] = ([], compute_range(scale))
    if len(data.group_names) > 1:
        scales = np.full((len(draws), len(data.group_names), len(data.labels)), np.nan)
        ndls = np.empty(scales.shape[:2])
        for group in range(len(data.group_names)):
            view = ScaleView(problem, group)
            scale = view.compute_scale(draws)
            scales[:, group, view.stimuli] = view.convert_scale(scale)
            ndls[:, group] = compute_range(scale)
        variables["group_scale"] = (["group", "stimulus"], scales)
        variables["group_ndl"] = (["group"], ndls)
    if problem.formula.terms:
        variables["coefficient"] = (
            ["column"],
            convert_coefficients(problem, estimates.coefficients),
        )
    if estimates.sensitivity is not None:
        variables["sensitivity"] = (["observer"], estimates.sensitivity)
    num_deviations = len(draws) * len(data.observers) * len(data.labels)
    if problem.structure.observers and num_deviations <= MAX_PREDICTED_ROWS:
        variables["deviation"] = (["observer", "stimulus"], draws.compute_deviations())
    return variables
