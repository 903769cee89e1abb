"""`irnet predict`."""

__lazy_modules__ = ["irnet_jax.evaluation.prediction"]

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from irnet_jax.cli.common import MODEL_HELP, AsJson, Encoding, Force, Network, load_model
from irnet_jax.cli.reporting import INPUT_ERROR_STATUS
from irnet_jax.evaluation.prediction import generate_predictions


def predict(
    images: Annotated[
        list[Path], typer.Argument(help="PNG, JPEG, TIFF, EXR or npy files, or directories.")
    ],
    output_directory: Annotated[Path, typer.Option("--out", help="The output directory.")],
    model: Annotated[str, typer.Option(help=MODEL_HELP)] = "irnet",
    image_format: Annotated[
        Literal["png", "exr", "none"] | None,
        typer.Option("--format", help="The files of colour albedo and shading (default: png)."),
    ] = None,
    mask: Annotated[
        Path | None,
        typer.Option(
            help="An image that is white where to predict, or a directory of NAME_mask.png."
        ),
    ] = None,
    encoding: Encoding = "auto",
    exact_shapes: Annotated[
        bool,
        typer.Option("--exact-shapes", help="Keep each aspect ratio, and compile for each size."),
    ] = False,
    network: Network = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Estimate the reflectance, colour albedo and shading of your own images."""
    loaded_model = load_model(model, network)
    if not as_json:
        print(f"Model: {loaded_model.name}", flush=True)
    predictions = []
    for prediction in generate_predictions(
        loaded_model,
        images,
        output_directory,
        image_format=image_format,
        mask=mask,
        encoding=encoding,
        exact_shapes=exact_shapes,
        force=force,
        show_progress=not as_json,
    ):
        predictions.append(prediction)
        if prediction.error:
            print(prediction, file=sys.stderr)
        elif not as_json:
            print(prediction, flush=True)
    if as_json:
        files = [prediction.to_dict() for prediction in predictions]
        print(json.dumps({"model": loaded_model.name, "files": files}, indent=2))
    if any(prediction.error for prediction in predictions):
        raise typer.Exit(INPUT_ERROR_STATUS)
