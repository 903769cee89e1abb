"""`irnet thouless`."""

__lazy_modules__ = ["irnet_jax", "irnet_jax.evaluation"]

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from irnet_jax import plots
from irnet_jax.cli.common import (
    AsJson,
    Encoding,
    Engine,
    FigurePath,
    Force,
    ModelName,
    Network,
    Size,
    check_unused_flags,
    load_model,
    parse_numbers,
    prepare_figure,
    print_result,
)
from irnet_jax.evaluation import constancy, constancy_sample
from irnet_jax.plugins import import_callable

PROBE_HELP = (
    "cubes (the default), wall-shadow, checker-shadow, two-rooms, or your own module:function of "
    "(reference, test, illuminance). With --random, the default is all four."
)


def _create_list_option(metavar: str, description: str) -> Any:
    return typer.Option(parser=parse_numbers, metavar=metavar, help=description)


def thouless(
    context: typer.Context,
    model: ModelName,
    probe: Annotated[str | None, typer.Option(help=PROBE_HELP)] = None,
    images: Annotated[
        list[Path] | None,
        typer.Option(
            "--image", help="In place of --probe: your image of one illuminance. Give 3 or more."
        ),
    ] = None,
    masks: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="REFERENCE TEST", help="Images that are white on the two patches."),
    ] = None,
    references: Annotated[
        Any, _create_list_option("R,R,...", "The reference reflectances (default: 0.1,0.2,0.4).")
    ] = None,
    illuminances: Annotated[
        Any, _create_list_option("E,E,...", "The scene's light levels, or the images' test lux.")
    ] = None,
    reflectances: Annotated[
        Any, _create_list_option("R,R", "With --image: those of the reference and the test patch.")
    ] = None,
    num_scenes: Annotated[
        int | None, typer.Option("--random", help="Average over this many randomised scenes.")
    ] = None,
    seed: Annotated[int, typer.Option(help="With --random: the seed of the scenes.")] = 0,
    encoding: Encoding = "auto",
    engine: Engine = "jax",
    size: Size = 256,
    method: Annotated[
        Literal["root", "interpolate"],
        typer.Option(help="Solve for each match, or interpolate linearly as Murray et al. did."),
    ] = "root",
    condition: Annotated[
        Literal["normal", "no-shadow", "wrong-shadow", "fixed-background"],
        typer.Option(help="The illumination cue to remove from the cubes scene."),
    ] = "normal",
    figure: FigurePath = None,
    network: Network = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Measure lightness constancy: 1 is perfect, and 0 is luminance matching."""
    if images:
        check_unused_flags(context, "with --image", "probe", "num_scenes", "engine", "size")
    if num_scenes is None:
        check_unused_flags(context, "without --random", "seed")
    else:
        check_unused_flags(
            context, "with --random", "method", "condition", "reflectances", "encoding"
        )
    inputs = [*(images or ()), *(masks or ())]
    figure_output = prepare_figure(figure, "irnet thouless", force, inputs)
    options: dict[str, Any] = {
        "probe": import_callable(probe) if probe and ":" in probe else images or probe,
        "masks": masks,
        "references": references,
        "illuminances": illuminances,
        "engine": engine,
        "size": size,
        "show_progress": True,
    }
    options = {name: value for name, value in options.items() if value is not None}
    loaded_model = load_model(model, network)
    result: Any
    if num_scenes is None:
        options |= {"reflectances": reflectances, "encoding": encoding}
        result = constancy.thouless(loaded_model, method=method, condition=condition, **options)
    else:
        result = constancy_sample.sample_constancy(loaded_model, num_scenes, seed=seed, **options)
    print_result(result, as_json)
    if figure_output:
        plot = plots.matches if num_scenes is None else plots.scene_ratios
        figure_output.write_figure(plot(result).figure)  # type: ignore[arg-type]
