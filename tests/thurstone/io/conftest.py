import numpy as np
import pytest

import thurstone


@pytest.fixture
def read_text(tmp_path):
    """Writes text or bytes to a file, and reads it with `thurstone.read`."""

    def write_and_read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return thurstone.read(path, **options)

    return write_and_read


@pytest.fixture(scope="session")
def count_wins():
    """Maps `Comparisons` to {(winner, loser): wins}."""

    def convert_to_dict(data):
        wins = data.wins().toarray()
        return {(data.labels[i], data.labels[j]): wins[i, j] for i, j in np.argwhere(wins)}

    return convert_to_dict
