"""Simulation of responses from a prior or a posterior, to check a model against the data."""

from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.sparse import csr_array

from thurstone.core import Params
from thurstone.data.comparisons import Comparisons
from thurstone.data.indexing import encode_rows
from thurstone.errors import InputError, Parameter, check_integer, check_seed
from thurstone.inference.draws import MAX_PREDICTED_ROWS, Draws, ResponseArray, draw_from_prior
from thurstone.inference.intervals import compute_percentile_bounds, compute_range
from thurstone.inference.structure import build_model_problem
from thurstone.inference.validation import validate_model
from thurstone.settings import LOGITS_PER_JND, Options, Settings

_NUM_CHECKED_DRAWS = 400


class PredictiveCheck(NamedTuple):
    """The observed and predicted proportions of each pair, and the posterior predictive p-value."""

    table: pd.DataFrame
    p_value: float


class PriorPredictive(NamedTuple):
    """Studies with the data's design, simulated from the prior. The first axis is the study.

    Attributes:
        ndl: The true NDL, in JNDs.
        params: The parameters as the likelihood takes them.
        group: The parameters as `sample` reports them.
        spreads: κ (`sigma_spread`) and ω (`observer_spread`), if the model has them.
        counts: For each row of `data.table()`: first wins, ties and second wins.

    Example:
        >>> np.median(thurstone.prior_predictive(data).ndl)
    """

    ndl: Float[np.ndarray, " draws"]
    params: Params
    group: Params
    spreads: dict[str, np.ndarray]
    counts: ResponseArray


def prior_predictive(
    data: Comparisons, *, seed: int = 0, num_draws: int = 1000, **options: Unpack[Options]
) -> PriorPredictive:
    """Simulates studies from the prior of the model that `sample` fits with the same options.

    Args:
        data: The design. Its responses only determine whether the model has a tie threshold.
        seed: The same seed gives the same studies.
        num_draws: The number of studies. Studies × rows of `data` is limited to 10⁸.
        **options: The fields of `Settings`.

    Returns:
        The parameters, in JNDs, and the responses of each study.

    Raises:
        InputError: If the prior is improper, the model is `psychometric`, or an argument is
            invalid.

    Example:
        >>> studies = thurstone.prior_predictive(data, prior=thurstone.Prior(scale_sd=1))
        >>> np.quantile(studies.ndl, [0.025, 0.975])
    """
    settings = Settings(**options)
    if settings.model == "psychometric":
        raise InputError(Parameter("model", "psychometric"), " has no prior to draw from.")
    validate_model(data, settings, with_intervals=True)
    check_seed(seed)
    check_integer("num_draws", num_draws, 1, 1_000_000)
    if num_draws * len(data.first) > MAX_PREDICTED_ROWS:
        raise InputError(
            f"Draws × rows is {num_draws * len(data.first):,}, and predictions take up to "
            f"{MAX_PREDICTED_ROWS:,}. Reduce ",
            Parameter("num_draws"),
            ".",
        )
    problem = build_model_problem(data, replace(settings, ties="threshold"))
    draws = draw_from_prior(problem, num_draws, seed)
    if draws is None:
        raise InputError(
            Parameter("prior"), " is improper, or so wide that its draws overflow. Narrow it."
        )
    rng = np.random.default_rng(seed)
    counts = [simulate_counts(data, batch.probabilities, rng) for batch in draws.predict_rows()]
    estimates = draws.estimates
    params = estimates.observer_params
    if problem.structure.observers:
        params = params._replace(deviation=draws.compute_deviations())
    ndl = compute_range(estimates.group_params.scale)
    return PriorPredictive(
        ndl, params, estimates.group_params, estimates.spreads, np.concatenate(counts)
    )


def simulate_counts(
    data: Comparisons, predicted: ResponseArray, rng: np.random.Generator
) -> ResponseArray:
    """Draws as many responses for each row as `data` has."""
    trials = np.rint(data.counts.sum(axis=1)).astype(int)
    return rng.multinomial(trials, predicted)


def simulate_orders(
    data: Comparisons, values: Float[np.ndarray, "draws rows slots"], rng: np.random.Generator
) -> np.ndarray:
    """Draws `data.stimuli` again for rankings or best-worst choices, given the slots' values."""
    is_shown = data.stimuli >= 0
    utilities = LOGITS_PER_JND * values
    # Sorting by utility plus Gumbel noise gives the Plackett-Luce distribution.
    keys = np.where(is_shown, -utilities - rng.gumbel(size=values.shape), np.inf)
    if data.task == "best-worst":
        is_best = keys == keys.min(axis=-1, keepdims=True)
        keys = np.where(is_shown, utilities - rng.gumbel(size=values.shape), np.inf)
        keys[is_best] = -np.inf
    return np.take_along_axis(data.stimuli[None], keys.argsort(axis=-1), axis=-1)


def simulate_study(draws: Draws, index: int, rng: np.random.Generator) -> Comparisons:
    """Simulates new responses to the data's trials from one draw."""
    data = draws.problem.data
    (batch,) = draws.predict_rows(np.array([index]))
    if data.task in ("pairs", "differences"):
        return replace(
            data, counts=simulate_counts(data, batch.probabilities, rng)[0].astype(float)
        )
    # A row with a frequency becomes that many rows, each with its own order.
    rows = np.repeat(np.arange(len(data.first)), np.rint(data.counts[:, 0]).astype(int))
    data = replace(data.select(rows), counts=np.tile([1.0, 0, 0], (len(rows), 1)))
    (stimuli,) = simulate_orders(data, batch.values[:, rows], rng)
    return replace(data, first=stimuli[:, 0], second=stimuli[:, 1], others=stimuli[:, 2:])


def run_predictive_check(draws: Draws) -> PredictiveCheck:
    """Compares the counts of each distinct pair, triad or quadruple of each group with `draws`."""
    data = draws.problem.data
    is_swapped = ((data.first > data.second) & (data.task == "pairs"))[:, None]
    stimuli = np.where(is_swapped, data.stimuli[:, ::-1], data.stimuli)
    first_rows, cell_index = encode_rows([data.group, *stimuli.T])
    pooled_cells = 3 * cell_index[:, None] + np.where(is_swapped, [2, 1, 0], [0, 1, 2])
    num_cells = pooled_cells.size
    pooling_matrix = csr_array(
        (np.ones(num_cells), (np.arange(num_cells), pooled_cells.ravel())),
        shape=(num_cells, 3 * len(first_rows)),
    )

    def pool_rows(counts: ResponseArray) -> np.ndarray:
        return (counts.reshape(len(counts), -1) @ pooling_matrix).reshape(len(counts), -1, 3)

    rng = np.random.default_rng(draws.seed)
    observed = pool_rows(data.counts[None])
    trials = data.counts.sum(axis=1, keepdims=True)
    proportions = []
    is_more_extreme = []
    for batch in draws.predict_rows(rng.integers(len(draws), size=_NUM_CHECKED_DRAWS)):
        simulated = pool_rows(simulate_counts(data, batch.probabilities, rng))
        expected = pool_rows(batch.probabilities * trials)
        observed_discrepancy = _compute_discrepancy(observed, expected)
        is_more_extreme.append(_compute_discrepancy(simulated, expected) >= observed_discrepancy)
        proportions.append(_compute_win_proportion(simulated))

    alpha = draws.problem.settings.alpha
    low, median, high = compute_percentile_bounds(np.concatenate(proportions), alpha=alpha)
    columns = {}
    if len(data.group_names) > 1:
        columns["group"] = np.array(data.group_names)[data.group[first_rows]]
    slot_names = ["first", "second"] if data.task == "pairs" else ["s2", "s1", "s4", "s3"]
    labels = np.array(data.labels)[stimuli[first_rows].T]
    columns |= dict(sorted(zip(slot_names, labels, strict=True)))
    columns["observed"] = _compute_win_proportion(observed[0])
    columns |= {"predicted": median, "low": low, "high": high}
    return PredictiveCheck(pd.DataFrame(columns), float(np.concatenate(is_more_extreme).mean()))


def _compute_discrepancy(counts: ResponseArray, expected: ResponseArray) -> np.ndarray:
    """Computes the Freeman-Tukey statistic of each draw."""
    return ((np.sqrt(counts) - np.sqrt(expected)) ** 2).sum(axis=(1, 2))


def _compute_win_proportion(counts: np.ndarray) -> np.ndarray:
    return (counts[..., 0] + counts[..., 1] / 2) / np.maximum(counts.sum(axis=-1), 1)
