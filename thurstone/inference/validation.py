"""Checks that a model can be fitted to some data. They are fast and compile nothing."""

__lazy_modules__ = ["scipy.sparse.linalg"]

import numpy as np
from scipy.sparse.linalg import lsqr

from thurstone.core.terms.registry import get_extra_term_names
from thurstone.data.comparisons import Comparisons, check_comparisons
from thurstone.data.graph import build_incidence_matrix
from thurstone.errors import InputError, Parameter, format_names
from thurstone.settings import Settings

# Intervals, Case III and the observers model factorise a stimuli × stimuli matrix.
MAX_DENSE_STIMULI = 2_000
MAX_OBSERVER_CELLS = 100_000_000


def validate_model(data: Comparisons, settings: Settings, *, with_intervals: bool) -> None:
    """Raises `InputError` unless `settings` can scale `data`."""
    check_comparisons(data)
    data.check_connected()
    num_labels = len(data.labels)
    needs_dense_matrix = with_intervals or settings.model in ("case3", "observers")
    if needs_dense_matrix and num_labels > MAX_DENSE_STIMULI:
        raise InputError(
            f"Intervals, checks, case3 and observers take up to {MAX_DENSE_STIMULI:,} stimuli, "
            f"and the data has {num_labels:,}. A case5 point fit (",
            Parameter("uncertainty", "none"),
            ") takes more.",
        )
    validate_options(data, settings)


def validate_options(data: Comparisons, settings: Settings) -> None:
    """Raises `InputError` for an option that the data cannot support under any method."""
    if settings.anchor is not None and settings.anchor not in data.labels:
        raise InputError(
            Parameter("anchor"),
            f" {settings.anchor!r} is not among the stimuli: {format_names(data.labels)}.",
        )
    registered_names = get_extra_term_names()
    if any(name not in registered_names for name in settings.extra_terms):
        raise InputError(
            Parameter("extra_terms"),
            f" must be a list of names from {registered_names}, got {settings.extra_terms!r}.",
        )
    if settings.model == "observers":
        _validate_observers_model(data)
    if settings.ties == "threshold" and data.tie_share == 1:
        raise InputError("Every answer is a tie, which leaves a tie threshold without a bound.")
    if settings.position and not data.ordered:
        raise InputError(
            Parameter("position", True), " needs a layout that records which was shown first."
        )
    if settings.position and not is_position_identifiable(data):
        raise InputError(
            Parameter("position", True),
            " cannot separate a position effect from the scale in this design. "
            "Show some pairs in both orders.",
        )


def is_position_identifiable(data: Comparisons) -> bool:
    """Tests whether no scale reproduces a constant advantage for the first of every pair."""
    incidence = build_incidence_matrix(data.first, data.second, len(data.labels))
    advantage = np.ones(incidence.shape[0])
    closest_scale = lsqr(incidence, advantage, atol=1e-12, btol=1e-12)[0]
    return bool(np.abs(incidence @ closest_scale - advantage).max() > 1e-4)


def _validate_observers_model(data: Comparisons) -> None:
    num_labels = len(data.labels)
    if data.num_observers < 2:
        raise InputError("The observers model needs two or more named observers.")
    if data.num_observers * num_labels**2 > MAX_OBSERVER_CELLS:
        raise InputError(
            Parameter("model", "observers"),
            f" takes observers × stimuli² up to {MAX_OBSERVER_CELLS:,}; "
            f"the data has {data.num_observers:,} observers and {num_labels:,} stimuli.",
        )
