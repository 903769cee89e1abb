"""`thurstone scale`."""

__lazy_modules__ = [
    "thurstone.analysis",
    "thurstone.inference.posterior",
    "thurstone.io.materials",
    "thurstone.io.outputs",
]

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from thurstone.analysis import Analysis, analyse
from thurstone.cli.options import (
    FilesArgument,
    ForceFlag,
    JsonFlag,
    ModelFlags,
    ReadFlags,
    SeedFlag,
    UncertaintyFlag,
    declare_option,
    declare_switch,
    expand_flag_groups,
    print_result,
)
from thurstone.errors import InputError
from thurstone.inference.posterior import require_netcdf
from thurstone.io.materials import check_stimulus_directory
from thurstone.io.outputs import SCALE_DRAWS, SCALE_REPORT, SCALE_TABLE, check_output
from thurstone.settings import DEFAULT_LEVEL, IntervalName, Link, Ties, Unit


@dataclass(frozen=True, kw_only=True)
class SettingsFlags(ModelFlags):
    """The fields of `Settings`, as flags."""

    ties: Annotated[Ties, Option(help="Half a win each, or a fitted threshold.")] = "half"
    position: Annotated[
        bool, declare_switch("--position", "Fit an advantage for the first stimulus.")
    ] = False
    lapse: Annotated[bool, declare_switch("--lapse", "Fit a rate of random responses.")] = False
    link: Annotated[
        Link | None, Option(help="logit is Bradley-Terry. [default: probit; logit for rankings]")
    ] = None
    cap: Annotated[
        float | None, declare_option("P", "Clips psychometric's proportions. [default: 1/(2n)]")
    ] = None
    unit: Annotated[
        Unit | None, Option(help="Of scale values; NDLs are in JNDs. [default: jnd; mlds for MLDS]")
    ] = None
    anchor: Annotated[str | None, declare_option("LABEL", "The stimulus to put at 0.")] = None
    level: Annotated[float, declare_option("P", "The probability of each interval.")] = (
        DEFAULT_LEVEL
    )


@dataclass(frozen=True, kw_only=True)
class LinearModelFlags:
    """The arguments of `analyse` that select one model of all groups."""

    joint: Annotated[bool, declare_switch("--joint", "Fit all groups in one model.")] = False
    formula: Annotated[
        str | None, declare_option("TERMS", "Covariates, such as 'log(size) + stimulus:expert'.")
    ] = None
    stimulus_table: Annotated[
        Path | None, declare_option("TABLE", "Covariates, with a row per stimulus.")
    ] = None
    observer_table: Annotated[
        Path | None, declare_option("TABLE", "Covariates, with a row per observer.")
    ] = None
    residuals: Annotated[
        bool, Option(help="Let stimuli deviate from the formula, and groups from each other.")
    ] = True
    sensitivity: Annotated[
        bool | None, Option(help="Fit a factor per observer. [default: only for MLDS]")
    ] = None

    def list_files(self) -> list[Path]:
        """Lists the tables that will be read."""
        return [path for path in (self.stimulus_table, self.observer_table) if path is not None]


@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    """The files to write."""

    out: Annotated[Path | None, declare_option("TABLE", "Write a .csv, .tsv or .xlsx table.")] = (
        None
    )
    report: Annotated[Path | None, declare_option("PAGE", "Write an .html report.")] = None
    save_draws: Annotated[
        Path | None, declare_option("FILE", "Write the posterior draws as .nc, for ArviZ.")
    ] = None
    stimuli: Annotated[
        Path | None, declare_option("DIR", "The stimuli's images, for the report.")
    ] = None
    question: Annotated[
        str | None, declare_option("TEXT", "What observers were asked, for the report.")
    ] = None
    show_observer_ids: Annotated[
        bool, declare_switch("--show-observer-ids", "Report real ids, not pseudonyms.")
    ] = False
    force: ForceFlag = False

    def check_paths(self, inputs: Sequence[Path]) -> None:
        """Raises `InputError` for a flag without effect, or a path that may not be written."""
        if self.report is None and self.stimuli is not None:
            raise InputError("--stimuli applies only with --report.")
        if self.report is None and self.question is not None:
            raise InputError("--question applies only with --report.")
        if self.report is None and self.show_observer_ids:
            raise InputError("--show-observer-ids applies only with --report.")
        if self.force and not (self.out or self.report or self.save_draws):
            raise InputError("--force applies only with --out, --report or --save-draws.")
        if self.save_draws is not None:
            require_netcdf()
        for path, kind in [
            (self.out, SCALE_TABLE),
            (self.report, SCALE_REPORT),
            (self.save_draws, SCALE_DRAWS),
        ]:
            if path is not None:
                check_output(path, kind, inputs=inputs, force=self.force)

    def write_files(self, analysis: "Analysis") -> None:
        """Writes the requested files."""
        if self.out is not None:
            analysis.save(self.out, force=self.force)
        if self.save_draws is not None:
            analysis.save_draws(self.save_draws, force=self.force)
        if self.report is not None:
            analysis.report(
                self.report,
                stimuli=self.stimuli,
                question=self.question,
                show_observer_ids=self.show_observer_ids,
                force=self.force,
            )


@expand_flag_groups
def scale(
    files: FilesArgument,
    *,
    read_flags: ReadFlags,
    pool_groups: Annotated[
        bool, declare_switch("--pool-groups", "Scale all as one group.")
    ] = False,
    settings_flags: SettingsFlags,
    linear_flags: LinearModelFlags,
    uncertainty: UncertaintyFlag = None,
    interval: Annotated[
        IntervalName, Option(help="paper: percentiles of simulated trials, as published.")
    ] = "corrected",
    draws: Annotated[
        int | None, declare_option("N", "Resamples (2,000), or draws per chain (1,000).")
    ] = None,
    target_acceptance: Annotated[
        float | None, declare_option("P", "Raise it if the sampler diverges. [default: 0.9]")
    ] = None,
    checks: Annotated[bool, declare_switch("--checks", "Check the fit and each observer.")] = False,
    seed: SeedFlag = 0,
    as_json: JsonFlag = False,
    output_flags: OutputFlags,
) -> None:
    """Scale each group of stimuli, and give its NDL with an interval.

    The file may hold pairs, triads or quadruples (MLDS), rankings or best-worst choices.
    """
    options = settings_flags.parse_options()
    output_flags.check_paths([*files, *linear_flags.list_files()])
    if output_flags.save_draws is not None:
        if uncertainty not in (None, "mcmc"):
            raise InputError("--save-draws applies only to --uncertainty mcmc.")
        uncertainty = "mcmc"
    data = read_flags.read_files(files)
    check_stimulus_directory(output_flags.stimuli, data)
    analysis = analyse(
        data.pool_groups() if pool_groups else data,
        uncertainty=uncertainty,
        interval=interval,
        num_draws=draws,
        target_acceptance=target_acceptance,
        seed=seed,
        checks=checks,
        progress=sys.stderr.isatty(),
        **vars(linear_flags),
        **options,
    )
    output_flags.write_files(analysis)
    print_result(analysis, as_json=as_json)
