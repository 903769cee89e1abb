"""The calibration's studies as the Markdown tables of docs/scaling-calibration.md."""

import numpy as np
import pandas as pd
from scipy import stats

from experiments.scaling.ranks import NUM_RANKS

TARGET_COVERAGE = 0.92
SPARSE_TARGET_COVERAGE = 0.90
TARGET_RELATIVE_NDL = (0.8, 1.2)
ACCURACY_SUBSETS = {
    "all": "ndl > 0",
    "two clusters": "shape == 'clusters'",
    "other shapes, random or `next_pairs`": (
        "shape != 'clusters' and pairing in ['random', 'next_pairs']"
    ),
    "other shapes, `swiss` or `nearest`": "shape != 'clusters' and pairing in ['swiss', 'nearest']",
}
_NUM_RANK_BINS = 10
SPARSE_COLUMNS = ["num_stimuli", "num_comparisons", "pairing", "shape", "ndl", "observers"]
CELL_COLUMNS = ["ndl", "spacing", "num_observers", "observers", "design"]


def format_markdown_table(table: pd.DataFrame) -> str:
    """Formats `table` without its index."""
    rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def get_max_width_ratio(ndl: float, num_observers: int) -> float:
    """Returns the largest allowed mean width, relative to ±1.96 standard deviations."""
    if num_observers >= 12 and 1.6 <= ndl <= 3.9:
        return 1.4
    return 2.2 if num_observers >= 4 and 0.5 <= ndl <= 3.9 else np.inf


def summarize_cells(
    studies: pd.DataFrame, columns: list[str] = CELL_COLUMNS, target: float = TARGET_COVERAGE
) -> pd.DataFrame:
    """Builds a row per cell, which `fails` if its coverage's 99% interval lies below the target."""
    if "truth" in studies:
        studies = studies.assign(
            covered=(studies.low <= studies.truth + 1e-12) & (studies.truth <= studies.high),
            width=(studies.high - studies.low).replace(np.inf, np.nan),
            unbounded=np.isinf(studies.high),
            error=studies.estimate - studies.truth,
        )
    rejections = {
        name.replace("p_", "rejects_", 1): (p_values < 0.05).astype(float).mask(p_values.isna())
        for name, p_values in studies.filter(regex="^p_").items()
    }
    groups = studies.assign(**rejections).groupby(columns)
    cells = groups.mean(numeric_only=True).assign(studies=groups.size())
    if "truth" in studies:
        cells["ratio"] = cells.width / (2 * 1.96 * groups.error.std())
        num_covered = groups.covered.sum()
        cells["fails"] = stats.binom.cdf(num_covered, cells.studies, target) < 0.005
    return cells.reset_index()


def _format_grid(cells: pd.DataFrame) -> str:
    is_too_wide = cells.ratio > [
        get_max_width_ratio(*pair) for pair in zip(cells.ndl, cells.num_observers, strict=True)
    ]
    text = [
        f"{100 * cell.covered:.0f}{'†' * cell.fails} ({cell.ratio:.2f}{'‡' * too_wide})"
        for cell, too_wide in zip(cells.itertuples(), is_too_wide, strict=True)
    ]
    table = cells.assign(text=text).pivot(
        index=CELL_COLUMNS[:3], columns=CELL_COLUMNS[3:], values="text"
    )
    table = table.rename(index="{:g}".format, level="ndl")
    table.columns = [", ".join(levels) for levels in table.columns]
    num_ndl_under = (cells.covered < TARGET_COVERAGE).sum()
    num_scale_under = (cells.scale_covered < TARGET_COVERAGE).sum()
    summary = (
        f"Coverage: mean {cells.covered.mean():.1%}, lowest {cells.covered.min():.1%}, "
        f"{num_ndl_under} of {len(cells)} cells under {TARGET_COVERAGE:.0%}, "
        f"{cells.fails.sum()} fail (†). {is_too_wide.sum()} too wide (‡). "
        f"No upper limit: {cells.unbounded.mean():.1%} of studies. "
        f"Scale values: mean {cells.scale_covered.mean():.1%}, lowest "
        f"{cells.scale_covered.min():.1%}, {num_scale_under} cells under."
    )
    return f"{summary}\n\n{format_markdown_table(table.reset_index())}"


def _format_cell_list(cells: pd.DataFrame, columns: list[str] = CELL_COLUMNS) -> str:
    formats = {
        "covered": ".1%",
        "unbounded": ".0%",
        "width": ".2f",
        "ratio": ".2f",
        "error": "+.2f",
        "scale_covered": ".1%",
        "scale_unbounded": ".0%",
        "position_effect": ".2f",
        "position_effect_covered": ".0%",
        "tie_threshold": ".2f",
        "tie_threshold_covered": ".0%",
        "sigma_covered": ".1%",
        "sigma_width": ".2f",
        "sigma_slope": ".2f",
        "rejects_case5": ".0%",
        "rejects_equal": ".0%",
        "rejects_equal_pooled": ".0%",
        "rejects_unequal": ".0%",
        "rejects_unequal_pooled": ".0%",
        "omega": ".2f",
        "rejects_observers_alike": ".0%",
        "correlation": ".2f",
    }
    levels = cells[columns].assign(ndl=cells.ndl.map("{:g}".format)).astype(str)
    table = pd.DataFrame({"cell": levels.agg(", ".join, axis=1)})
    table["studies"] = cells.studies
    for name, spec in formats.items():
        if name in cells:
            table[name.replace("_", " ")] = [
                "" if np.isnan(value) else format(value, spec) for value in cells[name]
            ]
    if "fails" in cells:
        table["covered"] += np.where(cells.fails, "†", "")
    return format_markdown_table(table)


def _format_sparse_tables(studies: pd.DataFrame) -> str:
    cells = summarize_cells(studies, SPARSE_COLUMNS, SPARSE_TARGET_COVERAGE)
    cells["relative_ndl"] = studies.groupby(SPARSE_COLUMNS).estimate.median().to_numpy() / cells.ndl
    is_under_target = cells.covered < SPARSE_TARGET_COVERAGE
    is_smooth_and_long = (cells.ndl == cells.ndl.max()) & (cells["shape"] != "clusters")
    relative_ndls = cells.relative_ndl[is_smooth_and_long]
    is_biased = is_smooth_and_long & ~cells.relative_ndl.between(*TARGET_RELATIVE_NDL)
    summary = (
        f"Coverage: mean {cells.covered.mean():.1%}, lowest {cells.covered.min():.1%}, "
        f"{is_under_target.sum()} of {len(cells)} cells under {SPARSE_TARGET_COVERAGE:.0%}, "
        f"{cells.fails.sum()} fail (†). {cells.studies.min()} to {cells.studies.max()} studies "
        f"per cell. Median NDL over the truth at {cells.ndl.max():g}, without clusters: "
        f"{relative_ndls.min():.2f} to {relative_ndls.max():.2f}, {is_biased.sum()} of "
        f"{len(relative_ndls)} cells outside {TARGET_RELATIVE_NDL}."
    )
    is_null = studies.ndl == 0
    is_long = studies.ndl == studies.ndl.max()
    sections = [
        _format_sparse_rows(studies[is_null], ["pairing", "num_comparisons"]),
        _format_sparse_rows(studies[~is_null], ["ndl", "shape"]),
        _format_sparse_rows(studies[is_long], ["pairing", "num_comparisons"]),
    ]
    if len(missed := studies.merge(cells[is_under_target | is_biased][SPARSE_COLUMNS])):
        sections.append(_format_sparse_rows(missed, SPARSE_COLUMNS))
    return "\n\n".join([summary, *map(format_markdown_table, sections)])


def _format_sparse_rows(studies: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Builds a row for each combination of `columns`, with the other factors pooled."""
    rows = summarize_cells(studies, columns, SPARSE_TARGET_COVERAGE)
    formatted = {
        "level": rows[columns].astype(str).agg(", ".join, axis=1),
        "studies": rows.studies,
        "differ": rows.rejects_all_equal.map("{:.1%}".format),
        "NDL": [f"{value:.2f}" for value in studies.groupby(columns).estimate.median()],
        "covered": rows.covered.map("{:.1%}".format) + np.where(rows.fails, "†", ""),
        "unbounded": rows.unbounded.map("{:.0%}".format),
        "width": rows.width.map("{:.2f}".format),
        "scale covered": rows.scale_covered.map("{:.1%}".format),
    }
    return pd.DataFrame(formatted)


def _format_accuracy(studies: pd.DataFrame) -> str:
    """Formats RMS errors. choix gets the best `alpha` for each cell, which no user knows."""
    cells = studies.groupby(SPARSE_COLUMNS).mean(numeric_only=True)
    choix_errors = cells.filter(like="mse choix")
    cells["mse choix"] = choix_errors.min(axis=1)
    cells["mse choix_one_alpha"] = choix_errors[choix_errors.mean().idxmin()]
    has_limit = studies[np.isfinite(studies.width)]
    rows = []
    for name, query in ACCURACY_SUBSETS.items():
        errors = cells.query(query).filter(regex=r"^mse \w+$").mean() ** 0.5
        widths = has_limit.query(query)[["width", "oracle_width"]].mean()
        values = {**errors.rename(lambda column: column.removeprefix("mse ")), **widths}
        rows.append({"cells": name} | {key: f"{value:.3f}" for key, value in values.items()})
    return format_markdown_table(pd.DataFrame(rows))


def _format_rank_tests(studies: pd.DataFrame) -> str:
    rows = []
    for name, group in studies.groupby("name"):
        ranks = group.filter(like="rank_").dropna(axis=1).astype(int)
        entries = []
        for column, values in ranks.items():
            histogram, _ = np.histogram(values, _NUM_RANK_BINS, range=(0, NUM_RANKS))
            p_value = stats.chisquare(histogram).pvalue
            entries.append(f"{column.removeprefix('rank_')} {p_value:.2f}")
        text = ", ".join(entries)
        rows.append({"model": name, "studies": len(group), "p-value of uniform ranks": text})
    return format_markdown_table(pd.DataFrame(rows))


def format_part(part: str, studies: pd.DataFrame) -> str:
    """Formats the heading and the table of one part of the calibration."""
    title = f"## {part}: {len(studies):,} studies, {studies.cpu_s.sum() / 60:.1f} CPU-minutes"
    if part == "ranks":
        return f"{title}\n\n{_format_rank_tests(studies)}\n"
    if part == "sparse":
        return f"{title}\n\n{_format_sparse_tables(studies)}\n"
    if part == "accuracy":
        return f"{title}\n\n{_format_accuracy(studies)}\n"
    if part == "sparse-effects":
        return f"{title}\n\n{_format_cell_list(summarize_cells(studies, ['ndl']), ['ndl'])}\n"
    if part == "long-sparse":
        rows = _format_sparse_rows(studies, ["shape", "ndl", "pairing"])
        return f"{title}\n\n{format_markdown_table(rows)}\n"
    cells = summarize_cells(studies)
    return f"{title}\n\n{_format_grid(cells) if part == 'default' else _format_cell_list(cells)}\n"
