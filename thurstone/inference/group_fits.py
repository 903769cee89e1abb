"""Point fits of many groups as one computation."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd

from thurstone.data.comparisons import Comparisons, check_comparisons
from thurstone.data.graph import find_components
from thurstone.data.indexing import compact_codes, split_rows_by_code
from thurstone.errors import InputError
from thurstone.inference.design_classes import is_sparse, uses_hierarchical_prior
from thurstone.inference.population import fit_case5_population
from thurstone.settings import UNITS_PER_JND, Link, Prior, PriorName, Settings, Unit
from thurstone.solvers.components import fit_components
from thurstone.solvers.design import build_design
from thurstone.solvers.separation import find_separation, find_strong_components


def fit_groups(
    data: Comparisons,
    *,
    prior: Prior | PriorName | None = "auto",
    link: Link = "probit",
    unit: Unit = "jnd",
) -> pd.DataFrame:
    """Computes the Case V `fit` of each of `data.groups()`, fast enough for thousands of groups.

    Sparse groups, which get the hierarchical prior, are fitted one at a time.

    Args:
        data: From `thurstone.read`.
        prior: As in `Settings`.
        link: As in `Settings`.
        unit: The unit of `scale`, as in `Settings`.

    Returns:
        A row per group and stimulus: `group`, `part` (from 1, if a group has disconnected parts),
        `label`, `scale`, and the part's `ndl` in JNDs and whether the data sets no upper limit on
        it (`lower_bound`).

    Raises:
        InputError: If an option is invalid, or a group has no finite fit without a prior.

    Example:
        >>> thurstone.fit_groups(data).groupby("group").ndl.first()
    """
    settings = Settings(prior=prior, link=link, unit=unit)
    check_comparisons(data)
    is_distinct_pair = data.first != data.second
    if not is_distinct_pair.any():
        raise InputError("No row compares two different stimuli.")
    if not is_distinct_pair.all():
        data = data.select(is_distinct_pair)

    # Each (group, label) becomes its own stimulus, which gives one design of many components.
    num_labels = len(data.labels)
    totals = _sum_by_pair(data)
    pair_keys = totals.group * num_labels + np.stack([totals.first, totals.second])
    keys, (first, second) = compact_codes(pair_keys, len(data.group_names) * num_labels)
    group_index, label_index = np.divmod(keys, num_labels)
    merged_data = replace(totals, labels=("",) * len(keys), first=first, second=second)
    design = build_design(merged_data, settings.terms)
    sources, targets = design.pair_indices
    padded_component = find_components(sources, targets, design.num_stimuli)
    component = padded_component[: len(keys)]

    (strong_component,) = find_strong_components(design, design.counts[None])
    is_unbounded = _compute_component_ranges(strong_component, component) > 0
    if settings.has_flat_prior and is_unbounded.any():
        name = data.group_names[group_index[is_unbounded.argmax()]]
        raise InputError(
            f"Group {name!r} has no maximum-likelihood scale: some stimuli never won or never "
            "lost. Use the default prior."
        )
    with jax.enable_x64(True):
        scale = fit_components(design, padded_component, settings)
    ndl = _compute_component_ranges(scale, component)

    num_trials = np.bincount(component[first], totals.counts @ np.ones(3))
    is_candidate = is_sparse(np.bincount(component), num_trials) & settings.estimates_population
    rows_by_component = []
    if is_candidate.any():
        row_keys = data.group.astype(np.int64) * num_labels + data.first
        rows_by_component = split_rows_by_code(component[np.searchsorted(keys, row_keys)])
    for index in np.flatnonzero(is_candidate):
        part = data.select(rows_by_component[index])
        if not uses_hierarchical_prior(part, settings):
            continue
        posterior = fit_case5_population(part, settings)
        part_design = build_design(part, settings.terms)
        separation = find_separation(part_design, settings.terms, has_population=True)
        is_in_part = component == index
        scale[is_in_part] = posterior.mean
        ndl[is_in_part] = posterior.median_range
        is_unbounded[is_in_part] = separation is not None

    first_component_of_group = component[np.searchsorted(group_index, group_index)]
    columns = {
        "group": np.array(data.group_names, object)[group_index],
        "part": 1 + component - first_component_of_group,
        "label": np.array(data.labels, object)[label_index],
        "scale": scale * UNITS_PER_JND[unit],
        "ndl": ndl,
        "lower_bound": is_unbounded,
    }
    return pd.DataFrame(columns)


def _sum_by_pair(data: Comparisons) -> Comparisons:
    """Sums the rows of each group and ordered pair, without sorting if groups share labels."""
    num_labels = len(data.labels)
    first_keys = data.group.astype(np.int64) * num_labels + data.first
    first_keys, first_codes = compact_codes(first_keys, len(data.group_names) * num_labels)
    pair_keys = first_codes * num_labels + data.second
    pair_keys, row_index = compact_codes(pair_keys, len(first_keys) * num_labels)
    first_codes, second = np.divmod(pair_keys, num_labels)
    group, first = np.divmod(first_keys[first_codes], num_labels)
    return Comparisons(
        labels=data.labels,
        observers=("",),
        group_names=data.group_names,
        first=first,
        second=second,
        observer=np.zeros_like(group),
        group=group,
        counts=np.stack([np.bincount(row_index, column) for column in data.counts.T], axis=1),
    )


def _compute_component_ranges(values: np.ndarray, component: np.ndarray) -> np.ndarray:
    """Computes, for each value, the range of the values in its component."""
    by_component = pd.Series(values).groupby(component)
    return (by_component.transform("max") - by_component.transform("min")).to_numpy(copy=True)
