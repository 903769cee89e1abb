import jax
import numpy as np
import pytest

from thurstone import core


@pytest.fixture(autouse=True)
def enable_float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def pairs():
    """All pairs of four stimuli, with 20 trials each."""
    first, second = np.triu_indices(4, 1)
    wins = np.array([12.0, 15, 19, 11, 16, 13])
    return core.Pairs(first, second, wins, 0.0, 20 - wins)
