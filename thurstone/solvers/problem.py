"""A design and a model, split into the static and the traced arguments of compiled programs."""

from typing import NamedTuple

from jaxtyping import Array

from thurstone.core import Pairs, Posterior, posterior
from thurstone.core.psychometric import build_two_stage_model
from thurstone.data.comparisons import Comparisons
from thurstone.settings import Prior, Settings, Terms
from thurstone.solvers.design import Design, build_design


class ModelSpec(NamedTuple):
    """The static arguments, which select a compiled program."""

    terms: Terms
    is_psychometric: bool
    num_stimuli: int
    num_observers: int


class ModelInputs(NamedTuple):
    """The traced arguments. A `cap` of 0 means 1/(2n)."""

    pairs: Pairs
    prior: Prior
    cap: float


class Problem(NamedTuple):
    """One group's data and model."""

    settings: Settings
    design: Design
    spec: ModelSpec
    inputs: ModelInputs


def build_problem(data: Comparisons, settings: Settings, terms: Terms) -> Problem:
    """Builds the problem with `terms`, which need not be those of the point fit in `settings`."""
    design = build_design(data, terms)
    is_psychometric = settings.model == "psychometric"
    spec = ModelSpec(terms, is_psychometric, design.num_stimuli, design.num_observers)
    inputs = ModelInputs(design.pairs, settings.prior_scales, settings.cap or 0.0)
    return Problem(settings, design, spec, inputs)


def build_posterior(spec: ModelSpec, inputs: ModelInputs) -> tuple[Posterior, Array | None]:
    """Builds the model, and the classical scale if the model is `psychometric`."""
    if spec.is_psychometric:
        return build_two_stage_model(inputs.pairs, spec.num_stimuli, inputs.prior, inputs.cap)
    model = posterior(
        inputs.pairs,
        spec.num_stimuli,
        terms=spec.terms,
        prior=inputs.prior,
        num_observers=spec.num_observers,
    )
    return model, None
