"""The start-up time of both commands, when they have nothing to compute."""

from collections.abc import Iterator
from statistics import median

from experiments.benchmark.timing import Row, get_script_path, measure_process

NUM_RUNS = 5
USAGE_ERROR_STATUS = 2


def measure_rows() -> Iterator[Row]:
    """Times `--help`, and a subcommand without its required argument."""
    for script, subcommand in (("thurstone", "scale"), ("irnet", "render")):
        yield _measure_row(script, "--help", "--help", 0)
        yield _measure_row(script, subcommand, "a usage error", USAGE_ERROR_STATUS)


def _measure_row(script: str, argument: str, description: str, expected_status: int) -> Row:
    command = [get_script_path(script), argument]
    runs = [measure_process(command, expected_status=expected_status) for _ in range(NUM_RUNS)]
    seconds = median(run.seconds for run in runs)
    return {"Command": f"`{script}`, {description}", "Time": f"{seconds:.2f} s"}
