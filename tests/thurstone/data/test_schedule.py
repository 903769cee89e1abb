import numpy as np
import pytest

from thurstone.data.graph import find_components
from thurstone.data.schedule import build_schedule


@pytest.mark.parametrize("seed", range(5))
def test_sampled_pairs_connect_all_stimuli_and_repeat_in_blocks(seed):
    trials = build_schedule(12, 3, np.random.default_rng(seed), num_pairs=11)
    blocks = [set(map(frozenset, block)) for block in np.split(trials, 3)]
    assert len(blocks[0]) == 11
    assert blocks[0] == blocks[1] == blocks[2]
    assert not find_components(*trials.T, 12).any()
