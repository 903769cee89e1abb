"""The tables that only a linear model has, as strings."""

from collections.abc import Iterable

import pandas as pd

from thurstone.formatting.records import GroupSummary, StimulusContrast
from thurstone.formatting.values import UNIT_LABELS, build_interval_cells, format_probability
from thurstone.settings import Settings


def build_coefficient_table(summary: GroupSummary) -> pd.DataFrame:
    """Builds a table of the formula's coefficients, which is empty without a formula."""
    rows = []
    for name, value, standard_error, probability in (
        summary.model.coefficients if summary.model else ()
    ):
        # A coefficient's size depends on its covariate's unit, so it gets significant digits.
        row = {"coefficient": name}
        row |= build_interval_cells(
            UNIT_LABELS[summary.settings.unit], value, summary.settings, "z.3g"
        )
        if probability is None:
            row["standard error"] = f"{standard_error:.2g}"
        else:
            row["P(> 0)"] = format_probability(probability)
        rows.append(row)
    return pd.DataFrame(rows)


def build_sensitivity_table(summary: GroupSummary) -> pd.DataFrame:
    """Builds a table of the observers' sensitivities, which is empty unless the model has them."""
    return pd.DataFrame(
        {"observer": name} | build_interval_cells("sensitivity", value, summary.settings)
        for name, value in (summary.model.sensitivities.items() if summary.model else ())
    )


def build_stimulus_contrast_table(
    contrasts: Iterable[StimulusContrast], settings: Settings
) -> pd.DataFrame:
    """Builds a table of each stimulus's differences between groups."""
    rows = []
    for group, minus, label, difference, probability in contrasts:
        row = {"difference of values": f"{group} - {minus}", "stimulus": label}
        row |= build_interval_cells(UNIT_LABELS[settings.unit], difference, settings)
        if probability is not None:
            row["P(> 0)"] = format_probability(probability)
        rows.append(row)
    return pd.DataFrame(rows)
