"""The result of `plan`, and its formatters."""

from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from thurstone.formatting.html import format_html
from thurstone.formatting.json import to_json_value
from thurstone.formatting.text import format_text
from thurstone.formatting.values import Block, format_count

Measure = Literal["width", "power"]


@dataclass(frozen=True)
class Assumption:
    """One simulated population of observers.

    Attributes:
        source: Where the scale comes from: the `ndl` argument, a pilot, or `versus`.
        num_stimuli: The number of stimuli.
        ndl: The group's true NDL, in JNDs.
        random_effect_sd: ω, the standard deviation of observers about the group, in JNDs.
        sd_source: Whether ω was passed as `spread`, fitted to the pilot, or is the default.
        pilot_name: The name of the pilot's group, if it has one.
        is_lower_bound: Whether the pilot's data put no upper limit on its NDL.

    Example:
        >>> thurstone.plan(stimuli=5, ndl=2, observers=[8]).assumptions[0].ndl
        2
    """

    source: Literal["ndl", "pilot", "versus"]
    num_stimuli: int
    ndl: float
    random_effect_sd: float
    sd_source: Literal["argument", "fitted", "default"]
    pilot_name: str | None = None
    is_lower_bound: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The precision or power of simulated designs, and the observers that a target requires.

    Attributes:
        measure: `"width"`, the mean width of the NDL's 95% interval in JNDs, or `"power"`.
        target: The requested value of the measure, if any.
        curve: A row per design: `repeats`, `observers`, `trials` per observer, the measure, and
            its Monte Carlo standard `error`.
        needed: A row per number of `repeats`: the `observers` that reach the target, interpolated
            on the curve, and the `trials` per observer. `observers` is missing where no simulated
            design reaches the target.
        assumptions: The population, or the two whose NDLs are compared.
        num_studies: The number of simulated studies per design.

    Example:
        >>> thurstone.plan(stimuli=10, ndl=2, width=1).needed.columns.tolist()
        ['repeats', 'observers', 'trials']
    """

    measure: Measure
    target: float | None
    curve: pd.DataFrame
    needed: pd.DataFrame
    assumptions: tuple[Assumption, ...]
    num_studies: int

    @property
    def assumed(self) -> tuple[str, ...]:
        """The assumptions, in sentences."""
        method = f"{self.num_studies} simulated studies per design."
        if self.measure == "power":
            method += " Observers are counted per NDL."
        return (*map(_format_assumption, self.assumptions), method)

    def to_dict(self) -> dict[str, Any]:
        """Converts the plan to JSON types.

        Returns:
            What `thurstone plan --json` prints, with each table as a list of rows.

        Example:
            >>> list(result.to_dict())
            ['measure', 'target', 'assumed', 'needed', 'curve']
        """
        return to_json_value(
            {
                "measure": self.measure,
                "target": self.target,
                "assumed": self.assumed,
                "needed": self.needed.to_dict("records"),
                "curve": self.curve.to_dict("records"),
            }
        )

    def __repr__(self) -> str:
        return format_text(_build_blocks(self))

    def _repr_html_(self) -> str:
        return format_html(_build_blocks(self))


def _format_assumption(assumption: Assumption) -> str:
    if assumption.source == "versus":
        return f"Against an NDL of {assumption.ndl:g}."
    if assumption.source == "ndl":
        return (
            f"Assumed: {assumption.num_stimuli} evenly spaced stimuli, NDL {assumption.ndl:g}, "
            f"spread between observers {assumption.random_effect_sd:g}."
        )
    name = f" {assumption.pilot_name!r}" if assumption.pilot_name else ""
    qualifier = " (no upper limit)" if assumption.is_lower_bound else ""
    sd_source = {
        "argument": "given",
        "fitted": "fitted",
        "default": "assumed, as it has fewer than two observers",
    }[assumption.sd_source]
    return (
        f"Pilot{name}: {assumption.num_stimuli} stimuli, "
        f"bias-corrected NDL {assumption.ndl:.2f}{qualifier}, "
        f"spread between observers {assumption.random_effect_sd:.2f} ({sd_source})."
    )


def _build_blocks(plan: Plan) -> list[Block]:
    format_value = "{:.2f}".format if plan.measure == "width" else "{:.0%}".format
    table = plan.curve[["repeats", "observers", "trials"]].map("{:,}".format)
    table = table.rename(columns={"trials": "trials each"})
    values = plan.curve[plan.measure].map(format_value)
    table[plan.measure] = values + " ± " + plan.curve["error"].map(format_value)
    if plan.target is None:
        return [plan.assumed, table]

    max_observers = plan.curve.groupby("repeats")["observers"].max()
    lines = [f"For a {plan.measure} of {format_value(plan.target)}:"]
    for num_repeats, num_observers, num_trials in plan.needed.itertuples(index=False):
        count = (
            f"more than {max_observers[num_repeats]}" if pd.isna(num_observers) else num_observers
        )
        repeats = format_count(num_repeats, "repeat")
        trials = format_count(num_trials, "trial")
        lines.append(f"  {count} observers with {repeats} ({trials} each)")
    return [plan.assumed, table, lines]
