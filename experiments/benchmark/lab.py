"""The lightness lab's jobs in CPU-seconds, as commands and as calls, and at ten times the size.

    python -m experiments.benchmark.lab [JOB...]

All inputs are simulated.
"""

import itertools
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

import irnet_jax
import renders
from experiments.benchmark.timing import Row, format_duration, measure_process
from experiments.scaling.tables import format_markdown_table
from irnet_jax.images import resize_image
from renders.color import encode_srgb, normalize_exposure

GROWTH = 10
PHOTOGRAPH_ASPECT_RATIOS = (4 / 3, 3 / 4, 3 / 2, 2 / 3, 16 / 9, 1)
PHOTOGRAPH_PIXELS = (200_000, 300_000, 400_000)


class Job(NamedTuple):
    """One job at one size. `arguments` are those of `irnet`, or empty if it has no command."""

    title: str
    arguments: Sequence[object]
    call: Callable[[], object]


def sample_scene(rng: np.random.Generator) -> renders.Scene:
    """Stands for a user's scene function."""
    return renders.build_probe("checker-shadow", rng=rng)


def _save_photograph(path: Path, num_pixels: float, aspect_ratio: float, index: int = 0) -> None:
    """Saves an enlarged render with a tint and noise, which compresses as a photograph does."""
    height = round((num_pixels / aspect_ratio) ** 0.5)
    shape = (height, round(height * aspect_ratio))
    luminance = renders.render(renders.draw("paper", "test", 0, index)).luminance
    grey = resize_image(normalize_exposure(luminance[None])[0], shape)[..., None]
    tint = np.random.default_rng(index).normal([1, 0.9, 0.7], 0.02, (*shape, 3))
    Image.fromarray(encode_srgb(grey * tint)).save(path, quality=92)


def _prepare_predict(directory: Path, scale: int) -> Job:
    sizes = itertools.cycle(itertools.product(PHOTOGRAPH_PIXELS, PHOTOGRAPH_ASPECT_RATIOS))
    for index, (num_pixels, aspect_ratio) in enumerate(itertools.islice(sizes, 20)):
        _save_photograph(directory / f"{index}.jpg", scale * num_pixels, aspect_ratio, index)
    return Job(
        "`predict`, 20 photographs in 18 sizes of about 0.3 megapixels (pixels)",
        ["predict", directory, "--out", directory / "out"],
        lambda: irnet_jax.predict_files("irnet", [directory], directory / "out"),
    )


def _prepare_thouless(_: Path, scale: int) -> Job:
    size = round(256 * scale**0.5)
    return Job(
        "`thouless irnet` (pixels)",
        ["thouless", "irnet", "--size", size],
        lambda: irnet_jax.thouless("irnet", size=size),
    )


def _prepare_random(_: Path, scale: int) -> Job:
    return Job(
        "`thouless irnet --random 2` (scenes)",
        ["thouless", "irnet", "--random", 2 * scale],
        lambda: irnet_jax.sample_constancy("irnet", 2 * scale),
    )


def _prepare_explain(directory: Path, scale: int) -> Job:
    path = directory / "image.png"
    _save_photograph(path, scale * 256**2, 1)
    box = (120, 120, 16, 16)
    return Job(
        "`explain irnet`, 256 × 256 (pixels)",
        ["explain", "irnet", path, "--box", *box, "--figure", directory / "figure.png"],
        lambda: irnet_jax.explain("irnet", path, box=box),
    )


def _prepare_compare(directory: Path, scale: int) -> Job:
    rng = np.random.default_rng(0)
    for index in range(20):
        np.save(directory / f"s{index}.npy", rng.uniform(size=(256, 256)))
        np.save(directory / f"s{index}_mask.npy", np.eye(256, dtype=bool))
    pairs = itertools.product(range(20 * scale), itertools.combinations(range(20), 2))
    rows = [
        (observer, f"s{i}", f"s{j}", "first" if (i - j) / 10 > rng.normal() else "second")
        for observer, (i, j) in pairs
    ]
    path = directory / "choices.csv"
    pd.DataFrame(rows, columns=["observer", "first", "second", "choice"]).to_csv(path, index=False)
    return Job(
        "`compare highpass`, 20 stimuli and 3,800 choices by 20 observers (observers)",
        ["compare", "highpass", "--data", path, "--stimuli", directory],
        lambda: irnet_jax.compare("highpass", data=path, stimuli=directory),
    )


def _prepare_train(directory: Path, scale: int) -> Job:
    """The command's second run finds the first one finished, so it times start-up and reading."""
    pairs = directory / "pairs"
    pairs.mkdir()
    _save_photograph(directory / "pair.png", 300_000, 4 / 3)
    for index, suffix in itertools.product(range(50 * scale), ("", "_reflectance")):
        (pairs / f"{index}{suffix}.png").hardlink_to(directory / "pair.png")
    config = irnet_jax.configure(data=pairs, size=64, steps=1)
    return Job(
        "`train --data`, reading 50 pairs of 0.3 megapixels and one step (pairs)",
        ["train", directory / "run", "--data", pairs, "--size", 64, "--steps", 1],
        lambda: irnet_jax.train(tempfile.mkdtemp(dir=directory), config),
    )


def _prepare_render(directory: Path, scale: int) -> Job:
    """The command's second run only verifies the store."""
    return Job(
        "`render --scenes module:function`, 11 scenes (scenes)",
        [
            "render",
            directory / "store",
            "--count",
            11 * scale,
            "--scenes",
            f"{__spec__.name}:sample_scene",
        ],
        lambda: renders.render_store(
            tempfile.mkdtemp(dir=directory), 11 * scale, family=sample_scene
        ),
    )


def _prepare_write(directory: Path, scale: int) -> Job:
    images = np.random.default_rng(0).random((55 * scale, 256, 256), np.float32)
    return Job(
        "`write_store`, 55 images of 256 × 256 (images)",
        [],
        lambda: renders.write_store(tempfile.mkdtemp(dir=directory), images, images),
    )


def _prepare_geometry(directory: Path, scale: int) -> Job:
    store = renders.render_store(directory / "store", 3, size=round(256 * scale**0.5), samples=1)
    return Job(
        "`show --geometry` and `render_geometry`, one scene of 256 × 256 (pixels)",
        ["show", store.address, "--geometry", "--out", directory / "sheet.png"],
        lambda: store.render_geometry("train"),
    )


JOBS: dict[str, Callable[[Path, int], Job]] = {
    "predict": _prepare_predict,
    "thouless": _prepare_thouless,
    "random": _prepare_random,
    "explain": _prepare_explain,
    "compare": _prepare_compare,
    "train": _prepare_train,
    "render": _prepare_render,
    "write": _prepare_write,
    "geometry": _prepare_geometry,
}


def _time_command(job: Job, cache_directory: Path) -> str:
    if not job.arguments:
        return ""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "irnet_jax", *job.arguments]
    measure_process(command, cache_directory=cache_directory)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return format_duration(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def _time_call(job: Job) -> str:
    start_time = time.process_time()
    job.call()
    return format_duration(time.process_time() - start_time)


def measure_rows(directory: Path, names: Sequence[str] = ()) -> Iterator[Row]:
    """Yields a row per job. The larger job reuses what the smaller one has compiled."""
    irnet_jax.keep_freed_memory()
    for name in names or JOBS:
        cache_directory = directory / name / "cache"
        jobs = []
        for scale in (1, GROWTH):
            (directory / name / str(scale)).mkdir(parents=True)
            jobs.append(JOBS[name](directory / name / str(scale), scale))
        small, large = jobs
        small.call()
        yield {
            "Job (what grows)": small.title,
            "Command, first use": _time_command(small, cache_directory),
            "Command, again": _time_command(small, cache_directory),
            "Call, compiled": _time_call(small),
            "Command at 10×": _time_command(large, cache_directory),
            "Call at 10×": _time_call(large),
        }


def main() -> None:
    """Logs each row when it is measured, and prints the table."""
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for row in measure_rows(Path(directory), sys.argv[1:]):
            print(*row.values(), sep=" | ", file=sys.stderr, flush=True)
            rows.append(row)
    print(format_markdown_table(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
