"""A group's checks as sentences and tables of strings."""

import math

import pandas as pd

from thurstone.formatting.records import OUTLIER_THRESHOLD, ChecksSummary
from thurstone.formatting.values import format_number, format_p_value

_NUM_WORST_PAIRS = 10
_DECIMALS = {"trials": 0, "fastest_tenth_ms": 0, "p_side": 3, "circular_triads": 0, "triads": 0}


def format_check_findings(summary: ChecksSummary) -> list[str]:
    """Formats one line for each check that the data allows."""
    statistics = summary.statistics
    worst_pair = summary.pairs.loc[summary.pairs.residual.abs().idxmax()]
    fit_test = "" if statistics.p_fit is None else f" ({format_p_value(statistics.p_fit)})"
    lines = [
        f"Fit: deviance {statistics.deviance:.1f} on {statistics.df:,} degrees of freedom"
        f"{fit_test}; largest residual {worst_pair.residual:.1f}, "
        f"{worst_pair['first']} against {worst_pair['second']}"
    ]
    if statistics.p_side is not None:
        lines.append(
            f"Side: the first was chosen in {statistics.first_share:.0%} of decided trials "
            f"({format_p_value(statistics.p_side)} against what the scale predicts)"
        )
    if statistics.triads:
        lines.append(f"Circular triads: {statistics.circular_triads:,} of {statistics.triads:,}")
    if statistics.agreement is not None:
        lines.append(f"Agreement between observers (Kendall's u): {statistics.agreement:.2f}")
    if statistics.reliability is not None:
        lines.append(f"Split-half reliability: {statistics.reliability:.2f}")
    lines.append(f"Scale separation reliability: {statistics.separation_reliability:.2f}")
    scores = summary.observers.outlier_score
    if scores.notna().any():
        outliers = ", ".join(scores.index[scores > OUTLIER_THRESHOLD]) or "none"
        lines.append(f"Observers with an outlier score above {OUTLIER_THRESHOLD}: {outliers}")
    return lines


def build_observer_check_table(summary: ChecksSummary) -> pd.DataFrame:
    """Builds the table of observers, without the columns that the data cannot fill."""
    table = summary.observers.dropna(axis=1, how="all")
    columns = {"observer": list(table.index)}
    for name, values in table.items():
        decimals = _DECIMALS.get(name, 2)
        cells = ["" if math.isnan(value) else f"{value:.{decimals}f}" for value in values]
        columns[name.replace("_", " ")] = cells
    return pd.DataFrame(columns)


def build_worst_pair_table(summary: ChecksSummary) -> pd.DataFrame:
    """Builds the table of the pairs with the largest absolute residuals."""
    pairs = summary.pairs.sort_values("residual", key=abs, ascending=False).head(_NUM_WORST_PAIRS)
    numbers = {
        name: pairs[name].map(format_number) for name in ("observed", "predicted", "residual")
    }
    return pairs.assign(trials=pairs.trials.map("{:,.0f}".format), **numbers)
