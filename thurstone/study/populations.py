"""Populations of observers, from assumptions or from a pilot, and studies simulated on them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import jax
import numpy as np

from thurstone.core import Pairs, Params, probabilities
from thurstone.data.comparisons import Comparisons, check_comparisons
from thurstone.data.schedule import sample_pairs
from thurstone.errors import InputError, Parameter, check_integer, check_number
from thurstone.inference.point_estimate import fit
from thurstone.inference.resampling import bootstrap
from thurstone.study.plan_result import Assumption

# At a group NDL of 1.6, this ω makes individual NDLs twice as large, as in Wijntjes et al.
DEFAULT_RANDOM_EFFECT_SD = 0.7
MAX_STIMULI = 200
_MAX_JNDS = 50

_compute_probabilities = jax.jit(probabilities)


class Population(NamedTuple):
    """A group's true scale, in JNDs, and the assumption that it represents."""

    scale: np.ndarray
    assumption: Assumption


def build_populations(
    pilot: Comparisons | Sequence[Comparisons] | None,
    *,
    stimuli: int | None,
    ndl: float | None,
    versus: float | None,
    spread: float | None,
    seed: int,
) -> list[Population]:
    """Returns one population, or the two whose NDLs are compared. Takes `plan`'s arguments."""
    for name, value in {"ndl": ndl, "versus": versus, "spread": spread}.items():
        if value is not None:
            check_number(name, value, 0, _MAX_JNDS)
    if pilot is None:
        populations = [_assume_population(stimuli, ndl, spread)]
    else:
        groups = list(pilot) if isinstance(pilot, Sequence) else [pilot]
        for name, value in {"ndl": ndl, "stimuli": stimuli}.items():
            if value is not None:
                raise InputError("A pilot determines ", Parameter(name), ", so omit it.")
        _check_pilot_groups(groups, max_groups=2 if versus is None else 1)
        populations = [_estimate_population(group, spread, seed) for group in groups]
    if versus is not None:
        populations.append(_rescale_population(populations[0], versus))
    return populations


def simulate_study(
    population: Population,
    rng: np.random.Generator,
    *,
    num_observers: int,
    num_repeats: int,
    num_pairs: int | None,
    observer_prefix: str,
) -> Comparisons:
    """Draws new observers and their responses, to all pairs or to `num_pairs` random ones each."""
    num_stimuli = len(population.scale)
    if num_pairs is None:
        schedules = [sample_pairs(num_stimuli, None, rng)] * num_observers
    else:
        schedules = [sample_pairs(num_stimuli, num_pairs, rng) for _ in range(num_observers)]
    first, second = np.concatenate(schedules).T
    observer = np.repeat(np.arange(num_observers), len(schedules[0]))

    # Averaging over observers divides their shared scale by this factor.
    sd = population.assumption.random_effect_sd
    attenuation = math.sqrt(1 + 2 * sd**2)
    deviation = sd * rng.standard_normal((num_observers, num_stimuli))
    params = Params(population.scale * attenuation, deviation=deviation)
    pairs = Pairs(first, second, 0, 0, 0, observer)
    win_probabilities = np.asarray(_compute_probabilities(params, pairs))[:, 0]
    wins = rng.binomial(num_repeats, win_probabilities.clip(0, 1))
    counts = np.stack([wins, np.zeros_like(wins), num_repeats - wins], axis=1)
    return Comparisons(
        labels=tuple(map(str, range(num_stimuli))),
        observers=tuple(f"{observer_prefix}.{index}" for index in range(num_observers)),
        group_names=("",),
        first=first,
        second=second,
        observer=observer,
        group=np.zeros_like(observer),
        counts=counts.astype(float),
    )


def _assume_population(stimuli: int | None, ndl: float | None, spread: float | None) -> Population:
    if stimuli is None or ndl is None:
        raise InputError(
            "A plan needs pilot data, or both ",
            Parameter("stimuli"),
            " and ",
            Parameter("ndl"),
            ".",
        )
    check_integer("stimuli", stimuli, 2, MAX_STIMULI)
    if spread is None:
        assumption = Assumption("ndl", stimuli, ndl, DEFAULT_RANDOM_EFFECT_SD, "default")
    else:
        assumption = Assumption("ndl", stimuli, ndl, spread, "argument")
    return Population(np.linspace(0, ndl, stimuli), assumption)


def _check_pilot_groups(groups: list[Comparisons], max_groups: int) -> None:
    if not 1 <= len(groups) <= max_groups:
        raise InputError(
            f"The pilot has {len(groups)} groups. A plan takes one, two to compare, or one with ",
            Parameter("versus"),
            ".",
        )
    for group in groups:
        check_comparisons(group)
        if len(group.labels) > MAX_STIMULI:
            raise InputError(
                f"The pilot has {len(group.labels):,} stimuli, and the limit is {MAX_STIMULI}."
            )


def _estimate_population(pilot: Comparisons, spread: float | None, seed: int) -> Population:
    """A fitted scale's range is biased upwards, so it is rescaled to the bias-corrected NDL."""
    result = bootstrap(pilot, seed=seed)
    ndl = float(result.ndl_bounds.center)
    sd_source: Literal["argument", "fitted", "default"]
    if spread is not None:
        sd, sd_source = spread, "argument"
    elif pilot.num_observers > 1:
        sd, sd_source = fit(pilot, model="observers").spread or 0.0, "fitted"
    else:
        sd, sd_source = DEFAULT_RANDOM_EFFECT_SD, "default"
    assumption = Assumption(
        "pilot", len(pilot.labels), ndl, sd, sd_source, pilot.name, result.fit.lower_bound
    )
    scale = result.fit.params.scale * ndl / max(np.ptp(result.fit.params.scale), 1e-9)
    return Population(scale, assumption)


def _rescale_population(population: Population, ndl: float) -> Population:
    scale_range = np.ptp(population.scale)
    if scale_range:
        unit_scale = population.scale / scale_range
    else:
        unit_scale = np.linspace(0, 1, len(population.scale))
    assumption = replace(population.assumption, source="versus", ndl=ndl, is_lower_bound=False)
    return Population(ndl * unit_scale, assumption)
