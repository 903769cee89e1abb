"""The tutorials of the linear models run, and the commands' other outputs are complete."""

import json
import shutil
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest
from doc_examples import DOCS_DIRECTORY, run_command, run_page

import thurstone

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*load_merged_cells")
def test_bayesian_tutorial_and_the_joint_commands_outputs(shared):
    shutil.copy(shared / "comparisons" / "pwcmp_tmo" / "ex3_tmo_cmp_data.csv", ".")
    names = run_page("scaling-bayes.md")
    post, joint = names["post"], names["joint"]
    assert not post.warnings + joint.warnings
    assert 1.55 < post.ndl.estimate < 1.75
    assert names["probability_of_being_best"]["irawan05"] > 0.95
    assert (names["prior_studies"].ndl > post.ndl.high).mean() > 0.95
    assert names["pairs"].observed.between(names["pairs"].low, names["pairs"].high).mean() > 0.8
    assert names["ranking"].index[0] == "scenes differ"
    # Partial pooling draws each scene's own scale toward the others'.
    separate = np.array([thurstone.fit(group).scale for group in joint.data.groups()])
    pooled = np.array([group.scale for group in joint.groups.values()])
    assert 0.6 < pooled.std(axis=0).mean() / separate.std(axis=0).mean() < 0.95
    assert np.corrcoef(pooled.ravel(), separate.ravel())[0, 1] > 0.98

    flags = "--draws 30 --level 0.9 --json --out s.xlsx --report s.html --save-draws s.nc"
    output = json.loads(
        run_command(f"thurstone scale ex3_tmo_cmp_data.csv --by scene --joint {flags}")
    )
    assert [group["name"] for group in output["groups"]] == ["overall", *joint.groups]
    assert (len(output["ndl_differences"]), len(output["stimulus_differences"])) == (10, 70)
    assert len(pd.read_excel("s.xlsx", "stimulus differences", engine="calamine")) == 70
    page = Path("s.html").read_text()
    assert ("90% interval" in page, "95% interval" in page, "obs01" in page) == (True, False, False)
    tree = arviz.from_netcdf("s.nc")
    ndls = tree["posterior"]["group_ndl"]
    is_larger = ndls.sel(group="corridor") > ndls.sel(group="exhibition")
    assert output["ndl_differences"][0]["probability"] == is_larger.mean()
    assert {"group_spread", "observer_spread"} <= set(tree["prior"])
    pit = arviz.loo_pit(tree)["first_wins"]
    assert 0.45 < pit.mean() < 0.55
    assert arviz.plot_ppc_rootogram(tree, backend="none").viz["predictive_markers"]


def test_difference_scaling_tutorial(shared):
    shutil.copy(shared / "mlds" / "data_triads.csv", ".")
    result = run_page("tutorials/difference-scaling.md")["result"]
    assert result.table().loc["1", "low"] < 9.811 < result.table().loc["1", "high"]
    assert not result.warnings


def test_covariates_tutorial_recovers_the_simulated_effects():
    shutil.copy(DOCS_DIRECTORY / "tutorials" / "simulated_codecs.csv", ".")
    result = run_page("tutorials/covariates.md")["result"]
    table = result.coefficients()
    # The simulated effects, times the mean sensitivity of 0.91.
    assert (table.low < 0.45).all()
    assert (table.high > 0.45).all()
    assert (table.probability > 0.95).all()
    assert result.observers().sensitivity.idxmin() == "p08"
    assert not result.warnings


def test_rankings_tutorial_recovers_the_extremes():
    scale = run_page("tutorials/rankings.md")["result"].scale
    assert (scale.idxmin(), scale.idxmax()) == ("chalk", "glass")
