"""Figures 2 to 10 of Wijntjes, Spoiala and de Ridder, from a simulation of their two experiments.

    python -m experiments.scaling.translucency DIRECTORY

Their data is not public, so every trial, painting and number here is simulated, and nothing here
is evidence about translucency. The fitted NDLs should be near the simulated ones, and screening by
response time should exclude the inattentive online observers.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import typer
from matplotlib.figure import Figure

import thurstone
from experiments.scaling.translucency_data import (
    CUE_CORRELATIONS,
    NUM_INATTENTIVE_OBSERVERS,
    ONLINE_NDLS,
    SETS,
    simulate_experiments,
    write_stimuli,
)
from thurstone import plots

MIN_RT_MS = 400

Results = Mapping[str, thurstone.Fit | thurstone.Result]
"""Each group's result, by the group's name."""

NumberedFigures = Iterator[tuple[int, Figure]]


def _create_figure(number: int, title: str, size_inches: tuple[float, float]) -> Figure:
    figure = Figure(figsize=size_inches, layout="constrained")
    figure.suptitle(f"Simulated data. Figure {number}: {title}")
    return figure


def _plot_lab_figures(
    case5: Results, psychometric: Results, per_observer: Results, stimulus_directory: Path
) -> NumberedFigures:
    figure = _create_figure(2, "from choices to distances", (6, 3.8))
    plots.link(ax=figure.subplots())
    yield 2, figure

    figure = _create_figure(3, "psychometric curves and the scale of the Large set", (15, 6))
    *curve_axes, scale_ax = figure.subplots(1, 4)
    for ax, label in zip(curve_axes, ("Large01", "Large05", "Large10"), strict=True):
        plots.curve(psychometric["Large"], label, ax=ax)
    plots.scale(psychometric["Large"], stimuli=stimulus_directory, ax=scale_ax)
    yield 3, figure

    figure = _create_figure(4, "resamples of the Large set", (6, 4))
    large_bootstrap = case5["Large"]
    assert isinstance(large_bootstrap, thurstone.Bootstrap)
    plots.draws(large_bootstrap, ax=figure.subplots())
    yield 4, figure

    figure = _create_figure(5, "NDLs in the lab", (6, 2.8))
    plots.ndls({name: case5[name] for name in SETS}, ax=figure.subplots())
    yield 5, figure

    figure = _create_figure(6, "levels of translucency", (10, 7))
    for ax, name in zip(figure.subplots(2, 2).flat, SETS, strict=True):
        plots.levels(psychometric[name], ax=ax)
    yield 6, figure

    figure = _create_figure(7, "observers' NDLs", (6, 3.6))
    plots.observers({name: per_observer[name] for name in SETS}, ax=figure.subplots())
    yield 7, figure


def _plot_online_figures(lab: Results, online: Results) -> NumberedFigures:
    targets = {name: online[f"{name} / translucency"] for name in ONLINE_NDLS}
    cues = {
        name: {cue: online[f"{name} / {cue}"] for cue in CUE_CORRELATIONS} for name in ONLINE_NDLS
    }

    figure = _create_figure(8, "NDLs online, and in the lab", (10, 3.6))
    for ax, name in zip(figure.subplots(1, 2), ONLINE_NDLS, strict=True):
        results = {"translucency (lab)": lab[name], "translucency": targets[name], **cues[name]}
        plots.ndls(results, ax=ax)
        ax.set_title(name)
    yield 8, figure

    figure = _create_figure(9, "lab against online", (9, 4))
    for ax, name in zip(figure.subplots(1, 2), ONLINE_NDLS, strict=True):
        plots.correlation(lab[name], targets[name], names=(f"{name}, lab", "online"), ax=ax)
    yield 9, figure

    figure = _create_figure(10, "cues against translucency (Small above, Large below)", (22, 6.5))
    for row_axes, name in zip(figure.subplots(2, 7), ONLINE_NDLS, strict=True):
        *cue_axes, reduced_model_ax, full_model_ax = row_axes
        for ax, (cue, result) in zip(cue_axes, cues[name].items(), strict=True):
            plots.correlation(result, targets[name], names=(cue, "translucency"), ax=ax)
        regression = thurstone.cues(
            targets[name], cues[name], without="see-through", name="translucency"
        )
        plots.cue_model(regression, without=True, ax=reduced_model_ax)
        plots.cue_model(regression, without=False, ax=full_model_ax)
    yield 10, figure


def _scale_groups(data: thurstone.Comparisons, **options: Any) -> Results:
    """Analyses each group of `data` separately, which gives no `ModelFit`."""
    return cast(Results, thurstone.analyse(data, **options).results)


def _print_ndls(case5: Results, per_observer: Results) -> None:
    for name, stimulus_set in SETS.items():
        observer_fit = per_observer[name].fit
        ratio = observer_fit.observers().ndl.median() / observer_fit.ndl
        print(
            f"{name}: true NDL {stimulus_set.ndl}, fitted {case5[name].fit.ndl:.2f}; "
            f"the median observer's is {ratio:.1f}x"
        )


def main(directory: Path, seed: int = 0) -> None:
    """Writes the simulated trials and simulated_figure_N.png to DIRECTORY."""
    directory.mkdir(parents=True, exist_ok=True)
    lab_path = directory / "simulated_lab.csv"
    online_path = directory / "simulated_online.csv"
    stimulus_directory = directory / "simulated_stimuli"
    simulation = simulate_experiments(np.random.default_rng(seed))
    simulation.lab_trials.to_csv(lab_path, index=False)
    simulation.online_trials.to_csv(online_path, index=False)
    write_stimuli(stimulus_directory, simulation.true_scales["Large"])

    lab_data = thurstone.read(lab_path, by="set")
    online_data = thurstone.read(online_path, by=["set", "attribute"])
    online_data = online_data.screen(min_rt_ms=MIN_RT_MS)
    lab = _scale_groups(lab_data)
    online = _scale_groups(online_data)
    psychometric = _scale_groups(lab_data, model="psychometric")
    per_observer = _scale_groups(lab_data, model="observers", uncertainty="none")
    print(
        f"Simulated. Screening excluded {len(online_data.excluded)} observers; "
        f"{NUM_INATTENTIVE_OBSERVERS} were inattentive."
    )
    _print_ndls(lab, per_observer)

    figures = dict(_plot_lab_figures(lab, psychometric, per_observer, stimulus_directory))
    figures.update(_plot_online_figures(lab, online))
    for number, figure in figures.items():
        figure.savefig(directory / f"simulated_figure_{number}.png", dpi=110)


if __name__ == "__main__":
    typer.run(main)
