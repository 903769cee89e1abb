"""`python -m renders.worker [EXTRA ...]` creates a worker environment ahead of its first use."""

import argparse

from renders.worker.environment import EXTRAS, ensure_environment
from renders.worker.process import WorkerError


def main() -> None:
    """Prints the environment's interpreter on standard output."""
    parser = argparse.ArgumentParser(
        prog="python -m renders.worker",
        description="Create the Python 3.13 worker environment and print its interpreter.",
    )
    parser.add_argument("extras", nargs="*", choices=list(EXTRAS), help="default: both")
    extras = parser.parse_args().extras or list(EXTRAS)
    try:
        print(ensure_environment(extras))
    except WorkerError as error:
        parser.exit(2, f"Error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130)


if __name__ == "__main__":
    main()
