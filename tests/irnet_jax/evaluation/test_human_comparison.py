import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import irnet_jax
from irnet_jax import IRNetError, plots
from irnet_jax.evaluation import agreement
from irnet_jax.evaluation.targets import list_targets

VALUES = pd.Series(np.linspace(0.1, 0.8, 8), list("abcdefgh"))
STIMULI = {label: (np.full((4, 4), value), np.eye(4)) for label, value in VALUES.items()}


def simulate_matches(num_observers, rng):
    table = pd.DataFrame(
        itertools.product(range(num_observers), VALUES.index), columns=["observer", "stimulus"]
    )
    return table.assign(
        match=2 * table["stimulus"].map(VALUES) + 1 + rng.normal(0, 0.3, len(table))
    )


def test_match_agreement_equals_mean_spearman_correlation_with_missing_cells():
    matches = simulate_matches(5, np.random.default_rng(0)).drop([1, 12, 13])
    result = irnet_jax.compare(np.log, "constant", data=matches, stimuli=STIMULI)
    wide = matches.pivot(index="observer", columns="stimulus", values="match")
    with_others, with_model = np.transpose(
        [
            [
                stats.spearmanr(row, predicted, nan_policy="omit").statistic
                for predicted in (wide.drop(observer).mean(), VALUES)
            ]
            for observer, row in wide.iterrows()
        ]
    )
    others, model, constant = result.agreement.itertuples()
    assert (others.agreement, model.agreement) == pytest.approx(
        [with_others.mean(), with_model.mean()]
    )
    # The jackknife of a mean is Student's interval.
    assert model.low == pytest.approx(stats.ttest_1samp(with_model, 0).confidence_interval().low)
    assert np.isnan(constant.agreement)
    assert "undefined" in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["n_trials"] == 37
    expected = np.polyval(np.polyfit(np.log(VALUES), wide.mean(), 1), np.log(VALUES))
    np.testing.assert_allclose(result.scaled_responses["log"], expected, atol=1e-4)
    assert len(plots.human_scale(result).lines) == 3


def test_choice_agreement_by_hand():
    rows = [
        (1, "a", "b", 3),
        (1, "b", "a", 1),
        (2, "a", "b", 2),
        (3, "b", "a", 1),
        (3, "a", "c", 1),
    ]
    choices = pd.DataFrame(rows, columns=["observer", "winner", "loser", "count"])
    # Nobody else saw c, so observer 3's second choice is predicted by a's positive win rate.
    assert agreement.score_choices(choices, None) == pytest.approx((3 / 4 + 1 + 1 / 2) / 3)
    responses = pd.Series({"a": 1, "b": 2, "c": 1})
    assert agreement.score_choices(choices, responses) == pytest.approx((1 / 4 + 0 + 3 / 4) / 3)


def test_true_model_of_choices_reaches_the_expected_agreement_and_the_scale():
    rng = np.random.default_rng(0)
    rows = [
        (observer, *pair)
        for observer in range(6)
        for pair in itertools.combinations(VALUES.index, 2)
    ]
    trials = pd.DataFrame(rows, columns=["observer", "first", "second"])
    probability = stats.norm.cdf(3 * (trials["first"].map(VALUES) - trials["second"].map(VALUES)))
    wins = rng.binomial(40, probability)
    trials = trials.assign(first_wins=wins, second_wins=40 - wins)
    result = irnet_jax.compare(np.asarray, np.negative, data=trials, stimuli=STIMULI)
    ceiling = np.maximum(probability, 1 - probability).mean()
    assert list(result.agreement["agreement"]) == pytest.approx(
        [ceiling, ceiling, 1 - ceiling], abs=0.015
    )
    np.testing.assert_allclose(
        result.scaled_responses["asarray"], 3 * (VALUES - VALUES.mean()), atol=0.06
    )
    np.testing.assert_allclose(result.scaled_responses["negative"], 0, atol=1e-6)
    reversed_result = irnet_jax.compare(np.negative, data=trials, stimuli=STIMULI, darker=True)
    assert reversed_result.agreement["agreement"][1] == result.agreement["agreement"][1]


def test_unconnected_pairs_are_scaled_apart():
    counts = {
        "first": ["a", "c"],
        "second": ["b", "H.png"],
        "first_wins": [4, 1],
        "second_wins": [6, 9],
    }
    result = irnet_jax.compare(np.asarray, data=pd.DataFrame(counts), stimuli=STIMULI)
    assert result.people["part"].nunique() == 2
    assert result.people.loc["h", "value"] == pytest.approx(stats.norm.ppf(0.9) / 2, abs=0.1)
    np.testing.assert_array_equal(result.agreement["agreement"], [np.nan, 0.75])


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["a", "a.5"], "no image with a mask for 'a.5'"), (["x/a.png", "y/a.png"], "directories")],
)
def test_labels_must_identify_images(labels, message):
    with pytest.raises(IRNetError, match=message):
        irnet_jax.compare(
            np.log, data=pd.DataFrame({"stimulus": labels, "match": 1}), stimuli=STIMULI
        )


def test_directory_labels_targets_by_their_masks(tmp_path):
    for name in ("A", "a_mask", "b", "B_Mask_Left", "b-mask-right", "unmasked"):
        np.save(tmp_path / f"{name}.npy", np.ones((2, 2)))
    assert list(list_targets(tmp_path)) == ["b_left", "b_right", "A"]
    (tmp_path / "A.npy").unlink()
    with pytest.raises(IRNetError, match="needs one image named a"):
        list_targets(tmp_path)
