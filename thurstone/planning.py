"""The whole job of `thurstone plan`: the simulation, its figure and the trial lists."""

from __future__ import annotations

__lazy_modules__ = [
    "matplotlib.figure",
    "thurstone.io.writers",
    "thurstone.plots",
    "thurstone.study.power",
]

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from matplotlib.figure import Figure

from thurstone.data.comparisons import Comparisons
from thurstone.errors import InputError, Parameter, check_integer, format_names
from thurstone.formatting.progress import create_progress_bar
from thurstone.formatting.values import format_count
from thurstone.io.images import list_stimuli
from thurstone.io.outputs import PLAN_FIGURE, Output, check_output
from thurstone.io.writers import write_figure
from thurstone.plots import compute_figure_size
from thurstone.plots import plan as plot_plan
from thurstone.settings import ListFormat
from thurstone.study.plan_result import Plan
from thurstone.study.power import plan
from thurstone.study.trial_lists import (
    MAX_STIMULI,
    TrialLists,
    check_list_directory,
    write_trial_lists,
)

# The arguments of `plan` that also define trial lists. Any other one requires a simulation.
_DESIGN_ARGUMENTS = {"observers", "repeats", "pairs"}


class PlanArguments(TypedDict, total=False):
    """Keyword arguments of `thurstone.plan`. An absent key takes its default."""

    ndl: float
    spread: float
    width: float
    versus: float
    power: float
    repeats: Sequence[int]
    observers: Sequence[int]
    pairs: int
    studies: int


@dataclass(frozen=True)
class PlanningResult:
    """What `plan_study` computed and wrote.

    Attributes:
        plan: `None` if the arguments fixed the design of the lists and nothing was simulated.
        list_directory: Where trial lists were requested, if they were.
        trial_lists: `None` if they were not requested, or no design reaches the target.
    """

    plan: Plan | None
    list_directory: Path | None
    trial_lists: TrialLists | None

    def to_dict(self) -> dict[str, Any]:
        """Returns the command's JSON."""
        result = {} if self.plan is None else self.plan.to_dict()
        if self.list_directory is not None:
            paths = self.trial_lists.paths if self.trial_lists else ()
            result["trial_lists"] = list(map(str, paths))
        return result

    def __str__(self) -> str:
        paragraphs = [] if self.plan is None else [repr(self.plan)]
        if lists := self.trial_lists:
            observers = format_count(len(lists.paths), "observer")
            paragraphs.append(
                f"Wrote lists for {observers}, with each pair {lists.num_repeats}×, "
                f"to {self.list_directory}."
            )
            if lists.prefixed_names:
                paragraphs.append(
                    f"The lists give {format_names(lists.prefixed_names)} with a leading ./, "
                    "so that no program evaluates the name."
                )
        elif self.list_directory is not None:
            paragraphs.append("No design reaches the target, so no trial lists were written.")
        return "\n\n".join(paragraphs)


def plan_study(
    pilot: Comparisons | None,
    arguments: PlanArguments,
    *,
    group: Sequence[str] = (),
    stimuli: int | Path | None = None,
    figure: Path | None = None,
    trial_lists: Path | None = None,
    lists_for: ListFormat | None = None,
    seed: int = 0,
    force: bool = False,
    show_progress: bool = False,
) -> PlanningResult:
    """Runs `plan` and writes its files. Rejects an argument that would have no effect.

    Args:
        pilot: The pilot data, with all its groups.
        arguments: For `thurstone.plan`.
        group: The names of one or two groups of `pilot`.
        stimuli: The number of stimuli, or the directory of their images.
        figure: Where to draw the curve.
        trial_lists: The directory for a list per observer.
        lists_for: The format of the lists; by default `"psychopy"`.
        seed: The seed of the simulations and the lists.
        force: Whether to replace other files than this command's.
        show_progress: Whether to draw a progress bar on standard error.
    """
    if group and pilot is None:
        raise InputError(Parameter("group"), " applies to pilot data, and none was passed.")
    if lists_for and trial_lists is None:
        raise InputError(Parameter("lists_for"), " needs ", Parameter("trial_lists"), ".")
    if force and figure is None and trial_lists is None:
        raise InputError(
            Parameter("force"),
            " needs ",
            Parameter("figure"),
            " or ",
            Parameter("trial_lists"),
            ".",
        )
    if stimuli is not None and pilot is not None and trial_lists is None:
        raise InputError(
            "With a pilot, ",
            Parameter("stimuli"),
            " only names the stimuli of ",
            Parameter("trial_lists"),
            ".",
        )

    names = None if stimuli is None else _list_stimulus_names(stimuli)
    inputs = list(pilot.files) if pilot else []
    if isinstance(stimuli, Path):
        inputs += map(Path, names or ())
    output = figure and check_output(figure, PLAN_FIGURE, inputs=inputs, force=force)
    groups = _select_pilot_groups(pilot, group, arguments) if pilot else []
    has_target = "width" in arguments or "versus" in arguments or len(groups) > 1
    if trial_lists is not None:
        check_list_directory(trial_lists)
        names = _select_list_names(names, groups)
        if not has_target:
            _check_single_design(arguments)

    result = None
    if groups or figure or not (trial_lists and names) or set(arguments) - _DESIGN_ARGUMENTS:
        num_stimuli = None if groups or names is None else len(names)
        result = _simulate_designs(groups, num_stimuli, arguments, seed, show_progress)

    lists = None
    if trial_lists is not None and names and (design := _select_design(result, arguments)):
        num_observers, num_repeats = design
        lists = write_trial_lists(
            trial_lists,
            names,
            observers=num_observers,
            repeats=num_repeats,
            pairs=arguments.get("pairs"),
            list_format=lists_for or "psychopy",
            seed=seed,
            inputs=inputs,
            force=force,
        )
    if output and result:
        _write_plan_figure(output, result)
    return PlanningResult(result, trial_lists, lists)


def _list_stimulus_names(stimuli: int | Path) -> list[str]:
    """Returns the paths of a directory's images, or that many generated labels."""
    if isinstance(stimuli, Path):
        paths = list_stimuli(stimuli).values()
        if len(paths) < 2:
            raise InputError(f"A study needs two or more images, and {stimuli} has {len(paths)}.")
        return [path.as_posix() for path in paths]
    check_integer("stimuli", stimuli, 2, MAX_STIMULI)
    num_digits = len(str(stimuli))
    return [f"stimulus{index + 1:0{num_digits}}" for index in range(stimuli)]


def _select_pilot_groups(
    pilot: Comparisons, requested: Sequence[str], arguments: PlanArguments
) -> list[Comparisons]:
    groups = {group.name or "": group for group in pilot.groups()}
    names = list(requested) or list(groups)
    # Two groups are compared without being named only if no argument is about a single NDL.
    is_about_one_ndl = {"width", "versus", "observers"} & set(arguments)
    max_groups = 1 if is_about_one_ndl and not requested else 2
    if not set(names) <= set(groups) or len(names) > max_groups:
        raise InputError(
            f"The pilot's groups are {format_names(groups)}. Name one or two with ",
            Parameter("group"),
            ".",
        )
    return [groups[name] for name in names]


def _select_list_names(names: list[str] | None, groups: list[Comparisons]) -> list[str] | None:
    if names is None and groups:
        if groups[0].labels != groups[-1].labels:
            raise InputError("The two groups' stimuli differ. Write each group's lists separately.")
        return list(groups[0].labels)
    for group in groups:
        if len(group.labels) != len(names or ()):
            raise InputError(
                f"The pilot has {len(group.labels)} stimuli and ",
                Parameter("stimuli"),
                f" has {len(names or ())}. A plan holds only for the pilot's number.",
            )
    return names


def _check_single_design(arguments: PlanArguments) -> None:
    if len(arguments.get("observers", ())) != 1 or len(arguments.get("repeats", ())) != 1:
        raise InputError(
            "Trial lists need a target, or one number each for ",
            Parameter("observers"),
            " and ",
            Parameter("repeats"),
            ".",
        )


def _simulate_designs(
    groups: list[Comparisons],
    num_stimuli: int | None,
    arguments: PlanArguments,
    seed: int,
    show_progress: bool,
) -> Plan:
    with create_progress_bar(show_progress) as bar:
        task = bar.add_task("Simulating")

        def track_studies(indices: range, description: str) -> Iterable[int]:
            bar.reset(task, description=description)
            return bar.track(indices, task_id=task)

        return plan(
            groups or None, stimuli=num_stimuli, seed=seed, progress_fn=track_studies, **arguments
        )


def _select_design(result: Plan | None, arguments: PlanArguments) -> tuple[int, int] | None:
    """Returns the observers and repeats that reach the target with the fewest trials."""
    if result is None or result.target is None:
        return arguments["observers"][0], arguments["repeats"][0]
    sufficient = result.needed.dropna()
    if sufficient.empty:
        return None
    best = (sufficient["observers"] * sufficient["repeats"]).idxmin()
    return int(sufficient["observers"][best]), int(sufficient["repeats"][best])


def _write_plan_figure(output: Output, result: Plan) -> None:
    figure = Figure(compute_figure_size(0), dpi=150, layout="constrained")
    plot_plan(result, ax=figure.subplots())
    write_figure(output, figure)
