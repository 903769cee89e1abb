import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import thurstone
from thurstone import cli


@pytest.fixture
def run_command(capsys):
    """Runs `thurstone ...` in this process, and returns its exit status, stdout and stderr."""

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            cli.run([str(argument) for argument in arguments])
        return exit_info.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def run_scale(run_command):
    """Runs `thurstone scale ... --json`, and returns its `groups`."""

    def run(*arguments):
        status, stdout, stderr = run_command("scale", *arguments, "--json")
        assert status == 0, stderr
        return json.loads(stdout, parse_constant=pytest.fail)["groups"]

    return run


@pytest.fixture(scope="session")
def read_counts():
    """Builds `Comparisons` from rows of (first, second, first's wins, second's wins[, ties])."""

    def read(*rows):
        columns = ["first", "second", "first_wins", "second_wins", "ties"]
        return thurstone.read(pd.DataFrame(rows, columns=columns[: len(rows[0])]))

    return read


@pytest.fixture(scope="session")
def simulate_study():
    """Simulates a full design as a canonical table, independently of the library's likelihood."""

    def simulate(
        scale, repeats, *, seed=0, observers=0, omega=0, sigma=1, tie=0, position=0, lapse=0
    ):
        rng = np.random.default_rng(seed)
        num_stimuli = len(scale)
        if position:
            first, second = np.nonzero(1 - np.eye(num_stimuli))
        else:
            first, second = np.triu_indices(num_stimuli, 1)
        variance = np.broadcast_to(np.square(sigma), num_stimuli)
        noise_sd = np.sqrt((variance[first] + variance[second]) / 2)
        counts = []
        for _ in range(max(observers, 1)):
            observer_scale = scale + omega * rng.standard_normal(num_stimuli)
            difference = observer_scale[first] - observer_scale[second] + position
            p_first = (1 - lapse) * ndtr((difference - tie) / noise_sd) + lapse / 2
            p_second = (1 - lapse) * ndtr((-difference - tie) / noise_sd) + lapse / 2
            p_tie = np.maximum(1 - p_first - p_second, 0) * (tie > 0)
            counts.append(rng.multinomial(repeats, np.stack([p_first, p_tie, p_second], axis=1)))

        labels = np.array([f"s{index:02}" for index in range(num_stimuli)])
        names = [f"o{index:02}" for index in range(observers)] or [""]
        table = pd.DataFrame(np.concatenate(counts), columns=["first_wins", "ties", "second_wins"])
        return table.assign(
            first=np.tile(labels[first], len(names)),
            second=np.tile(labels[second], len(names)),
            observer=np.repeat(names, len(first)),
        )

    return simulate
