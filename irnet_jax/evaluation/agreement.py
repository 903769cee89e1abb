"""How well a model, or the other observers, predict each observer's responses."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from irnet_jax.evaluation.intervals import compute_t_interval

MIN_CORRELATED_STIMULI = 3
MAX_JACKKNIFE_GROUPS = 20
MIN_INTERVAL_OBSERVERS = 3

AgreementFn = Callable[[pd.DataFrame, pd.Series | None], float]
"""Maps people's responses, and a model's by stimulus or None for the other observers, to a mean."""


def correlate_matches(matches: pd.DataFrame, responses: pd.Series | None) -> float:
    """Returns the mean over observers of Spearman's correlation across their stimuli.

    `matches` has the columns `observer`, `stimulus` and `match`, with one row per pair of the
    first two. Without `responses`, each observer is compared with the others' mean.
    """
    if responses is None:
        by_stimulus = matches.groupby("stimulus")["match"]
        num_others = by_stimulus.transform("size") - 1
        others_sum = by_stimulus.transform("sum") - matches["match"]
        # Rounding keeps equal means tied.
        predicted = (others_sum / num_others.where(num_others > 0)).astype(np.float32)
    else:
        predicted = matches["stimulus"].map(responses)
    pairs = matches[["observer", "match"]].assign(predicted=predicted).dropna()
    observers = pairs["observer"]
    ranks = pairs.groupby("observer").rank()
    centered = ranks - ranks.groupby(observers).transform("mean")
    sums_of_squares = (centered**2).groupby(observers).sum()
    cross_sums = centered.prod(axis=1).groupby(observers).sum()
    correlations = cross_sums / np.sqrt(sums_of_squares.prod(axis=1))
    return correlations[
        observers.value_counts().reindex(correlations.index) >= MIN_CORRELATED_STIMULI
    ].mean()


def score_choices(choices: pd.DataFrame, responses: pd.Series | None) -> float:
    """Returns the mean over observers of the proportion of their choices that are predicted.

    `choices` has a row per `observer`, `winner` and `loser`, with a `count`. Without `responses`,
    the prediction is the other observers' majority for that pair or, failing that, the stimulus
    that they chose more often overall. No preference counts as half.
    """
    if responses is not None:
        preference = choices["winner"].map(responses) - choices["loser"].map(responses)
    elif choices["observer"].nunique() > 1:
        preference = _predict_from_others(choices)
    else:
        return math.nan
    predicted_counts = choices["count"] * (1 + np.sign(preference)) / 2
    observers = choices["observer"]
    return (
        predicted_counts.groupby(observers).sum() / choices["count"].groupby(observers).sum()
    ).mean()


def estimate_agreement(
    agreement_fn: AgreementFn, data: pd.DataFrame, responses: pd.Series | None
) -> tuple[float, float, float]:
    """Returns the agreement and its 95% interval, from a jackknife over groups of observers."""
    estimate = agreement_fn(data, responses)
    observer_indices, observers = pd.factorize(data["observer"], sort=True)
    num_groups = min(len(observers), MAX_JACKKNIFE_GROUPS)
    if num_groups < MIN_INTERVAL_OBSERVERS:
        return estimate, math.nan, math.nan
    replicates = [
        agreement_fn(data[observer_indices % num_groups != group], responses)
        for group in range(num_groups)
    ]
    standard_error = math.sqrt((num_groups - 1) * np.var(replicates))
    low, high = compute_t_interval(estimate, standard_error, num_groups - 1)
    return estimate, max(low, 0 if agreement_fn is score_choices else -1), min(high, 1)


def _predict_from_others(choices: pd.DataFrame) -> pd.Series:
    """Returns a number per row that is positive if the other observers prefer its winner."""
    reversed_choices = choices.rename(columns={"winner": "loser", "loser": "winner"})
    both = pd.concat(
        [
            choices.assign(margin=choices["count"]),
            reversed_choices.assign(margin=-choices["count"]),
        ],
        ignore_index=True,
    )

    def sum_over_others(column: str, *keys: str) -> np.ndarray:
        totals = both.groupby(list(keys))[column].transform("sum")
        return (totals - both.groupby(["observer", *keys])[column].transform("sum")).to_numpy()

    pair_margin = sum_over_others("margin", "winner", "loser")[: len(choices)]
    net_win_rate = sum_over_others("margin", "winner") / sum_over_others("count", "winner").clip(1)
    winner_rate, loser_rate = np.split(net_win_rate, 2)
    return pd.Series(
        np.where(pair_margin != 0, pair_margin, winner_rate - loser_rate), choices.index
    )
