import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thurstone

SCALE = np.linspace(-1, 1, 9)


def test_cues_match_ordinary_least_squares(simulate_study):
    target = thurstone.fit(thurstone.read(simulate_study(SCALE, 20)))
    y = target.scale.to_numpy()
    x = np.random.default_rng(0).normal(size=(9, 3)) + np.outer(y, [2, 1, 0])
    ratings = pd.DataFrame(x, target.scale.index, list("abc"))[::-1]
    result = thurstone.cues(target, dict(ratings.items()), without="a")
    correlation = result.correlations.loc["b", ["r", "p"]].tolist()
    assert correlation == pytest.approx(stats.pearsonr(y, x[:, 1]))

    for model, predictors in zip(result.models, [x, x[:, 1:]], strict=True):
        design = np.column_stack([np.ones(9), predictors])
        weights, (residual_sum,), *_ = np.linalg.lstsq(design, y)
        held_out = [
            design[i] @ np.linalg.lstsq(np.delete(design, i, 0), np.delete(y, i))[0]
            for i in range(9)
        ]
        adjusted_sum = residual_sum * 8 / (9 - len(weights))
        error_sums = np.array([residual_sum, adjusted_sum, ((y - held_out) ** 2).sum()])
        np.testing.assert_allclose(model.coefficients, weights)
        scores = [score.estimate for score in model[3:]]
        assert scores == pytest.approx(1 - error_sums / (9 * y.var()))


def test_noise_widens_the_correlation_interval_and_attenuation_is_corrected(simulate_study):
    def correlate_replications(repeats):
        tables = [simulate_study(SCALE / 3, repeats, seed=seed) for seed in (1, 2)]
        target, cue = (
            thurstone.bootstrap(thurstone.read(table), seed=seed)
            for seed, table in enumerate(tables)
        )
        return thurstone.cues(target, {"same": cue}).correlations.loc["same"]

    noisy = correlate_replications(20)
    precise = correlate_replications(2000)
    assert noisy.low < noisy.r < noisy.corrected <= noisy.high == 1
    assert noisy.low < 0.9 < 0.99 < precise.low


def test_cues_command_relates_sets_of_attributes_and_ratings(simulate_study, run_command, tmp_path):
    scales = {"gloss": SCALE, "contrast": -SCALE, "size": np.cos(4 * SCALE)}
    tables = [
        simulate_study(scale, 200, seed=seed).assign(set=name, attribute=attribute)
        for name in ("large", "small")
        for seed, (attribute, scale) in enumerate(scales.items())
    ]
    trials_path = tmp_path / "trials.csv"
    pd.concat(tables).to_csv(trials_path, index=False)
    rows = [f"s{index:02};{value:.2f}".replace(".", ",") for index, value in enumerate(SCALE)]
    ratings_path = tmp_path / "ratings.csv"
    ratings_path.write_text("\n".join(["Ratings", "image;rated", *rows, "mean;0"]))
    command = ["cues", trials_path, "--by", "set", "--by", "attribute", "--ratings", ratings_path]
    model_flags = ["--target", "gloss", "--without", "rated"]

    status, stdout, _ = run_command(*command, *model_flags, "--json")
    large, small = json.loads(stdout)["sets"]
    assert (status, large["name"], small["name"], large["warnings"]) == (0, "large", "small", [])
    correlations = {row["cue"]: row["r"] for row in large["correlations"]}
    assert correlations == pytest.approx({"contrast": -1, "size": 0, "rated": 1}, abs=0.05)

    _, stdout, _ = run_command(*command, *model_flags)
    assert "all cues but rated" in stdout
    assert "small: gloss against its cues" in stdout
    status, _, stderr = run_command(*command)
    assert status == 2
    assert "Set 'large': --target must be one of" in stderr
