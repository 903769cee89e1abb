"""The Blender renders on which the shipped network is scored, cached as one file per scene.

    python -m experiments.lightness.held_out results/held_out

About 50 CPU-minutes. Running it again resumes.
"""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import typer

import renders
from experiments.lightness.unfamiliar import render_unfamiliar
from renders.outputs import write_atomically


def _render_paper_scene(index: int, *, samples: int, denoise: bool = False) -> renders.Render:
    scene = renders.draw("paper", "test", 0, index)
    return renders.render(scene, engine="blender", samples=samples, denoise=denoise)


SETS: dict[str, tuple[int, Callable[[int], renders.Render]]] = {
    "unfamiliar": (60, render_unfamiliar),
    "noisy": (64, functools.partial(_render_paper_scene, samples=32)),
    "denoised": (64, functools.partial(_render_paper_scene, samples=32, denoise=True)),
    "converged": (64, functools.partial(_render_paper_scene, samples=256)),
    "paper": (200, functools.partial(_render_paper_scene, samples=64)),
}
"""Each set's number of scenes, and the function that renders a scene from its index."""


def load_held_out_set(directory: Path, name: str) -> renders.Render:
    """Returns one of `SETS`, first rendering the scenes that `directory` lacks."""
    num_scenes, render_scene = SETS[name]
    scenes = []
    for index in range(num_scenes):
        path = directory / f"{name}-{index:03}.npz"
        if not path.exists():
            images = render_scene(index)
            with write_atomically(path) as temporary_path:
                np.savez_compressed(temporary_path, *images)
        with np.load(path) as archive:
            scenes.append(list(archive.values()))
    return renders.Render(*map(np.stack, zip(*scenes, strict=True)))


def main(directory: Path) -> None:
    """Renders every set into `directory`."""
    for name in SETS:
        print(name, load_held_out_set(directory, name).luminance.shape, flush=True)


if __name__ == "__main__":
    typer.run(main)
