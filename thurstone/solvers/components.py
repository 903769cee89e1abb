"""Case V fits of many disconnected designs as one computation."""

import numpy as np
from jaxtyping import Float, Int

from thurstone.settings import Settings
from thurstone.solvers.case5 import compute_row_precision, fit_case5
from thurstone.solvers.design import Design
from thurstone.solvers.estimation import find_map_estimate
from thurstone.solvers.factory import create_solver


def fit_components(
    design: Design, padded_component: Int[np.ndarray, " stimuli"], settings: Settings
) -> Float[np.ndarray, " labels"]:
    """Fits each connected component of `design`, and centres each one's scale."""
    scale_sd = settings.prior_scales.fixed_scale_sd
    num_stimuli = design.num_stimuli
    row_precision = compute_row_precision(design.pairs, num_stimuli, scale_sd, padded_component)
    fit = fit_case5(settings.link, design.pairs, row_precision, num_stimuli, padded_component)

    component = padded_component[: design.num_labels]
    scale = fit.scale[: design.num_labels].copy()
    for index in np.unique(component[~fit.converged[: design.num_labels]]):
        component_data = design.data.select(component[design.data.first] == index)
        mode = find_map_estimate(create_solver(component_data, settings)).mode
        scale[component == index] = mode.group_params.scale[: len(component_data.labels)]
    means = np.bincount(component, scale) / np.bincount(component)
    return scale - means[component]
