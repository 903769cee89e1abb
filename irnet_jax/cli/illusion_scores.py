"""`irnet illusions`."""

__lazy_modules__ = ["irnet_jax", "irnet_jax.evaluation"]

from pathlib import Path
from typing import Annotated, Literal

import typer

from irnet_jax import plots
from irnet_jax.cli.common import (
    AsJson,
    Encoding,
    FigurePath,
    Force,
    ModelNames,
    Network,
    list_stimulus_files,
    load_models,
    prepare_figure,
    print_result,
)
from irnet_jax.evaluation import illusion_scores


def illusions(
    models: ModelNames,
    sets: Annotated[
        list[Literal["murray2020", "RHS2007"]] | None,
        typer.Option(
            "--set", help="Use only this set of illusions (default: both, or none with --displays)."
        ),
    ] = None,
    displays: Annotated[
        Path | None,
        typer.Option(
            help="Your own NAME.png, NAME_mask_lighter.png and NAME_mask_darker.png files."
        ),
    ] = None,
    encoding: Encoding = "auto",
    figure: FigurePath = None,
    network: Network = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Score models on brightness illusions, against human data."""
    figure_output = prepare_figure(figure, "irnet illusions", force, list_stimulus_files(displays))
    results = illusion_scores.illusions(
        *load_models(models, network),
        sets=sets or None,
        displays=displays,
        encoding=encoding,
        show_progress=True,
    )
    print_result(results, as_json)
    if figure_output:
        figure_output.write_figure(plots.illusion_grid(results).figure)  # type: ignore[arg-type]
