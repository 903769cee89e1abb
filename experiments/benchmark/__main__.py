"""Times this project and its peers, and prints the tables of docs/speed.md.

    python -m experiments.benchmark [PART...] --comparisons DIRECTORY --torch-python PYTHON

The `peers` dependency group holds all peers but PyTorch. DIRECTORY holds NAME/canonical.csv for
llmfao, pwcmp_tmo and cems. All parts together take about an hour on one core.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from experiments.benchmark import crowd, growth, lab, linear_models, networks, scaling, startup
from experiments.benchmark.timing import Row
from experiments.scaling.tables import format_markdown_table

# Each part takes the command-line arguments and an empty temporary directory.
PARTS: dict[str, Callable[[argparse.Namespace, Path], Iterable[Row]]] = {
    "refits": lambda arguments, _: scaling.measure_refits(arguments.comparisons),
    "command": lambda arguments, directory: scaling.measure_scale_command(
        arguments.comparisons, directory
    ),
    "nuts": lambda _, directory: scaling.measure_nuts(directory),
    "models": lambda arguments, directory: linear_models.measure_rows(
        arguments.comparisons, directory
    ),
    "large": lambda _, directory: scaling.measure_large_fit(directory),
    "studies": lambda *_: scaling.measure_many_studies(),
    "networks": lambda arguments, _: networks.measure_rows(arguments.torch_python),
    "lab": lambda _, directory: lab.measure_rows(directory),
    "help": lambda *_: startup.measure_rows(),
    "crowd": lambda _, directory: crowd.measure_rows(directory),
    "growth": lambda _, directory: growth.measure_rows(directory),
}


def parse_arguments() -> argparse.Namespace:
    """Parses the command line."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--comparisons",
        type=Path,
        default=Path("comparisons"),
        metavar="DIRECTORY",
        help="holds NAME/canonical.csv for llmfao, pwcmp_tmo and cems",
    )
    parser.add_argument(
        "--torch-python", default=sys.executable, metavar="PYTHON", help="has PyTorch installed"
    )
    return parser.parse_args()


def main() -> None:
    """Logs each row to stderr when it is measured, and prints the tables at the end."""
    arguments = parse_arguments()
    rows_by_columns: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as directory:
            for row in PARTS[part](arguments, Path(directory)):
                print(*row.values(), sep=" | ", file=sys.stderr, flush=True)
                rows_by_columns[tuple(row)].append(row)
    tables = [format_markdown_table(pd.DataFrame(rows)) for rows in rows_by_columns.values()]
    print("\n\n".join(tables))


if __name__ == "__main__":
    main()
