"""Scalability: each command's wall time and peak memory at a typical size and at ten times it."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from experiments.benchmark.inputs import simulate_trials
from experiments.benchmark.timing import ProcessResult, Row, get_script_path, measure_process

TRIALS_PER_STIMULUS_AND_OBSERVER = 18
# Each command runs once per entry, in a directory of that name. "warmup" fills the cache.
SIZE_FACTORS = {"warmup": 1, "typical": 1, "large": 10}


def _list_commands(size_factor: int) -> dict[str, str]:
    """Returns the command lines by row title. `evaluate` reads the store that `render` writes."""
    image_size = round(256 * math.sqrt(size_factor))
    scale = "thurstone scale stimuli.csv"
    commands = {
        "`scale`, 10 stimuli": scale,
        "`scale --model case3`, 10 stimuli": f"{scale} --model case3",
        "`scale --model psychometric`, 10 stimuli": f"{scale} --model psychometric",
        "`scale --report`, 10 stimuli": f"{scale} --report report.html",
        "`scale --model observers` by NUTS, 12 observers": (
            "thurstone scale observers.csv --model observers"
        ),
        "`scale --uncertainty none`, 100,000 trials": (
            "thurstone scale trials.csv --uncertainty none"
        ),
        "`cues`, 5 cues of 10 stimuli": "thurstone cues cues.csv --target g0",
        "`plan`, a design of 12 observers": (
            f"thurstone plan --stimuli 10 --ndl 2 --repeats 2 --observers {12 * size_factor}"
        ),
        "`render`, 33 scenes": f"irnet render store --count {33 * size_factor}",
        "`evaluate luminance`, which only reads those": (
            "irnet evaluate luminance --data store --split all"
        ),
        "`evaluate irnet` on those": "irnet evaluate irnet --data store --split all",
        "`thouless irnet`, 256×256 pixels": f"irnet thouless irnet --size {image_size}",
    }
    for model in ("irnet", "retinex", "dakin-bex", "flodog"):
        title = f"`predict --model {model}`, 1 megapixel"
        commands[title] = f"irnet predict image.png --model {model} --out {model}-output"
    return commands


def _write_trials(path: Path, num_stimuli: int, num_observers: int, num_groups: int = 1) -> None:
    num_trials = TRIALS_PER_STIMULUS_AND_OBSERVER * num_stimuli * num_observers
    tables = [
        simulate_trials(num_stimuli, num_observers, num_trials, index).assign(group=f"g{index}")
        for index in range(num_groups)
    ]
    pd.concat(tables).to_csv(path, index=False)


def _write_inputs(directory: Path, size_factor: int) -> None:
    """Writes the files that the commands read. A table's name says which dimension grows."""
    directory.mkdir()
    _write_trials(directory / "stimuli.csv", 10 * size_factor, 12)
    _write_trials(directory / "observers.csv", 10, 12 * size_factor)
    _write_trials(directory / "trials.csv", 56, 100 * size_factor)
    _write_trials(directory / "cues.csv", 10 * size_factor, 12, num_groups=6)
    image_size = round(1024 * math.sqrt(size_factor))
    pixels = np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8)
    image = Image.fromarray(pixels).resize((image_size, image_size))
    image.save(directory / "image.png")


def _format_cost(result: ProcessResult) -> str:
    return f"{result.seconds:.1f} s, {result.peak_megabytes:,.0f} MB"


def measure_rows(directory: Path) -> Iterator[Row]:
    """Yields a row per command. Only the large size may include compilation."""
    for name, size_factor in SIZE_FACTORS.items():
        _write_inputs(directory / name, size_factor)
    for title in _list_commands(1):
        results = {}
        for name, size_factor in SIZE_FACTORS.items():
            script, *arguments = _list_commands(size_factor)[title].split()
            results[name] = measure_process(
                [get_script_path(script), *arguments],
                cache_directory=directory,
                working_directory=directory / name,
            )
        yield {
            "Command, and what grows": title,
            "Usual": _format_cost(results["typical"]),
            "Ten times": _format_cost(results["large"]),
        }
