from dataclasses import asdict
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import thurstone
from experiments.scaling import accuracy, calibration, ranks, sparse_studies, studies, tables


def test_fit_of_large_simulated_study_equals_true_scale():
    cell = studies.Cell(3.9, "clustered", 5000, "differing", "half")
    study = studies.simulate_study(cell, np.random.default_rng(0))
    assert np.ptp(study.scale) == pytest.approx(3.9)
    np.testing.assert_allclose(thurstone.fit(study.data).scale, study.scale, atol=0.08)


def test_resumed_run_recomputes_only_missing_blocks(tmp_path, monkeypatch):
    part = calibration.PARTS["default"]
    monkeypatch.setitem(calibration.PARTS, "default", part._replace(cells=part.cells[60:62]))
    monkeypatch.setattr(calibration, "BLOCK_SIZE", 3)
    calibration.run_part(tmp_path, "default", 6, seed=1)
    retained_path, deleted_path, *_ = paths = sorted((tmp_path / "default").iterdir())
    modified_time = retained_path.stat().st_mtime_ns
    expected = pd.read_csv(deleted_path).drop(columns="cpu_s")
    deleted_path.unlink()
    calibration.run_part(tmp_path, "default", 6, seed=1)
    assert retained_path.stat().st_mtime_ns == modified_time
    pd.testing.assert_frame_equal(pd.read_csv(deleted_path).drop(columns="cpu_s"), expected)
    records = pd.concat(map(pd.read_csv, paths), ignore_index=True)
    assert "12 studies" in tables.format_part("default", records)


@pytest.mark.parametrize(("num_covered", "fails"), [(460, False), (444, False), (442, True)])
def test_cell_fails_if_its_99_percent_interval_is_below_target(num_covered, fails):
    truth = np.where(np.arange(500) < num_covered, 1, 3)
    records = {"truth": truth, "low": 0, "high": 2, "estimate": 1}
    records |= dict.fromkeys(tables.CELL_COLUMNS, 1)
    (cell,) = tables.summarize_cells(pd.DataFrame(records)).itertuples()
    assert (cell.covered, cell.fails) == (num_covered / 500, fails)


def test_sparse_cells_are_balanced_in_every_two_factors():
    cells = pd.DataFrame(sparse_studies.list_sparse_cells()).query("ndl > 0")
    for first, second in combinations(tables.SPARSE_COLUMNS, 2):
        counts = pd.crosstab(cells[first], cells[second]).to_numpy()
        assert counts.min() == counts.max(), (first, second)


def test_sparse_tables_count_an_infinite_limit_as_covering_and_omit_its_width():
    cells = [sparse_studies.SparseCell(40, 10, "swiss", "even", ndl, "named") for ndl in (0, 2)]
    rng = np.random.default_rng(0)
    records = pd.DataFrame(
        [asdict(c) | calibration.measure_sparse_study(c, rng) for c in cells] * 2
    )
    records = records.assign(low=0, high=[1, 1, np.inf, np.inf], cpu_s=0)
    summary = tables.summarize_cells(records, tables.SPARSE_COLUMNS)
    assert summary[["covered", "width", "unbounded"]].to_numpy().tolist() == [
        [1, 1, 0.5],
        [0.5, 1, 0.5],
    ]
    assert "1 of 2 cells under 90%" in tables.format_part("sparse", records)


def test_oracles_recover_two_clusters_that_they_know():
    cell = sparse_studies.SparseCell(40, 20, "random", "clusters", 1.5, "unnamed")
    study = sparse_studies.simulate_sparse_study(cell, np.random.default_rng(0))
    assert np.median(np.abs(accuracy.estimate_oracle_scale(study) - study.scale)) < 0.05
    # 200 trials between the clusters give their distance a standard error of 0.14.
    assert accuracy.fit_shape_oracle(study)[1] == pytest.approx(2 * 1.96 * 0.14, rel=0.5)


@pytest.mark.slow
def test_case3_ranks_of_true_parameters_are_uniform():
    rng = np.random.default_rng(0)
    records = pd.DataFrame([ranks.rank_true_parameters(ranks.MODELS[1], rng) for _ in range(20)])
    # The mean of 20 uniform ranks from 0 to 39 has a standard error of 2.6.
    np.testing.assert_allclose(records.mean(), 19.5, atol=7.8)
    np.testing.assert_allclose(records.std(), 11.5, atol=4)
