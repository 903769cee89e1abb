"""Every group of a data set, scaled and compared: what `thurstone scale` runs."""

from __future__ import annotations

__lazy_modules__ = [
    "thurstone.inference.arviz_export",
    "thurstone.inference.model_fit",
    "thurstone.inference.posterior",
    "thurstone.inference.structure",
    "thurstone.io.covariates",
    "thurstone.io.materials",
    "thurstone.io.writers",
    "thurstone.report",
]

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Optional, Unpack

import pandas as pd

from thurstone.data.comparisons import Comparisons, check_comparisons
from thurstone.errors import InputError, Parameter, check_seed, format_names
from thurstone.formatting.cues_description import describe_cues
from thurstone.formatting.display import Displayable
from thurstone.formatting.group_description import (
    build_contrast_table,
    format_method,
    format_read_report,
)
from thurstone.formatting.json import (
    serialize_contrasts,
    serialize_model,
    serialize_stimulus_contrasts,
    serialize_stimulus_rows,
    to_json_value,
)
from thurstone.formatting.model_description import build_stimulus_contrast_table
from thurstone.formatting.progress import create_progress_bar, show_progress
from thurstone.formatting.pseudonyms import Pseudonyms
from thurstone.formatting.records import GroupContrast, StimulusContrast
from thurstone.formatting.values import Block
from thurstone.inference.arviz_export import combine_trees
from thurstone.inference.methods import AnyResult, Method
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.point_estimate import run_fit
from thurstone.inference.posterior import require_netcdf, require_posterior
from thurstone.inference.resampling import run_bootstrap
from thurstone.inference.results import Fit, Result
from thurstone.inference.structure import ModelArguments
from thurstone.inference.validation import validate_model
from thurstone.io.covariates import CovariateSource
from thurstone.io.materials import Materials, find_materials, list_image_files
from thurstone.io.outputs import SCALE_DRAWS, SCALE_REPORT, SCALE_TABLE, check_output
from thurstone.io.writers import write_html, write_netcdf, write_tables
from thurstone.report import GroupReportData, ReportData, render_report
from thurstone.settings import IntervalName, Options, Settings, Uncertainty, resolve_settings
from thurstone.statistics.checks import Checks, check
from thurstone.statistics.contrasts import compare_all, compare_all_models
from thurstone.statistics.regression import Cues, regress_by_set

# With more groups, the table of all pairs is too long to read. `compare` takes any two.
MAX_COMPARED_GROUPS = 12
# With more groups, the differences of each stimulus are only in the JSON and the workbook.
_MAX_PRINTED_GROUPS = 3
_NUM_REPORT_RESAMPLES = 500
_PAIRS_ONLY = "Checks and cues take separately scaled groups of pairs, without covariates."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(Displayable):
    """The results of all groups, as `thurstone.analyse` returns them.

    Attributes:
        data: The comparisons of all groups.
        results: The results by group name. Data without groups has one, named `""`. A joint
            model's overall scale comes first, named `overall`.
        model: The joint model of all groups, if there is one.
        group_contrasts: The records behind `contrasts()`.
        seed: The seed of the results, the checks and the report.
        with_checks: Whether printing, `to_dict` and `save` include each group's checks.
        progress: Whether `report` shows a progress bar.

    Example:
        >>> analysis = thurstone.analyse(thurstone.read("trials.csv", by="scene"))
        >>> analysis.results["corridor"].ndl
    """

    data: Comparisons
    results: dict[str, AnyResult]
    # `dataclass` evaluates the first name of an annotation, and `ModelFit` would import JAX.
    model: Optional[ModelFit] = None  # noqa: UP045
    group_contrasts: tuple[GroupContrast, ...]
    seed: int
    with_checks: bool
    progress: bool
    _checks_by_group: dict[str, Checks] = field(default_factory=dict)

    @property
    def pseudonyms(self) -> dict[str, str]:
        """The name under which `report` shows each observer."""
        return Pseudonyms(self.data).by_observer

    def checks(self, name: str = "") -> Checks:
        """Runs `thurstone.check` on one group, once.

        Args:
            name: The group's name.

        Returns:
            The group's checks, under the analysis's seed.

        Raises:
            InputError: If no group has that name.

        Example:
            >>> analysis.checks("corridor").overall["reliability"]
        """
        if name not in self.results:
            raise InputError(f"No group is named {name!r}; there are {format_names(self.results)}.")
        if name not in self._checks_by_group:
            self._checks_by_group[name] = check(
                _require_pair_result(self.results[name]), seed=self.seed
            )
        return self._checks_by_group[name]

    def contrasts(self) -> pd.DataFrame:
        """Builds a table of the differences between the groups' NDLs.

        Returns:
            A row per two groups: `group`, `minus` and the fields of `Contrast`, in JNDs. It is
            empty without intervals, and with over 12 groups.

        Example:
            >>> analysis.contrasts().query("low > 0 or high < 0")
        """
        return pd.DataFrame(serialize_contrasts(self.group_contrasts))

    def table(self) -> pd.DataFrame:
        """Builds one tidy table of all scales.

        Returns:
            A row per group and stimulus, which repeats the group's NDL and method.

        Example:
            >>> analysis.table().pivot(index="label", columns="group", values="scale")
        """
        summaries = (result.summary for result in self.results.values())
        table = pd.DataFrame(row for each in summaries for row in serialize_stimulus_rows(each))
        sigma_columns = ("sigma", "sigma_low", "sigma_high")
        return table.drop(columns=[name for name in sigma_columns if table[name].isna().all()])

    def regress_cues(
        self,
        target: str | None = None,
        *,
        in_sets: bool = False,
        ratings: pd.DataFrame | None = None,
        without: str | None = None,
    ) -> CueAnalysis:
        """Runs `thurstone.cues` with one group as the target and the others as its cues.

        Args:
            target: The target group's name. It may be omitted if there is only one group.
            in_sets: Whether the groups are named `set / attribute`. Each set is then analysed
                separately, and `target` names an attribute.
            ratings: Further cues, with a row per label and a column per cue.
            without: A cue to omit from a second model.

        Returns:
            What `thurstone cues` prints.

        Raises:
            InputError: If `target` names no group, or as `thurstone.cues` does.

        Example:
            >>> print(analysis.regress_cues("gloss", without="contrast"))
        """
        results = {name: _require_pair_result(each) for name, each in self.results.items()}
        sets = regress_by_set(results, target, in_sets=in_sets, ratings=ratings, without=without)
        return CueAnalysis(self, sets)

    def save(self, path: str | os.PathLike, *, force: bool = False) -> None:
        """Writes `table()` as CSV or TSV, or that and the other tables as a workbook.

        Args:
            path: Ends in `.csv`, `.tsv` or `.xlsx`. A workbook has the observers' real names.
            force: Whether to replace a file that is not an earlier table of this kind.

        Raises:
            InputError: If `path` is an input, another existing file, or unwritable.

        Example:
            >>> analysis.save("scales.xlsx")
        """
        output = check_output(path, SCALE_TABLE, inputs=self.data.files, force=force)
        observers = {
            name: result.observers()  # type: ignore[union-attr]
            for name, result in self.results.items()
            if result.fit.settings.model == "observers"
        }
        checks = self._get_requested_checks()
        pairs = {name: each.pairs.set_index(["first", "second"]) for name, each in checks.items()}
        tables = {
            "stimuli": self.table(),
            "NDL differences": self.contrasts(),
            "stimulus differences": pd.DataFrame(
                serialize_stimulus_contrasts(self._stimulus_contrasts)
            ),
            "coefficients": self._tabulate_models("coefficients"),
            "sensitivities": self._tabulate_models("sensitivities"),
            "observers": _stack_groups(observers),
            "observer checks": _stack_groups({k: each.observers for k, each in checks.items()}),
            "pairs": _stack_groups(pairs),
            "excluded": pd.DataFrame(list(self.data.excluded)),
        }
        write_tables(output, {name: table for name, table in tables.items() if len(table)})

    def save_draws(self, path: str | os.PathLike, *, force: bool = False) -> None:
        """Writes the posterior draws as NetCDF.

        The file holds the `to_arviz()` of one model. Several separately sampled groups become the
        subtrees `group1`, `group2` and so on, each with its name as the attribute `group`.

        Args:
            path: Ends in `.nc`. The file has the observers' real names.
            force: Whether to replace a file that is not an earlier output of this kind.

        Raises:
            InputError: If there are no draws, the `arviz` extra is not installed, or `path` is an
                input, another existing file, or unwritable.

        Example:
            >>> analysis.save_draws("draws.nc")
        """
        require_netcdf()
        output = check_output(path, SCALE_DRAWS, inputs=self.data.files, force=force)
        posteriors = {name: require_posterior(each) for name, each in self._list_fits().items()}
        write_netcdf(output, combine_trees({k: each.to_arviz() for k, each in posteriors.items()}))

    def report(
        self,
        path: str | os.PathLike,
        *,
        stimuli: str | os.PathLike | None = None,
        question: str | None = None,
        show_observer_ids: bool = False,
        force: bool = False,
    ) -> None:
        """Writes one self-contained HTML page, with checks, Case III and the observers model.

        Args:
            path: Ends in `.html`.
            stimuli: A directory of images that are named after the labels, to show on the scales.
                It may have a subdirectory per group. A study's database supplies its own images.
            question: What the observers were asked. A study's database supplies its own.
            show_observer_ids: Whether to show the observers' and files' real names. By default
                the page has `pseudonyms`, so that it can be shared.
            force: Whether to replace a file that is not an earlier report.

        Raises:
            InputError: If `path` is an input, another existing file or unwritable, or if no
                image in `stimuli` is named after a label.

        Example:
            >>> analysis.report("report.html", stimuli="images")
        """
        group_data = list(map(_select_data, self.results.values()))
        materials = find_materials(self.data, group_data, stimuli, question)
        inputs = [*self.data.files, *list_image_files(materials)]
        output = check_output(path, SCALE_REPORT, inputs=inputs, force=force)
        analysis = self if show_observer_ids else _pseudonymize(self)
        with create_progress_bar(self.progress) as progress_bar:
            names = progress_bar.track(analysis.results, description="Writing the report")
            groups = [
                _prepare_group_report(analysis, name, group_materials)
                for name, group_materials in zip(names, materials, strict=True)
            ]
            source_names = [report.source_name for report in analysis.data.read_reports]
            has_real_names = analysis.data.files and analysis.data.reading == self.data.reading
            report = ReportData(
                source_names=source_names if has_real_names else [],
                groups=groups,
                contrasts=analysis.group_contrasts,
                read_report=format_read_report(analysis.data),
                sessions=[each.sessions for each in self.data.read_reports if each.sessions],
                has_pseudonyms=not show_observer_ids and bool(self.pseudonyms),
            )
            html = render_report(report)
        write_html(output, html)

    def to_dict(self) -> dict[str, Any]:
        """Converts the analysis to JSON types.

        Returns:
            The output of `thurstone scale --json`.

        Example:
            >>> analysis.to_dict()["groups"][0]["ndl"]
        """
        groups = {name: result.to_dict() for name, result in self.results.items()}
        for name, checks in self._get_requested_checks().items():
            groups[name]["checks"] = checks.to_dict()
        differences = {"ndl_differences": serialize_contrasts(self.group_contrasts)}
        if self.model is not None:
            differences["stimulus_differences"] = serialize_stimulus_contrasts(
                self._stimulus_contrasts
            )
        reading = format_read_report(self.data)
        return {"groups": list(groups.values()), **to_json_value(differences), "reading": reading}

    @cached_property
    def _stimulus_contrasts(self) -> list[StimulusContrast]:
        if self.model is None or len(self.model.groups) > MAX_COMPARED_GROUPS:
            return []
        return self.model.list_group_contrasts()

    def _list_fits(self) -> dict[str, AnyResult]:
        """Returns one result per fitted model."""
        return self.results if self.model is None else {"": self.model}

    def _tabulate_models(self, key: str) -> pd.DataFrame:
        """Stacks one list of `serialize_model` over the fitted linear models."""
        summaries = {
            name: result.list_scales()[0].summary.model
            for name, result in self._list_fits().items()
            if isinstance(result, ModelFit)
        }
        return pd.DataFrame(
            {"group": name} | row
            for name, summary in summaries.items()
            if summary is not None
            for row in serialize_model(summary)[key]
        )

    def _get_requested_checks(self) -> dict[str, Checks]:
        return self._checks_by_group if self.with_checks else {}

    def _describe(self) -> list[Block]:
        checks = self._get_requested_checks()
        blocks: list[Block] = [format_read_report(self.data)]
        for name, result in self._list_fits().items():
            blocks += result._describe()
            if name in checks:
                blocks += checks[name]._describe()
        settings = next(iter(self.results.values())).fit.settings
        blocks.append(build_contrast_table(self.group_contrasts, settings))
        if self.model is not None and len(self.model.groups) <= _MAX_PRINTED_GROUPS:
            blocks.append(build_stimulus_contrast_table(self._stimulus_contrasts, settings))
        return blocks


@dataclass(frozen=True, eq=False, repr=False)
class CueAnalysis(Displayable):
    """The result of `Analysis.regress_cues`.

    Attributes:
        analysis: The scales.
        sets: The regressions by set name. Without sets there is one, named `""`.

    Example:
        >>> analysis.regress_cues("gloss").sets[""].correlations
    """

    analysis: Analysis
    sets: dict[str, Cues]

    def to_dict(self) -> dict[str, Any]:
        """Converts the result to JSON types.

        Returns:
            The output of `thurstone cues --json`.

        Example:
            >>> analysis.regress_cues("gloss").to_dict()["sets"][0]["models"]
        """
        return {
            "sets": [{"name": name or None} | cues.to_dict() for name, cues in self.sets.items()],
            "groups": [result.to_dict() for result in self.analysis.results.values()],
            "reading": format_read_report(self.analysis.data),
        }

    def _describe(self) -> list[Block]:
        first_result = next(iter(self.analysis.results.values()))
        lines = format_read_report(self.analysis.data) + format_method(first_result.summary)
        blocks: list[Block] = [lines]
        for name, cues in self.sets.items():
            blocks += describe_cues(cues, name)
        return blocks


def analyse(
    data: Comparisons,
    *,
    joint: bool = False,
    formula: str | None = None,
    stimulus_table: CovariateSource | None = None,
    observer_table: CovariateSource | None = None,
    residuals: bool = True,
    sensitivity: bool | None = None,
    uncertainty: Uncertainty | None = None,
    interval: IntervalName = "corrected",
    num_draws: int | None = None,
    target_acceptance: float | None = None,
    seed: int = 0,
    checks: bool = False,
    progress: bool = False,
    **options: Unpack[Options],
) -> Analysis:
    """Scales each of `data.groups()`, or all in one model, and compares their NDLs.

    Args:
        data: From `thurstone.read`.
        joint: Whether to fit all groups in one model, as `fit_model` does. A formula, or
            `sensitivity=True`, implies it.
        formula: As in `fit_model`.
        stimulus_table: As in `fit_model`.
        observer_table: As in `fit_model`.
        residuals: As in `fit_model`.
        sensitivity: As in `fit_model`.
        uncertainty: `bootstrap`, `mcmc` or `none`. The default is `bootstrap` for separate groups
            of pairs, unless the model is `observers`, and otherwise `mcmc`.
        interval: As in `bootstrap`.
        num_draws: The number of resamples (default 2,000) or of draws per chain (default 1,000).
        target_acceptance: As in `sample` (default 0.9).
        seed: Each group starts from this seed, so its result does not depend on the others.
        checks: Whether to run `thurstone.check` on each group, and include it in the output.
        progress: Whether to show a progress bar on standard error.
        **options: The fields of `Settings`.

    Returns:
        Each group's result, with NDLs in JNDs.

    Raises:
        InputError: If an argument is invalid or does not apply to `uncertainty`, or if a group
            cannot be scaled. The message names the group.

    Example:
        >>> analysis = thurstone.analyse(thurstone.read("trials.csv"), checks=True)
        >>> print(analysis)
    """
    check_comparisons(data, allow_any_task=True)
    settings = resolve_settings(data.task, options)
    check_seed(seed)
    has_tables = stimulus_table is not None or observer_table is not None
    is_joint = joint or formula is not None or has_tables or bool(sensitivity)
    is_linear = is_joint or data.task != "pairs"
    if not (residuals or is_joint):
        raise InputError(
            Parameter("residuals", False),
            " applies only with ",
            Parameter("formula"),
            " or ",
            Parameter("joint", True),
            ".",
        )
    if checks and is_linear:
        raise InputError(Parameter("checks", True), f": {_PAIRS_ONLY}")
    arguments = None
    if is_linear:
        arguments = ModelArguments(formula, stimulus_table, observer_table, residuals, sensitivity)
    method = Method(
        settings,
        arguments,
        uncertainty,
        interval,
        num_draws,
        target_acceptance,
        seed,
    )
    groups = [data] if is_joint else data.groups()
    for group in groups:
        with _prefix_errors(group):
            method.validate(group)
            if checks:
                validate_model(group, Settings(), with_intervals=True)

    results: dict[str, AnyResult] = {}
    checks_by_group = {}
    with show_progress("Scaling", len(groups), progress) as set_completed:

        def track_batches(batches: range) -> Iterable[int]:
            for num_batches, batch in enumerate(batches, 1):
                yield batch
                set_completed(len(results) + num_batches / len(batches))

        for group in groups:
            name = group.name or ""
            with _prefix_errors(group):
                results[name] = method.run(group, track_batches)
                if checks:
                    checks_by_group[name] = check(_require_pair_result(results[name]), seed=seed)
            set_completed(len(results))

    model = None
    compared: Mapping[str, Any] = results
    if is_joint:
        (result,) = results.values()
        assert isinstance(result, ModelFit)
        model = result
        results = {each.name or "": each for each in model.list_scales()}
        compared = model.groups
        data = model.data
    group_contrasts: tuple[GroupContrast, ...] = ()
    if 1 < len(compared) <= MAX_COMPARED_GROUPS and method.uncertainty != "none":
        group_contrasts = compare_all_models(compared) if is_linear else compare_all(compared)
    return Analysis(
        data=data,
        results=results,
        model=model,
        group_contrasts=group_contrasts,
        seed=seed,
        with_checks=checks,
        progress=progress,
        _checks_by_group=checks_by_group,
    )


@contextmanager
def _prefix_errors(group: Comparisons) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.with_prefix(f"Group {group.name!r}: " if group.name else "") from None


def _require_pair_result(result: AnyResult) -> Fit | Result:
    if isinstance(result, ModelFit):
        raise InputError(_PAIRS_ONLY)
    return result


def _select_data(result: AnyResult) -> Comparisons:
    """Returns the trials of a result's own scale."""
    return result.data.select(result.view.rows) if isinstance(result, ModelFit) else result.fit.data


def _stack_groups(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["group"]).reset_index() if tables else pd.DataFrame()


def _pseudonymize(analysis: Analysis) -> Analysis:
    """Copies `analysis` with pseudonyms in its data, so that nothing derived has a real name."""
    pseudonyms = Pseudonyms(analysis.data)
    group_names = {}
    results: dict[str, AnyResult] = {}
    for name, result in analysis.results.items():
        if isinstance(result, ModelFit):
            names = tuple(map(pseudonyms.rename_coefficient, result.coefficient_names))
            renamed = replace(result, data=pseudonyms.apply(result.data), coefficient_names=names)
            group_names[name] = renamed.name or ""
            results[group_names[name]] = renamed
            continue
        fit = replace(result.fit, data=pseudonyms.apply(result.fit.data))
        group_names[name] = fit.data.name or ""
        results[group_names[name]] = replace(result, fit=fit) if isinstance(result, Result) else fit
    contrasts = tuple(
        GroupContrast(group_names[group], group_names[minus], contrast)
        for group, minus, contrast in analysis.group_contrasts
    )
    checks_by_group = {
        group_names[name]: replace(
            checks, observers=checks.observers.rename(index=pseudonyms.rename_observer)
        )
        for name, checks in analysis._checks_by_group.items()
    }
    return replace(
        analysis,
        data=pseudonyms.apply(analysis.data),
        results=results,
        group_contrasts=contrasts,
        _checks_by_group=checks_by_group,
    )


def _prepare_group_report(analysis: Analysis, name: str, materials: Materials) -> GroupReportData:
    result = analysis.results[name]
    if isinstance(result, ModelFit):
        return GroupReportData(result, materials)
    return GroupReportData(
        result=result,
        noise_result=_catch_input_error(partial(_fit_noise_model, result)),
        observer_result=_catch_input_error(partial(_fit_observer_model, result)),
        checks=_catch_input_error(partial(analysis.checks, name)),
        materials=materials,
    )


def _catch_input_error[Value](compute_fn: Callable[[], Value]) -> Value | InputError:
    try:
        return compute_fn()
    except InputError as error:
        return error


def _fit_noise_model(result: Fit | Result) -> Fit | Result:
    """Returns `result` if it has a σ per stimulus, and otherwise fits Case III to its data."""
    fit = result.fit
    if fit.params.sigma is not None:
        return result
    settings = replace(fit.settings, model="case3")
    validate_model(fit.data, settings, with_intervals=True)
    if isinstance(result, Result):
        return run_bootstrap(fit.data, settings, result.seed, _NUM_REPORT_RESAMPLES)
    return run_fit(fit.data, settings)


def _fit_observer_model(result: Fit | Result) -> Fit | Result:
    """Returns `result` if it has a scale per observer, and otherwise fits that model."""
    fit = result.fit
    if fit.settings.model == "observers":
        return result
    settings = replace(fit.settings, model="observers", pool_observers=False, cap=None)
    validate_model(fit.data, settings, with_intervals=False)
    return run_fit(fit.data, settings)
