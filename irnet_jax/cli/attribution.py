"""`irnet explain`."""

__lazy_modules__ = ["irnet_jax", "irnet_jax.evaluation", "renders.outputs"]

from pathlib import Path
from typing import Annotated, Literal

import typer

from irnet_jax import plots
from irnet_jax.cli.common import (
    AsJson,
    Encoding,
    Force,
    ModelName,
    Network,
    check_figure,
    load_model,
    print_result,
)
from irnet_jax.evaluation import attribution
from renders.outputs import prepare_output


def explain(
    model: ModelName,
    image: Annotated[Path, typer.Argument(help="A PNG, JPEG, TIFF, EXR or npy file.")],
    mask: Annotated[Path | None, typer.Option(help="An image that is white on the patch.")] = None,
    box: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(
            metavar="LEFT TOP WIDTH HEIGHT", help="In place of --mask: the patch's pixels."
        ),
    ] = None,
    figure: Annotated[
        Path | None,
        typer.Option(callback=check_figure, help="The figure (default: IMAGE-explained.png)."),
    ] = None,
    method: Annotated[
        Literal["auto", "gradient", "perturbation"],
        typer.Option(help="auto differentiates a JAX model, and perturbs the image for any other."),
    ] = "auto",
    encoding: Encoding = "auto",
    network: Network = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Show which parts of an image drive a patch's lightness."""
    figure = figure or Path(f"{image.stem}-explained.png")
    inputs = [image, mask] if mask else [image]
    output = prepare_output(figure, command="irnet explain", inputs=inputs, force=force)
    result = attribution.explain(
        load_model(model, network),
        image,
        mask=mask,
        box=box,
        method=method,
        encoding=encoding,
        show_progress=True,
    )
    output.write_figure(plots.sensitivity(result))
    print_result(result, as_json)
    if not as_json:
        print(f"\nFigure: {figure}")
