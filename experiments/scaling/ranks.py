"""Simulation-based calibration (Talts et al. 2018).

Parameters are drawn from the prior, and data from the parameters. With a correct sampler, the
parameters' ranks among the posterior draws are uniform.
"""

from dataclasses import dataclass
from itertools import combinations, permutations, product
from typing import Any

import numpy as np
import pandas as pd

import thurstone
from thurstone.inference.draws import Draws, draw_from_prior
from thurstone.inference.modeling import prepare_model
from thurstone.inference.posterior import sample_posterior
from thurstone.inference.predictive import simulate_study
from thurstone.inference.structure import ModelArguments
from thurstone.settings import ChainConfig, ModelName, Task, resolve_settings

NUM_RANKS = 40
_THINNING = 4
_CHAINS = ChainConfig(num_chains=1, num_warmup=100, num_draws=(NUM_RANKS - 1) * _THINNING)
# Narrower than the default, under which most simulated studies would be unanimous.
_PRIOR = thurstone.Prior(scale_sd=1.0, position_sd=0.5, log_tie_sd=0.5, stimulus_spread=0.5)
_COVARIATES = ModelArguments(
    formula="size + stimulus:age + first",
    stimulus_table=pd.DataFrame({"stimulus": list("0123"), "size": [1, 2, 4, 8]}),
    observer_table=pd.DataFrame({"observer": list("0123"), "age": [20, 30, 45, 60]}),
    sensitivity=True,
)


@dataclass(frozen=True)
class Model:
    """A model to test. `has_all_effects` adds ties, position, lapses and the logit link."""

    name: str
    model: ModelName = "case5"
    task: Task = "pairs"
    num_stimuli: int = 4
    num_observers: int = 1
    num_groups: int = 1
    num_repeats: int = 6
    has_all_effects: bool = False
    has_population: bool = False
    has_covariates: bool = False


MODELS = [
    Model("case5"),
    Model("case3", "case3"),
    Model("observers", num_observers=4),
    Model("case3-observers", "case3", num_observers=4),
    Model("ties-position-lapse-logit", has_all_effects=True),
    Model("hierarchical", num_stimuli=12, num_repeats=1, has_population=True),
    Model("joint", num_observers=4, num_groups=3, num_repeats=1),
    Model("covariates-sensitivity", num_observers=4, num_repeats=3, has_covariates=True),
    Model("differences", task="differences", num_stimuli=5, num_observers=3, num_repeats=3),
    Model("rankings", task="rankings", num_stimuli=5, num_observers=3, num_repeats=1),
    Model("best-worst", task="best-worst", num_stimuli=5, num_observers=3, num_repeats=1),
    # With over 1,000 variables, this one is sampled by HMC.
    Model("many-observers", num_stimuli=3, num_observers=340, num_repeats=1),
]


def _build_design(model: Model) -> thurstone.Comparisons:
    """Builds every trial for every observer and group. The counts only enable or disable ties."""
    indices = range(model.num_stimuli)
    trials: list[tuple[int, ...]]
    if model.task == "differences":
        trials = [(middle, low, high, middle) for low, middle, high in combinations(indices, 3)]
    elif model.task != "pairs":
        trials = list(combinations(indices, 4))
    else:
        trials = list((permutations if model.num_repeats > 1 else combinations)(indices, 2))
    owners = product(range(model.num_observers), range(model.num_groups))
    rows = [owner + trial for owner in owners for trial in trials]
    observer, group, first, second, *others = np.transpose(rows)
    row_counts = [model.num_repeats - model.has_all_effects, model.has_all_effects, 0]
    return thurstone.Comparisons(
        labels=tuple(map(str, indices)),
        observers=tuple(map(str, range(model.num_observers))),
        group_names=tuple(f"simulated {index}" for index in range(model.num_groups)),
        first=first,
        second=second,
        observer=observer,
        group=group,
        counts=np.tile(np.array(row_counts, float), (len(rows), 1)),
        task=model.task,
        others=np.transpose(others) if others else None,
        num_ranked=np.full(len(rows), 3) if model.task == "rankings" else None,
    )


def _extract_quantities(draws: Draws) -> dict[str, np.ndarray]:
    """Extracts the NDL and the first element of each parameter, per draw."""
    problem, estimates = draws.problem, draws.estimates
    quantities = {"ndl": np.ptp(estimates.group_params.scale, axis=-1)}
    quantities |= estimates.group_params.to_dict() | estimates.spreads
    for term, columns in zip(problem.formula.terms, problem.formula.term_slices, strict=True):
        quantities[":".join(map(str, term.term))] = estimates.coefficients[:, columns]
    if problem.structure.groups:
        quantities["group_deviation"] = estimates.coefficients[:, problem.columns["group_z"]]
    if problem.structure.observers:
        quantities["deviation"] = draws.compute_observer_deviations(0)
    if estimates.sensitivity is not None:
        quantities["sensitivity"] = estimates.sensitivity
    return {name: values.reshape(len(values), -1)[:, 0] for name, values in quantities.items()}


def rank_true_parameters(model: Model, rng: np.random.Generator) -> dict[str, Any]:
    """Simulates one study, and counts the draws below the true value of each quantity."""
    design = _build_design(model)
    options: Any = {"model": model.model, "prior": "auto" if model.has_population else _PRIOR}
    if model.has_all_effects:
        options |= {"position": True, "lapse": True, "link": "logit"}
    arguments = _COVARIATES if model.has_covariates else ModelArguments()
    settings = resolve_settings(design.task, options)
    problem = prepare_model(design, settings, arguments, _CHAINS)
    while True:
        seed = int(rng.integers(2**31))
        truth = draw_from_prior(problem, 1, seed)
        assert truth is not None
        study = simulate_study(truth, 0, rng)
        # Data without ties would get a model without them. Selection on the data is unbiased.
        if (0 < study.tie_share < 1) == model.has_all_effects:
            break
    problem = prepare_model(study, settings, arguments, _CHAINS)
    drawn = _extract_quantities(sample_posterior(problem, _CHAINS, seed + 1).draws)
    true = _extract_quantities(truth)
    return {f"rank_{name}": int(np.sum(drawn[name][::_THINNING] < true[name])) for name in true}
