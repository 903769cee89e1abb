import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import thurstone

SCALE = np.linspace(-1, 1, 7)


def run_checks(source, **options):
    return thurstone.check(thurstone.fit(thurstone.read(source), **options))


@pytest.mark.parametrize(
    ("name", "reference_key", "options"),
    [
        ("celebrities", "fits", {}),
        ("cems", "fits", {}),
        ("cems", "fits_full", {"ties": "threshold"}),
    ],
)
def test_deviance_matches_r(shared, name, reference_key, options):
    directory = shared / "comparisons" / name
    (reference,) = json.loads((directory / "reference.json").read_text())[reference_key]
    checks = run_checks(directory / "canonical.csv", prior="none", **options)
    assert checks.overall["df"] == reference["df"]
    assert checks.overall["deviance"] == pytest.approx(reference["deviance"], abs=1e-5)
    assert (checks.pairs.residual**2).sum() == pytest.approx(reference["deviance"], abs=1e-5)


def test_triads_and_agreement_match_kendalls_formulas(simulate_study):
    table = simulate_study(SCALE / 2, 1, observers=5)
    checks = run_checks(table)
    for name, rows in table.groupby("observer"):
        scores = thurstone.read(rows).wins().sum(axis=1)
        num_circular = 7 * 6 * 13 / 12 - (scores**2).sum() / 2
        assert checks.observers.loc[name, ["circular_triads", "triads"]].tolist() == [
            num_circular,
            35,
        ]
    responses = table.first_wins.to_numpy().reshape(5, -1)
    p_agreement = np.mean([a == b for a, b in itertools.combinations(responses, 2)])
    assert checks.overall["agreement"] == pytest.approx(2 * p_agreement - 1)


def test_check_flags_a_reversed_and_a_position_biased_observer(simulate_study):
    # A tiny position effect makes the simulation show each pair in both orders.
    typical = simulate_study(SCALE, 4, observers=10, position=1e-9)
    reversed_rows = simulate_study(-SCALE, 4, position=1e-9).assign(observer="reversed")
    biased = simulate_study(SCALE, 4, position=1).assign(observer="biased")
    observers = run_checks(pd.concat([typical, reversed_rows, biased])).observers
    assert len(observers) == 12
    assert (observers.outlier_score.idxmax(), observers.p_side.idxmin()) == ("reversed", "biased")
    assert observers.outlier_score["reversed"] > 1.5
    assert observers.p_side["biased"] < 1e-4

    scale = thurstone.fit(thurstone.read(pd.concat([typical, biased]))).scale
    z = scale[reversed_rows["first"]].to_numpy() - scale[reversed_rows.second].to_numpy()
    log_likelihood = reversed_rows.first_wins @ special.log_ndtr(z)
    log_likelihood += reversed_rows.second_wins @ special.log_ndtr(-z)
    assert observers.log_likelihood["reversed"] == pytest.approx(log_likelihood / 168, abs=1e-3)


@pytest.mark.parametrize(("observers", "repeats"), [(0, 40), (10, 4)])
def test_reliability_is_the_proportion_of_true_variance(simulate_study, observers, repeats):
    scale = SCALE / 4
    tables = (simulate_study(scale, repeats, seed=seed, observers=observers) for seed in range(10))
    reliability = np.mean([run_checks(table).overall["reliability"] for table in tables])
    true_variance = scale.var(ddof=1)
    error_variance = 0.25 / (40 * 7 * stats.norm.pdf(0) ** 2)
    assert reliability == pytest.approx(true_variance / (true_variance + error_variance), abs=0.07)


def test_infit_is_near_1_except_for_an_observer_who_guesses(simulate_study):
    scale = np.linspace(0, 3, 7)
    guesses = simulate_study(0 * scale, 20).assign(observer="guesser")
    data = thurstone.read(pd.concat([simulate_study(scale, 20, observers=30), guesses]))
    infit = thurstone.check(thurstone.fit(data)).observers.infit
    assert infit["guesser"] > 2
    assert infit.drop("guesser").mean() == pytest.approx(1, abs=0.1)


def test_separation_reliability_of_a_full_design_matches_its_formula(simulate_study):
    fit = thurstone.fit(thurstone.read(simulate_study(np.linspace(0, 0.3, 7), 100)))
    # Near equality a trial has the information 2/π, and each stimulus has 6 × 100 trials.
    error_variance = (6 / 7) / (7 * 100 * 2 / np.pi)
    expected = 1 - error_variance / fit.scale.var(ddof=0)
    assert thurstone.check(fit).overall["separation_reliability"] == pytest.approx(
        expected, abs=0.01
    )
