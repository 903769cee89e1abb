import jax
import numpy as np
import pandas as pd
import pytest

import thurstone
from thurstone.solvers.case5 import Case5Solver

SCALE = np.linspace(0, 2, 5)
OBSERVER_IDS = ["5f3a9c0d1e2b4a6978c1d2e3", "ann@example.org", "jsmith", "mwijn", "zkowalski"]


@pytest.fixture
def two_groups(simulate_study):
    tables = [
        simulate_study(factor * SCALE, 10, observers=5, omega=0.3, seed=seed).assign(group=name)
        for seed, (name, factor) in enumerate([("narrow", 0.5), ("wide", 1)])
    ]
    return pd.concat(tables)


def read_report_text(path):
    return path.read_text(encoding="utf-8")


def test_seed_reaches_the_checks(simulate_study):
    data = thurstone.read(simulate_study(SCALE / 4, 10))
    fit = thurstone.fit(data)
    for checks in (True, False):
        analysis = thurstone.analyse(data, uncertainty="none", seed=7, checks=checks)
        reliability = analysis.checks().overall["reliability"]
        assert reliability == thurstone.check(fit, seed=7).overall["reliability"]
        assert reliability != thurstone.check(fit, seed=0).overall["reliability"]


def test_formatting_an_analysis_runs_no_solver(two_groups, monkeypatch):
    analysis = thurstone.analyse(thurstone.read(two_groups), checks=True)
    monkeypatch.delattr(Case5Solver, "find_mode")
    monkeypatch.delattr(jax, "enable_x64")
    assert "narrow - wide" in repr(analysis)
    assert "Split-half reliability" in analysis._repr_html_()
    assert len(analysis.to_dict()["ndl_differences"]) == 1


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({"uncertainty": "none", "num_draws": 500}, "num_draws"),
        ({"num_draws": 5}, "num_draws"),
        ({"target_acceptance": 0.99}, "target_acceptance"),
        ({"uncertainty": "mcmc", "target_acceptance": 1}, "target_acceptance"),
        ({"uncertainty": "mcmc", "interval": "paper"}, "interval"),
        ({"uncertainty": "none", "seed": -1}, "seed"),
    ],
)
def test_analyse_names_an_invalid_or_unused_argument(two_groups, arguments, parameter):
    with pytest.raises(thurstone.InputError) as error_info:
        thurstone.analyse(thurstone.read(two_groups), **arguments)
    assert error_info.value.parameter == parameter


@pytest.mark.slow
def test_report_shows_observer_ids_only_on_request(simulate_study, tmp_path):
    paths = []
    for seed, observer_id in enumerate(OBSERVER_IDS):
        paths.append(tmp_path / f"{observer_id}_task.csv")
        table = simulate_study(SCALE, 10, seed=seed).assign(observer=observer_id)
        table.to_csv(paths[-1], index=False)
    data = thurstone.read(paths).screen(exclude=["jsmith"])
    analysis = thurstone.analyse(data, uncertainty="none", checks=True)
    report_path = tmp_path / "report.html"

    analysis.report(report_path)
    text = read_report_text(report_path)
    assert [name for name in OBSERVER_IDS if name in text] == []
    assert "Left out: anon3 (as asked)" in text
    assert text.count(f">{analysis.pseudonyms['mwijn']}<") == 2
    assert "mwijn" in repr(analysis)

    analysis.report(report_path, show_observer_ids=True)
    text = read_report_text(report_path)
    assert [name for name in OBSERVER_IDS if name not in text] == []
