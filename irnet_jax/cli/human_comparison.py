"""`irnet compare`."""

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
from irnet_jax.evaluation import human_comparison

DATA_HELP = (
    "People's matches (the columns observer, stimulus and match) or paired choices (any file that "
    "`thurstone scale` reads). Repeat it for several files."
)
STIMULI_HELP = "A directory of NAME.png files, each with NAME_mask.png or NAME_mask_TARGET.png."


def compare(
    models: ModelNames,
    data: Annotated[list[Path], typer.Option(help=DATA_HELP)],
    stimuli: Annotated[Path, typer.Option(help=STIMULI_HELP)],
    darker: Annotated[
        bool, typer.Option("--darker", help="People chose the darker target, or rated darkness.")
    ] = False,
    observer: Annotated[str | None, typer.Option(help="The column of observers.")] = None,
    stimulus: Annotated[str | None, typer.Option(help="Matches: the column of stimuli.")] = None,
    match: Annotated[str | None, typer.Option(help="Matches: the column of numbers.")] = None,
    first: Annotated[str | None, typer.Option(help="Choices: the first stimulus's column.")] = None,
    second: Annotated[str | None, typer.Option(help="Choices: the second's column.")] = None,
    choice: Annotated[str | None, typer.Option(help="Choices: the column of responses.")] = None,
    winner: Annotated[
        Literal["first", "second", "rows", "columns"] | None,
        typer.Option(help="Choices: the side that the response 1 means, or a matrix's winners."),
    ] = None,
    keys: Annotated[
        tuple[str, str] | None, typer.Option(help="Choices: the keys of the first and the second.")
    ] = None,
    table_encoding: Annotated[
        str | None, typer.Option(help="The data's text encoding, such as cp1252 (default: UTF-8).")
    ] = None,
    encoding: Encoding = "auto",
    seed: Annotated[int, typer.Option(help="The seed of the scale's bootstrap.")] = 0,
    figure: FigurePath = None,
    network: Network = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Compare models with people's matches or choices, and people with each other."""
    inputs = [*data, *list_stimulus_files(stimuli)]
    figure_output = prepare_figure(figure, "irnet compare", force, inputs)
    result = human_comparison.compare(
        *load_models(models, network),
        data=data,
        stimuli=stimuli,
        darker=darker,
        encoding=encoding,
        table_encoding=table_encoding,
        seed=seed,
        show_progress=True,
        observer=observer,
        stimulus=stimulus,
        match=match,
        first=first,
        second=second,
        choice=choice,
        winner=winner,
        keys=keys,
    )
    print_result(result, as_json)
    if figure_output:
        figure_output.write_figure(plots.human_scale(result).figure)  # type: ignore[arg-type]
