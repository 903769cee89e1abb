import collections

import numpy as np
import pytest

from irnet_jax import configure
from irnet_jax.training.sampler import Sampler, permute_indices


def count_visits(sampler, num_steps):
    batches = map(sampler.get_batch, range(num_steps))
    return collections.Counter((name, index) for name, indices in batches for index in indices)


@pytest.mark.parametrize("num_scenes", [1, 2, 5, 64, 1001])
def test_permute_indices_gives_a_new_permutation_per_epoch(num_scenes):
    epochs = permute_indices(np.arange(3 * num_scenes), num_scenes, seed=7).reshape(3, num_scenes)
    assert (np.sort(epochs) == np.arange(num_scenes)).all()
    if num_scenes > 1000:
        correlations = np.corrcoef([*epochs, np.arange(num_scenes)])
        assert np.abs(correlations - np.eye(4)).max() < 0.1


def test_family_named_twice_supplies_twice_the_scenes():
    config = configure(scenes="paper,varied,paper", batch=2, reuse=1)
    visits = count_visits(Sampler(config, {"paper": None, "varied": None}, 2), 6)
    expected = [("paper", index) for index in range(8)] + [("varied", index) for index in range(4)]
    assert sorted(visits.elements()) == expected


@pytest.mark.parametrize("seed", range(12))
def test_one_epoch_visits_every_scene_for_any_reuse(seed):
    random = np.random.default_rng(seed)
    batch, reuse, pool, count = random.integers(1, (9, 6, 40, 90)).tolist()
    scenes = ["paper", "paper,varied", "paper,varied,paper"][seed % 3]
    config = configure(scenes=scenes, batch=batch, reuse=reuse, pool=pool, count=count, epochs=1)
    sampler = Sampler(config, dict.fromkeys(config.source_names, count), batch)
    visits = count_visits(sampler, sampler.count_steps(1))
    assert len(visits) == count * len(sampler.scene_counts)


def test_paper_preset_takes_the_published_number_of_steps():
    assert Sampler(configure("paper"), {"paper": 100_000}, 5).count_steps(7) == 7 * 100_000 // 5
