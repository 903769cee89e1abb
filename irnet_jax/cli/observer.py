"""`irnet observe`."""

__lazy_modules__ = ["irnet_jax.evaluation.observer"]

from pathlib import Path
from typing import Annotated

import typer

from irnet_jax.cli.common import (
    AsJson,
    Engine,
    Force,
    ModelName,
    Network,
    Size,
    load_model,
    print_result,
)
from irnet_jax.evaluation.observer import simulate_study


def observe(
    model: ModelName,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for the trials and the stimuli.")
    ],
    noise: Annotated[
        float, typer.Option(help="The internal noise's SD, as a fraction of the response range.")
    ] = 0.2,
    repeats: Annotated[int, typer.Option(help="The number of trials per pair.")] = 40,
    engine: Engine = "jax",
    size: Size = 256,
    seed: Annotated[int, typer.Option(help="The seed of the noise and the bootstrap.")] = 0,
    network: Network = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Simulate a model's paired comparisons of patches, and scale them."""
    study = simulate_study(
        load_model(model, network),
        output_directory,
        noise=noise,
        repeats=repeats,
        engine=engine,
        size=size,
        seed=seed,
        force=force,
    )
    print_result(study, as_json)
