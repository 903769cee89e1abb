"""A group's summary as sentences and tables of strings, for text, notebooks and reports."""

import importlib.metadata
from collections.abc import Iterable

import pandas as pd

from thurstone.data.comparisons import Comparisons
from thurstone.formatting.model_description import build_coefficient_table, build_sensitivity_table
from thurstone.formatting.records import (
    GroupContrast,
    GroupSummary,
    Interval,
    McmcDiagnostics,
    Quantity,
    StimulusSummary,
    UncertaintySummary,
    get_estimate,
    get_noise_name,
)
from thurstone.formatting.values import (
    UNIT_LABELS,
    Block,
    Heading,
    build_interval_cells,
    format_count,
    format_interval,
    format_level,
    format_number,
    format_p_value,
    format_probability,
)
from thurstone.settings import Settings

_SIGNIFICANCE_LEVEL = 0.05
# The predictive p-value is a proportion of a few hundred simulations.
_PREDICTIVE_RESOLUTION = 0.01
_MODEL_LABELS = {
    "case5": "Thurstone Case V",
    "case3": "Thurstone Case III",
    "psychometric": "two-stage psychometric curves",
    "observers": "Thurstone Case V with a scale per observer",
}
_TASK_MODEL_LABELS = {
    "differences": "difference scaling (MLDS)",
    "rankings": "Plackett-Luce",
    "best-worst": "sequential best-worst choice",
}
_TRIAL_NOUNS = {
    "pairs": "paired comparisons",
    "differences": "comparisons of differences",
    "rankings": "rankings",
    "best-worst": "best-worst choices",
}
_MLDS_UNIT_NOTE = "One MLDS unit counts as √2 JND, which holds if all noise is sensory"
# Each test's conclusion if it is significant, and if it is not.
_EQUALITY_TEST = ("The stimuli differ", "The stimuli may all be equal")
_SIGMA_TEST = ("The data rejects Case V's equal σ", "The data does not reject Case V's equal σ")
_OBSERVER_TEST = ("The observers differ", "The observers may all be alike")
_PREDICTIVE_TEST = ("The model mispredicts some pairs", "The model predicts the pairs' counts")
_DIFFERENCES_PREDICTIVE_TEST = (
    "The model mispredicts some trials",
    "The model predicts the counts",
)


def describe_group(summary: GroupSummary) -> list[Block]:
    """Builds everything that printing a result shows."""
    lines = [Heading(format_heading(summary)), format_ndl(summary), *format_findings(summary)]
    lines += format_warnings(summary.warnings)
    tables = [
        build_coefficient_table,
        build_stimulus_table,
        build_observer_table,
        build_sensitivity_table,
    ]
    return [lines, *(build_fn(summary) for build_fn in tables)]


def describe_scale(summary: GroupSummary) -> list[Block]:
    """Builds the description of a further scale of a model that `describe_group` has described."""
    return [[Heading(format_heading(summary)), format_ndl(summary)], build_stimulus_table(summary)]


def format_heading(summary: GroupSummary) -> str:
    """Formats the group's name and size."""
    sizes = [f"{len(summary.stimuli):,} stimuli", format_count(summary.num_trials, "trial")]
    if summary.num_observers:
        sizes.append(format_count(summary.num_observers, "observer"))
    prefix = f"{summary.name}: " if summary.name else ""
    return prefix + ", ".join(sizes)


def format_ndl(summary: GroupSummary, prefix: str = "NDL") -> str:
    """Formats the NDL with its interval."""
    ndl = summary.ndl
    text = f"{prefix} {format_number(get_estimate(ndl))}"
    if isinstance(ndl, Interval):
        text += f", {format_level(summary.settings)} interval {format_interval(ndl.low, ndl.high)}"
    elif summary.is_unbounded:
        text += " (no upper limit)"
    return text


def format_findings(summary: GroupSummary) -> list[str]:
    """Formats the other parameters, the tests, the exclusions and the method."""
    lines = [_MLDS_UNIT_NOTE] if summary.task == "differences" else []
    if summary.ndl_by_ties:
        ndls = {
            ties: "inf" if ndl is None else format_number(ndl)
            for ties, ndl in summary.ndl_by_ties.items()
        }
        lines.append(
            f"{summary.tie_share:.0%} of answers are ties: NDL {ndls['half']} with them "
            f"as half wins, {ndls['threshold']} with a tie threshold"
        )
    lines += [
        f"{title} {_format_quantity(value, summary.settings)}"
        for _, title, value in summary.parameters
    ]
    lines += _format_test_results(summary)
    if summary.excluded:
        lines.append(f"Left out: {_format_exclusions(summary)}")
    return lines + format_method(summary)


def format_spread_test(summary: GroupSummary) -> list[str]:
    """Formats the test of equal σ or of equal observers, if the model has one."""
    if summary.p_no_spread is None:
        return []
    conclusions = _SIGMA_TEST if summary.settings.model == "case3" else _OBSERVER_TEST
    return [_format_test(conclusions, summary.p_no_spread)]


def format_method(summary: GroupSummary) -> list[str]:
    """Formats the model, its prior and the source of the intervals."""
    lines = [f"Model: {_format_model(summary)}"]
    if summary.uncertainty is not None:
        lines.append(f"Intervals: {_format_interval_method(summary.uncertainty)}")
    return lines


def format_warnings(warnings: Iterable[str]) -> list[str]:
    """Labels each warning."""
    return [f"Warning: {warning}" for warning in warnings]


def format_read_report(data: Comparisons) -> list[str]:
    """Formats how the data was read, and which observers were excluded."""
    lines = list(data.reading)
    for observer, group, reason in data.excluded:
        source = f" from {group}" if group else ""
        lines.append(f"Left out {observer}{source}: {reason}.")
    return lines


def format_methods_paragraph(summary: GroupSummary) -> str:
    """Formats a methods paragraph for a paper."""
    settings = summary.settings
    subject = (
        f"{summary.num_trials:,} {_TRIAL_NOUNS[summary.task]} of {len(summary.stimuli):,} stimuli"
    )
    if summary.num_observers:
        subject += f" by {format_count(summary.num_observers, 'observer')}"
    link = "logistic (Bradley-Terry)" if settings.link == "logit" else "probit"
    version = importlib.metadata.version("irnet-jax")
    sentences = [
        f"{subject} were scaled with {_name_model(summary)} and a {link} link "
        f"(irnet-jax {version})."
    ]
    if settings.model == "psychometric":
        sentences.append(f"Proportions were kept {settings.cap or '1/(2n)'} from 0 and 1.")
    if summary.excluded:
        sentences.append(f"These observers were left out: {_format_exclusions(summary)}.")
    if summary.tie_share:
        has_threshold = settings.ties == "threshold"
        treatment = "with a threshold" if has_threshold else "as half a win for each side"
        sentences.append(f"Ties ({summary.tie_share:.1%} of answers) were modelled {treatment}.")
    for name, _, value in summary.parameters:
        if name != "tie_threshold" and not name.endswith("_spread"):
            sentences.append(f"A {name.replace('_', ' ')} was fitted ({get_estimate(value):.3f}).")
    if summary.model is not None:
        sentences += [f"The model had {clause}." for clause in _list_model_terms(summary)]
    if summary.task == "differences":
        sentences.append(f"{_MLDS_UNIT_NOTE}.")
    if settings.has_flat_prior:
        sentences.append("Scale values had no prior.")
    elif summary.model is not None and summary.model.formula is not None:
        scales = ", ".join(f"{key} {value:.3g}" for key, value in summary.prior.scales.items())
        sentences.append(f"The coefficients had Gaussian priors ({scales}).")
    elif summary.prior.name == "hierarchical":
        sentences.append(
            "Scale values had a hierarchical prior, whose width and shape were estimated "
            f"(SD {summary.prior.scales['scale_sd']:.2f} JND)."
        )
    else:
        scale_sd = summary.prior.scales["scale_sd"]
        sentences.append(f"Scale values had a Gaussian prior (SD {scale_sd:g} JND).")
    sentences.append(
        "The Number of Distinguishable Levels (NDL) is the range of the scale in just noticeable "
        "differences (JNDs), one JND being chosen in 84% of trials."
    )
    if summary.uncertainty is not None:
        article = "the " if summary.method == "bootstrap" else ""
        source = _format_interval_method(summary.uncertainty)
        sentences.append(f"The {format_level(settings)} intervals came from {article}{source}.")
    if summary.method == "mcmc":
        sentences.append("The NDL's lower limit was corrected for the selection of the extremes.")
    sentences.append(f"{format_ndl(summary, prefix='The NDL was')}.")
    return " ".join(sentences)


def build_stimulus_table(summary: GroupSummary) -> pd.DataFrame:
    """Builds a table of the stimuli in descending order of value, or by level for differences."""
    stimuli = summary.stimuli
    if summary.task != "differences":
        stimuli = tuple(sorted(stimuli, key=lambda stimulus: -get_estimate(stimulus.scale)))
    return pd.DataFrame(_build_stimulus_row(each, summary.settings) for each in stimuli)


def build_observer_table(summary: GroupSummary) -> pd.DataFrame:
    """Builds a table of the observers' NDLs, which is empty unless the model has them."""
    return pd.DataFrame(
        {"observer": observer.name} | build_interval_cells("NDL", observer.ndl, summary.settings)
        for observer in summary.observers or ()
    )


def build_contrast_table(contrasts: Iterable[GroupContrast], settings: Settings) -> pd.DataFrame:
    """Builds a table of the differences between groups' NDLs."""
    rows = []
    for group, minus, contrast in contrasts:
        row = {"difference of NDLs": f"{group} - {minus}"}
        row |= build_interval_cells("JND", Interval(*contrast[:3]), settings)
        row["shared observers"] = str(contrast.num_shared)
        if contrast.probability is not None:
            row["P(> 0)"] = format_probability(contrast.probability)
        rows.append(row)
    return pd.DataFrame(rows)


def _build_stimulus_row(stimulus: StimulusSummary, settings: Settings) -> dict[str, str]:
    row = {"stimulus": stimulus.label}
    row |= build_interval_cells(UNIT_LABELS[settings.unit], stimulus.scale, settings)
    if stimulus.rank is not None:
        _, low, high = stimulus.rank
        row["rank"] = str(low) if low == high else f"{low}-{high}"
    if stimulus.noise is not None:
        row[get_noise_name(settings)] = _format_quantity(stimulus.noise, settings)
    if stimulus.classical is not None:
        row["classical"] = format_number(stimulus.classical)
    return row


def _format_quantity(quantity: Quantity, settings: Settings) -> str:
    return " ".join(build_interval_cells("estimate", quantity, settings).values())


def _format_test(
    conclusions: tuple[str, str],
    p_value: float,
    resolution: float = 0.001,
    alpha: float = _SIGNIFICANCE_LEVEL,
) -> str:
    if_significant, otherwise = conclusions
    conclusion = if_significant if p_value < alpha else otherwise
    return f"{conclusion} ({format_p_value(p_value, resolution)})"


def _format_test_results(summary: GroupSummary) -> list[str]:
    uncertainty = summary.uncertainty
    if uncertainty is None:
        return format_spread_test(summary)
    lines = format_spread_test(summary)
    if uncertainty.p_all_equal is not None:
        alpha = summary.settings.alpha
        lines.insert(0, _format_test(_EQUALITY_TEST, uncertainty.p_all_equal, alpha=alpha))
    diagnostics = uncertainty.diagnostics
    if isinstance(diagnostics, McmcDiagnostics) and diagnostics.p_predictive is not None:
        conclusions = _PREDICTIVE_TEST if summary.task == "pairs" else _DIFFERENCES_PREDICTIVE_TEST
        lines.append(_format_test(conclusions, diagnostics.p_predictive, _PREDICTIVE_RESOLUTION))
    return lines


def _format_exclusions(summary: GroupSummary) -> str:
    entries = (f"{exclusion.observer} ({exclusion.reason})" for exclusion in summary.excluded)
    return "; ".join(dict.fromkeys(entries))


def _name_model(summary: GroupSummary) -> str:
    return _TASK_MODEL_LABELS.get(summary.task) or _MODEL_LABELS[summary.settings.model]


def _list_model_terms(summary: GroupSummary) -> list[str]:
    model = summary.model
    if model is None:
        return []
    is_used = {
        f"the formula {model.formula!r}": model.formula is not None,
        "all groups in one fit": model.is_joint,
        "a sensitivity per observer": bool(model.sensitivities),
    }
    return list(filter(is_used.get, is_used))


def _format_model(summary: GroupSummary) -> str:
    settings = summary.settings
    clauses = [_name_model(summary), *_list_model_terms(summary)]
    if settings.link == "logit":
        clauses.append("logit link")
    if settings.model == "psychometric":
        clauses.append(f"proportions capped at {settings.cap or '1/(2n)'}")
    name, scales = summary.prior
    prior = "no prior on the scale" if name == "none" else f"{name} prior"
    if scales:
        prior += f" ({', '.join(f'{key} {value:.3g}' for key, value in scales.items())})"
    return ", ".join([*clauses, prior])


def _format_interval_method(uncertainty: UncertaintySummary) -> str:
    diagnostics = uncertainty.diagnostics
    units = "observers as a sample" if uncertainty.by_observer else "independent trials"
    if isinstance(diagnostics, McmcDiagnostics):
        return (
            f"{diagnostics.sampler}, {diagnostics.num_chains} × {diagnostics.num_draws:,} draws, "
            f"{units} (R-hat {diagnostics.r_hat:.3f}, effective draws {diagnostics.ess:,.0f}, "
            f"divergences {diagnostics.num_divergences})"
        )
    if diagnostics.interval == "posterior":
        return f"posterior by expectation propagation, {diagnostics.num_resamples:,} draws, {units}"
    kind = "bias-corrected" if diagnostics.interval == "corrected" else "percentile"
    source = "resamples of observers" if uncertainty.by_observer else "simulations of the trials"
    return f"{kind} bootstrap, {diagnostics.num_resamples:,} {source}"
