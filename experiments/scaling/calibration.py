"""Measures the coverage and width of the 95% intervals.

    python -m experiments.scaling.calibration run results/calibration [PART...]
    python -m experiments.scaling.calibration tables results/calibration

Every study is simulated, and analysed through the public calls. Studies are saved in blocks as
they finish, so a stopped run resumes, and a larger `--studies` extends it.
docs/scaling-calibration.md has the results.
"""

import argparse
import importlib.metadata
import itertools
import json
import math
import re
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import thurstone
from experiments.scaling import accuracy, ranks, tables
from experiments.scaling.sparse_studies import SparseCell, list_sparse_cells, simulate_sparse_study
from experiments.scaling.studies import NUM_STIMULI, Cell, simulate_study

BLOCK_SIZE = 10

GRID = [
    Cell(*levels)  # type: ignore[arg-type]
    for levels in itertools.product(
        (0, 0.5, 1.6, 3.9, 6),
        ("even", "clustered"),
        (1, 4, 12, 40),
        ("alike", "differing"),
        ("full", "half"),
    )
    # With all stimuli equal, the two spacings are identical.
    if levels[:2] != (0, "clustered")
]
# Selected before any method was run on them. Together they contain every level of the grid.
PRESELECTED_CELLS = [
    Cell(0.5, "clustered", 12, "alike", "full"),
    Cell(0.5, "even", 40, "differing", "half"),
    Cell(1.6, "even", 1, "alike", "full"),
    Cell(1.6, "even", 12, "alike", "full"),
    Cell(1.6, "clustered", 4, "differing", "full"),
    Cell(3.9, "even", 12, "alike", "half"),
    Cell(3.9, "clustered", 12, "differing", "full"),
    Cell(6, "even", 12, "differing", "full"),
]
LONG_CELLS = [
    Cell(6, "halves", 12, "alike", "full"),
    Cell(10, "halves", 12, "differing", "half"),
    Cell(12, "even", 12, "alike", "full"),
    Cell(12, "even", 40, "alike", "full"),
    Cell(12, "even", 12, "differing", "half"),
    Cell(9, "even", 1, "alike", "chain"),
    Cell(9, "even", 12, "differing", "chain"),
    Cell(18, "even", 1, "alike", "chain"),
]
LONG_SPARSE_CELLS = [
    SparseCell(40, 20, pairing, shape, ndl, "unnamed")  # type: ignore[arg-type]
    for pairing in ("random", "swiss", "nearest")
    for shape, ndl in [("clusters", 8.0), ("even", 12.0)]
]
EFFECT_CELLS = [SparseCell(40, 10, "random", "normal", ndl, "unnamed") for ndl in (2.0, 3.6)]
TRUE_EFFECT = 0.5
CASE5_TEST_CELLS = [
    Cell(ndl, "even", num_observers, observers, "full")
    for ndl, num_observers in [(1.6, 12), (3.9, 12), (3.9, 40)]
    for observers in ("alike", "differing", "diverse")
]
PAPER_DESIGN = [cell for cell in GRID if cell.num_observers == 12 and cell.design == "full"]
# One short chain costs a tenth of the default four. Its limits are noisier, never wider by design.
SHORT_CHAIN: dict[str, Any] = {"num_chains": 1, "num_warmup": 150, "num_draws": 400}
# A quarter of the default resamples adds 3% of noise to a limit's distance from the estimate.
SHORT_BOOTSTRAP: dict[str, Any] = {"method": "bootstrap", "num_resamples": 500}

Record = dict[str, Any]


def measure_coverage(
    cell: Cell, rng: np.random.Generator, method: str, unequal_sigma: bool = False, **options: Any
) -> Record:
    """Records one study's NDL interval, and the coverage of its other intervals."""
    study = simulate_study(cell, rng, unequal_sigma=unequal_sigma)
    result = getattr(thurstone, method)(study.data, seed=int(rng.integers(2**31)), **options)
    record = {"truth": np.ptp(study.scale), "lower_bound": result.fit.lower_bound}
    record |= result.ndl._asdict() | result.diagnostics
    record |= _measure_scale_intervals(result, study.scale)
    if options.get("model") == "case3":
        low, _, high = result.estimator.compute_bounds(
            lambda params: params.sigma, is_positive=True
        )
        record["sigma_covered"] = np.mean((low <= study.sigma) & (study.sigma <= high))
        record["sigma_width"] = np.mean(high - low)
        record["sigma_slope"] = _compute_slope(study.sigma, result.fit.params.sigma)
    if omega := getattr(result, "observer_spread", None):
        record |= {
            "omega": omega.posterior_median,
            "omega_low": omega.low,
            "omega_high": omega.high,
        }
    return record


def measure_sparse_study(cell: SparseCell, rng: np.random.Generator) -> Record:
    """Records the default analysis of one study."""
    study = simulate_sparse_study(cell, rng)
    # In a sparse design the number of draws affects only the scale values' limits.
    result = thurstone.bootstrap(study.data, seed=int(rng.integers(2**31)), num_resamples=200)
    record = {"truth": cell.ndl, "p_all_equal": result.p_all_equal}
    return record | result.ndl._asdict() | _measure_scale_intervals(result, study.scale)


def measure_sparse_effects(cell: SparseCell, rng: np.random.Generator) -> Record:
    """Records δ and τ, from new responses to the cell's pairs with both at `TRUE_EFFECT`."""
    data, scale, _ = simulate_sparse_study(cell, rng)
    perceived = rng.normal(scale[data.first] - scale[data.second] + TRUE_EFFECT)
    outcomes = np.digitize(-perceived, [-TRUE_EFFECT, TRUE_EFFECT])
    data = replace(data, counts=np.eye(3)[outcomes])
    result = thurstone.bootstrap(data, position=True, ties="threshold", num_resamples=400)
    record = {"truth": cell.ndl} | result.ndl._asdict()
    for name, effect in result.effects.items():
        record |= {name: effect.estimate, f"{name}_covered": effect.low < TRUE_EFFECT < effect.high}
    return record


def _measure_scale_intervals(result: thurstone.Result, truth: np.ndarray) -> Record:
    low, high = result.table()[["low", "high"]].to_numpy().T
    return {
        "scale_covered": np.mean((low <= truth) & (truth <= high)),
        "scale_unbounded": np.mean(np.isinf(high - low)),
    }


def _compute_slope(truth: np.ndarray, estimate: np.ndarray) -> float:
    """Regresses `estimate` on `truth`: 1 means no shrinkage, and 0 complete shrinkage."""
    return float(np.polyfit(truth, estimate, 1)[0])


def measure_spread_tests(cell: Cell, rng: np.random.Generator) -> Record:
    """Records the point fits' tests on a study whose σ are all equal."""
    data = simulate_study(cell, rng).data
    record = {"p_case5": thurstone.fit(data, model="case3").p_no_spread}
    if cell.num_observers > 1:
        fit = thurstone.fit(data, model="observers")
        record |= {"omega": fit.spread, "p_observers_alike": fit.p_no_spread}
    return record


def measure_case5_test(cell: Cell, rng: np.random.Generator) -> Record:
    """Records the test of equal σ, and the pooled one, on studies with equal and unequal σ."""
    record = {}
    for name, unequal_sigma in [("equal", False), ("unequal", True)]:
        data = simulate_study(cell, rng, unequal_sigma=unequal_sigma).data
        record[f"p_{name}"] = thurstone.fit(data, model="case3").p_no_spread
        pooled_fit = thurstone.fit(data, model="case3", pool_observers=True)
        record[f"p_{name}_pooled"] = pooled_fit.p_no_spread
    return record


def measure_contrast(cell: Cell, rng: np.random.Generator) -> Record:
    """Records the cell's NDL minus one of 1.6, from observers with the same deviations."""
    deviations = rng.standard_normal((cell.num_observers, NUM_STIMULI))
    cells = (cell, replace(cell, ndl=1.6))
    studies = [simulate_study(each, rng, deviations=deviations) for each in cells]
    results = [thurstone.bootstrap(study.data, num_resamples=500) for study in studies]
    truth = np.ptp(studies[0].scale) - np.ptp(studies[1].scale)
    return {"truth": truth} | thurstone.compare(*results)._asdict()


def measure_correlation(cell: Cell, rng: np.random.Generator) -> Record:
    """Records the correlation of the cell's scale with a permutation of the same values."""
    target, cue = simulate_study(cell, rng), simulate_study(cell, rng)
    order = [2, 0, 5, 1, 3, 8, 4, 9, 6, 7]
    permuted = replace(cue.data, labels=tuple(cue.data.labels[i] for i in order))
    target_result, cue_result = (
        thurstone.bootstrap(data, seed=int(rng.integers(2**31)), num_resamples=500)
        for data in (target.data, permuted)
    )
    row = thurstone.cues(target_result, {"cue": cue_result}).correlations.loc["cue"]
    truth = np.corrcoef(target.scale[order], cue.scale)[0, 1]
    return {"truth": truth, "estimate": row.r, "low": row.low, "high": row.high}


class Part(NamedTuple):
    """The cells of one table, and the function that simulates and analyses a study of one."""

    cells: Sequence[Any]
    study_fn: Callable[[Any, np.random.Generator], Record]


def get_block_size(cell: Any) -> int:
    """Returns the number of studies in a block. Slow pair selection reduces it."""
    if isinstance(cell, SparseCell) and cell.pairing == "next_pairs" and cell.num_stimuli > 40:
        return BLOCK_SIZE * 40 // cell.num_stimuli
    return BLOCK_SIZE


PARTS = {
    "default": Part(GRID, partial(measure_coverage, **SHORT_BOOTSTRAP)),
    "sparse": Part(list_sparse_cells(), measure_sparse_study),
    "accuracy": Part(accuracy.CELLS, accuracy.measure_accuracy),
    "sparse-effects": Part(EFFECT_CELLS, measure_sparse_effects),
    "long": Part(LONG_CELLS, partial(measure_coverage, **SHORT_BOOTSTRAP)),
    "long-sparse": Part(LONG_SPARSE_CELLS, measure_sparse_study),
    "paper": Part(
        PAPER_DESIGN,
        partial(
            measure_coverage,
            method="bootstrap",
            model="psychometric",
            interval="paper",
            num_resamples=500,
        ),
    ),
    "case3": Part(
        PRESELECTED_CELLS,
        partial(measure_coverage, method="bootstrap", unequal_sigma=True, model="case3"),
    ),
    "nuts": Part(PRESELECTED_CELLS, partial(measure_coverage, method="sample", **SHORT_CHAIN)),
    "case3-nuts": Part(
        PRESELECTED_CELLS,
        partial(
            measure_coverage, method="sample", unequal_sigma=True, model="case3", **SHORT_CHAIN
        ),
    ),
    "spreads": Part(PRESELECTED_CELLS, measure_spread_tests),
    "case5-test": Part(CASE5_TEST_CELLS, measure_case5_test),
    "contrast": Part(PRESELECTED_CELLS, measure_contrast),
    "cues": Part(PRESELECTED_CELLS, measure_correlation),
    "ranks": Part(ranks.MODELS, ranks.rank_true_parameters),
}


def run_part(
    output_directory: Path, name: str, num_studies: int, seed: int, cell_pattern: str = ""
) -> None:
    """Computes the missing blocks of one part, a block of every matching cell at a time."""
    part = PARTS[name]
    cells = [cell for cell in part.cells if re.search(cell_pattern, cell.name)]
    (output_directory / name).mkdir(parents=True, exist_ok=True)
    config = {"seed": seed, "block": BLOCK_SIZE, "version": importlib.metadata.version("irnet-jax")}
    config_path = output_directory / "config.json"
    if config_path.exists() and json.loads(config_path.read_text()) != config:
        raise SystemExit(f"{config_path} has other settings: {config_path.read_text()}")
    config_path.write_text(json.dumps(config))
    for block, cell in itertools.product(range(math.ceil(num_studies / BLOCK_SIZE)), cells):
        path = output_directory / name / f"{cell.name}.{block}.csv"
        if path.exists():
            continue
        rng = np.random.default_rng([seed, zlib.crc32(f"{name}/{cell.name}".encode()), block])
        start = time.process_time()
        records = [part.study_fn(cell, rng) for _ in range(get_block_size(cell))]
        table = pd.DataFrame(asdict(cell) | record for record in records)
        table["cpu_s"] = (time.process_time() - start) / len(table)
        temporary_path = path.with_suffix(".part")
        table.to_csv(temporary_path, index=False)
        temporary_path.replace(path)
        print(f"{name} {cell.name} block {block}: {table.cpu_s.sum():.1f} CPU-s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["run", "tables"])
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--studies", type=int, default=500, help="per cell")
    parser.add_argument("--seed", type=int, default=2031)
    parser.add_argument("--cells", default="", help="a regular expression for the names of cells")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()}")
    for name in arguments.parts or PARTS:
        if arguments.action == "run":
            run_part(
                arguments.output_directory, name, arguments.studies, arguments.seed, arguments.cells
            )
        elif files := sorted((arguments.output_directory / name).glob("*.csv")):
            print(tables.format_part(name, pd.concat(map(pd.read_csv, files), ignore_index=True)))


if __name__ == "__main__":
    main()
