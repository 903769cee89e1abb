"""`irnet render` and `irnet show`."""

__lazy_modules__ = ["renders", "renders.contact_sheet", "renders.outputs"]

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

import renders
from irnet_jax.cli.common import Engine, Force, Size, check_figure
from irnet_jax.plugins import import_callable
from irnet_jax.runtime import enable_compilation_cache
from renders.contact_sheet import plot_contact_sheet
from renders.outputs import prepare_output

StoreAddress = Annotated[
    str, typer.Argument(help="A directory, or a URL such as gs://bucket/scenes.")
]


def render(
    store: StoreAddress,
    count: Annotated[int, typer.Option(help="The total number of scenes, split 100:5:5.")],
    size: Size = 256,
    engine: Engine = "jax",
    family: Annotated[
        str,
        typer.Option(
            "--scenes",
            metavar="FAMILY",
            help="The scene family, such as varied or furnished, or your own module:function.",
        ),
    ] = "paper",
    seed: Annotated[int, typer.Option(help="The seed from which scenes are sampled.")] = 0,
    part: Annotated[
        str, typer.Option(metavar="I/N", help="Render part I of N; count I from 0 or from 1.")
    ] = "1/1",
    samples: Annotated[
        int | None,
        typer.Option(help="Rays per pixel (default: 128, or 32 for jax above size 180)."),
    ] = None,
    denoise: Annotated[bool, typer.Option("--denoise", help="Use Blender's denoiser.")] = False,
) -> None:
    """Render scenes with true reflectance into a store. Run it again to resume or repair."""
    parsed_part = _parse_part(part)
    enable_compilation_cache()
    scene_store = renders.render_store(
        store,
        count,
        size=size,
        engine=engine,
        family=import_callable(family) if ":" in family else family,
        seed=seed,
        samples=samples,
        denoise=denoise,
        part=parsed_part,
        show_progress=True,
    )
    if num_missing := scene_store.count_missing_scenes():
        print(f"Part {part} of {store} is done; {num_missing} scenes await the other parts.")
    else:
        print(f"{store}: {scene_store.settings}")


def show(
    store: StoreAddress,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", callback=check_figure, help="The image file (default: STORE-sheet.png)."
        ),
    ] = None,
    split: Annotated[
        Literal["train", "validation", "test"], typer.Option(help="The split to show.")
    ] = "train",
    start: Annotated[int, typer.Option(min=0, help="The first scene's index.")] = 0,
    count: Annotated[int, typer.Option(min=1, max=32, help="The number of scenes.")] = 6,
    geometry: Annotated[
        bool, typer.Option("--geometry", help="Add rows of depth and normals.")
    ] = False,
    force: Force = False,
) -> None:
    """Draw a contact sheet of a store: luminance, reflectance and shading."""
    output_path = output_path or Path(f"{Path(store).resolve().name}-sheet.png")
    output = prepare_output(output_path, command="irnet show", force=force)
    scene_store = renders.open_store(store)
    num_scenes = scene_store.settings.counts[split]
    if start >= num_scenes:
        raise typer.BadParameter(
            f"the {split} split has scenes 0 to {num_scenes - 1} only", param_hint="--start"
        )
    indices = range(start, min(start + count, num_scenes))
    titles = [f"{split} {index}" for index in indices]
    enable_compilation_cache()
    shapes = scene_store.render_geometry(split, indices) if geometry else None
    images = scene_store.read(split, indices)
    output.write_figure(plot_contact_sheet(images, geometry=shapes, titles=titles))
    print(f"{store}: {scene_store.settings}\nContact sheet: {output_path}")


def _parse_part(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match:
        raise typer.BadParameter(f"expected I/N, such as 2/8, got {text!r}", param_hint="--part")
    return int(match[1]), int(match[2])
