"""Scales a simulated study by the bootstrap and by NUTS, and plots both against the true scale.

    python -m experiments.scaling.demo DIRECTORY

Both intervals of the NDL should contain the true value, 2.5.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import thurstone
from experiments.scaling.studies import Cell, simulate_study
from thurstone import plots

METHOD_TITLES = {"bootstrap": "Bootstrap", "nuts": "NUTS"}


def _plot_scale(ax: Axes, result: thurstone.Result, table: pd.DataFrame, title: str) -> None:
    plots.scale(result, ax=ax)
    true_scale = table.sort_values("scale").truth
    ax.plot(true_scale, range(len(true_scale)), "x", color=plots.ACCENT_COLOR, label="truth")
    ndl = result.ndl
    ax.set_title(f"{title}: NDL {ndl.estimate:.2f} [{ndl.low:.2f}, {ndl.high:.2f}]")
    ax.legend(frameon=False, loc="lower right")


def run_demo(directory: Path) -> None:
    """Prints both results, and writes the trials, the tables and a figure to DIRECTORY."""
    directory.mkdir(parents=True, exist_ok=True)
    study = simulate_study(Cell(2.5, "even", 12, "differing", "full"), np.random.default_rng(0))
    trials_path = directory / "simulated_comparisons.csv"
    study.data.table().to_csv(trials_path, index=False, float_format="%g")
    data = thurstone.read(trials_path)
    print(f"A simulated study, whose true NDL is {np.ptp(study.scale):.2f}.\n")

    posterior = thurstone.sample(data)
    assert isinstance(posterior, thurstone.Sample)
    results = {"bootstrap": thurstone.bootstrap(data), "nuts": posterior}
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    figure.suptitle("Simulated study: scale values with 95% intervals")
    axes = figure.subplots(1, 2, sharex=True)
    for ax, (method, result) in zip(axes, results.items(), strict=True):
        print(result, end="\n\n")
        table = result.table().assign(truth=study.scale)
        table.to_csv(directory / f"simulated_scale_{method}.csv", float_format="%.4f")
        json_path = directory / f"simulated_scale_{method}.json"
        json_path.write_text(json.dumps(result.to_dict(), indent=1))
        _plot_scale(ax, result, table, METHOD_TITLES[method])
    figure.savefig(directory / "simulated_scale.png", dpi=130)


if __name__ == "__main__":
    typer.run(run_demo)
