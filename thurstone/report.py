"""One self-contained HTML page. It renders finished results and fits nothing."""

__lazy_modules__ = ["jinja2", "thurstone.io.images"]

import base64
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from thurstone.data.session_counts import SessionCounts
from thurstone.errors import InputError
from thurstone.formatting.checks_description import (
    build_observer_check_table,
    build_worst_pair_table,
)
from thurstone.formatting.explanations import explain_observer_ndls, format_result, rate_checks
from thurstone.formatting.forest import ForestEntry, build_forest
from thurstone.formatting.group_description import (
    build_contrast_table,
    build_observer_table,
    format_findings,
    format_heading,
    format_method,
    format_methods_paragraph,
    format_ndl,
    format_spread_test,
    format_warnings,
)
from thurstone.formatting.model_description import build_coefficient_table, build_sensitivity_table
from thurstone.formatting.records import (
    GroupContrast,
    GroupSummary,
    Rank,
    StimulusSummary,
    get_estimate,
    get_noise_name,
)
from thurstone.formatting.values import UNIT_LABELS, format_level
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.results import Fit, Result
from thurstone.io.images import encode_thumbnail
from thurstone.io.materials import ImageSource, Materials
from thurstone.statistics.checks import Checks

_MAX_TITLE_SOURCES = 3
# Twice the size in the template's style sheet, for high-density screens and print.
_THUMBNAIL_PIXELS = (144, 96)

type _Section = dict[str, Any]


class GroupReportData(NamedTuple):
    """One group's results. An `InputError` says why a section is unavailable, and `None` omits it.

    Attributes:
        noise_result: A result with a σ or threshold per stimulus.
        observer_result: A result with a scale per observer.
    """

    result: Fit | Result | ModelFit
    materials: Materials
    noise_result: Fit | Result | InputError | None = None
    observer_result: Fit | Result | InputError | None = None
    checks: Checks | InputError | None = None


class ReportData(NamedTuple):
    """Everything that a report shows."""

    source_names: Sequence[str]
    groups: Sequence[GroupReportData]
    contrasts: Sequence[GroupContrast]
    read_report: Sequence[str]
    sessions: Sequence[SessionCounts]
    has_pseudonyms: bool


def render_report(report: ReportData) -> str:
    """Renders the page. All text from the data is escaped."""
    template = files("thurstone").joinpath("report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    summaries = [group.result.summary for group in report.groups]
    questions = {group.materials.question for group in report.groups}
    return environment.from_string(template).render(
        sources=", ".join(report.source_names[:_MAX_TITLE_SOURCES]),
        shared_question=questions.pop() if len(questions) == 1 else "",
        groups=[_build_group(group, index == 0) for index, group in enumerate(report.groups)],
        ndl_forest=build_forest([ForestEntry(each.name or "", each.ndl) for each in summaries]),
        contrasts=build_contrast_table(report.contrasts, summaries[0].settings),
        level=format_level(summaries[0].settings),
        task=summaries[0].task,
        read_report=report.read_report,
        sessions=report.sessions,
        has_pseudonyms=report.has_pseudonyms,
    )


def _build_group(group: GroupReportData, is_first: bool) -> _Section:
    summary = group.result.summary
    stimuli = sorted(summary.stimuli, key=lambda stimulus: -get_estimate(stimulus.scale))
    images = group.materials.images
    entries = [
        ForestEntry(label, scale, _format_rank(rank), _encode_image_url(images.get(label)))
        for label, scale, _, _, rank in stimuli
    ]
    # The scales of a joint model share their parameters, which the first one shows.
    shows_model = is_first or summary.model is None or not summary.model.is_joint
    model_tables = {}
    if summary.model is not None and shows_model:
        model_tables["Coefficients"] = build_coefficient_table(summary)
        model_tables["Observers"] = build_observer_table(summary)
        model_tables["Sensitivity of each observer"] = build_sensitivity_table(summary)
    return {
        "model_tables": {title: table for title, table in model_tables.items() if len(table)},
        "name": summary.name,
        "question": group.materials.question,
        "result": format_result(summary),
        "heading": format_heading(summary),
        "ndl": format_ndl(summary),
        "warnings": format_warnings(summary.warnings),
        "unit": UNIT_LABELS[summary.settings.unit],
        "forest": build_forest(entries),
        "findings": format_findings(summary) if shows_model else [],
        "noise": _build_section(_build_noise_section, group.noise_result, stimuli),
        "observers": _build_section(_build_observer_section, group.observer_result, summary),
        "checks": _build_section(_build_checks_section, group.checks),
        "methods": format_methods_paragraph(summary) if shows_model else None,
    }


def _format_rank(rank: Rank | None) -> str:
    if rank is None:
        return ""
    return str(rank.low) if rank.low == rank.high else f"{rank.low}-{rank.high}"


def _encode_image_url(image: ImageSource | None) -> str | None:
    if image is None:
        return None
    source = image if isinstance(image, Path) else image.read_png()
    png = encode_thumbnail(source, *_THUMBNAIL_PIXELS)
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _build_section(
    build_fn: Callable[..., _Section], content: object, *arguments: Any
) -> _Section | None:
    if content is None:
        return None
    if isinstance(content, InputError):
        return {"error": str(content)}
    return {"error": None} | build_fn(content, *arguments)


def _build_noise_section(result: Fit | Result, stimuli: Sequence[StimulusSummary]) -> _Section:
    summary = result.summary
    noise = {each.label: each.noise for each in summary.stimuli if each.noise is not None}
    entries = [ForestEntry(stimulus.label, noise[stimulus.label]) for stimulus in stimuli]
    return {
        "name": get_noise_name(summary.settings),
        "forest": build_forest(entries, reference=1),
        "findings": [*format_spread_test(summary), *format_method(summary)],
    }


def _build_observer_section(result: Fit | Result, group_summary: GroupSummary) -> _Section:
    summary = result.summary
    entries = [ForestEntry(observer.name, observer.ndl) for observer in summary.observers or ()]
    entries.sort(key=lambda entry: -get_estimate(entry.quantity))
    spread = (
        f"The spread between observers (ω) is {result.fit.spread:.2f} JND: how far an observer's "
        "value for a stimulus typically is from the common one"
    )
    return {
        "explanation": explain_observer_ndls(group_summary, summary),
        "forest": build_forest(entries, reference=get_estimate(group_summary.ndl)),
        "findings": [spread, *format_spread_test(summary), *format_method(summary)],
    }


def _build_checks_section(checks: Checks) -> _Section:
    return {
        "ratings": rate_checks(checks),
        "pairs": build_worst_pair_table(checks),
        "observers": build_observer_check_table(checks),
    }
