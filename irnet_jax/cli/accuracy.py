"""`irnet evaluate`."""

__lazy_modules__ = ["irnet_jax.evaluation"]

from typing import Annotated, Literal

import typer

from irnet_jax.cli.common import AsJson, Encoding, ModelName, Network, load_model, print_result
from irnet_jax.evaluation import accuracy

DATA_HELP = (
    "A scene store, or a directory: of pairs such as a.png and a_reflectance.png, of MIT "
    "Intrinsic Images objects, or of Intrinsic Images in the Wild files."
)


def evaluate(
    model: ModelName,
    data: Annotated[str, typer.Option(help=DATA_HELP)],
    split: Annotated[
        Literal["test", "validation", "train", "all"] | None,
        typer.Option(help="The split of a store (default: test)."),
    ] = None,
    encoding: Encoding = "auto",
    shared_shapes: Annotated[
        bool,
        typer.Option("--shared-shapes", help="Resample as predict does, which compiles only once."),
    ] = False,
    network: Network = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's error against true reflectance or human judgements."""
    result = accuracy.evaluate(
        load_model(model, network),
        data,
        split=split,
        encoding=encoding,
        shared_shapes=shared_shapes,
        show_progress=True,
    )
    print_result(result, as_json)
