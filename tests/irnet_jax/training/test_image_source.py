import json
import shutil

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from irnet_jax import IRNetError, configure
from irnet_jax.training.image_source import ImageSource

SHAPES = [(32, 32), (32, 80), (90, 40), (20, 24), (64, 48)] * 2


@pytest.fixture
def pairs(tmp_path):
    """Image i has a reflectance of (i + 1) / 20, and a mask that keeps only its first 8 columns."""
    directory = tmp_path / "pairs"
    directory.mkdir()
    for index, shape in enumerate(SHAPES):
        rows, columns = np.indices(shape, np.float32)
        reflectance = np.full(shape, (index + 1) / 20, np.float32)
        np.save(directory / f"{index}.npy", reflectance * (1 + rows + columns))
        np.save(directory / f"{index}_reflectance.npy", np.where(columns < 8, reflectance, 1))
        np.save(directory / f"{index}_mask.npy", columns < 8)
    return directory


def create_source(pairs, **settings):
    sharding = NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))
    config = configure(data=pairs, size=32, **settings)
    return ImageSource(config.data, config, sharding, show_progress=False)


def load_examples(source, split, count, step=0):
    return jax.device_get(source.load(source.read(split, np.arange(count)), step))


def identify_images(examples):
    return np.round(20 * examples.reflectance.max((1, 2)) - 1).astype(int).tolist()


def test_splits_partition_the_images_by_seed(pairs):
    held_out = set()
    for seed in range(3):
        source = create_source(pairs, seed=seed, validation_fraction=0.3)
        train = identify_images(load_examples(source, "train", 7))
        validation = identify_images(load_examples(source, "validation", 3))
        assert sorted(train + validation) == list(range(10))
        assert source.settings.validation_names == sorted(map(str, validation))
        held_out.add(frozenset(validation))
    assert len(held_out) > 1


def test_crops_vary_by_step_and_always_hold_unmixed_truth(pairs):
    source = create_source(pairs)
    batches = [load_examples(source, "train", 9, step) for step in range(5)]
    assert not np.array_equal(batches[0].luminance, batches[1].luminance)
    for reflectance in np.concatenate([batch.reflectance for batch in batches]):
        assert reflectance.shape == (32, 32)
        assert 0 < reflectance.max() < 0.51
        np.testing.assert_allclose(reflectance[reflectance > 0], reflectance.max(), rtol=1e-5)
        assert not reflectance[:, 16:].any()


def test_resuming_is_exact_and_needs_the_same_images(pairs, train_tiny, tmp_path):
    settings = {"size": 32, "checkpoint_every": 3, "cooldown": 0.0}
    expected = train_tiny(tmp_path / "whole", data=pairs, steps=6, **settings)
    train_tiny(tmp_path / "resumed", data=pairs, steps=3, **settings)
    moved = shutil.move(pairs, tmp_path / "moved")
    actual = train_tiny(tmp_path / "resumed", data=moved, steps=6, **settings)
    for name in ("loss", "validation_rms"):
        assert [record[name] for record in actual] == [record[name] for record in expected]
    manifest = json.loads((tmp_path / "resumed/config.json").read_text())
    assert manifest["store"]["num_images"] == 10

    np.save(moved / "0.npy", np.ones(SHAPES[0], np.float32))
    with pytest.raises(IRNetError, match="was started with"):
        train_tiny(tmp_path / "resumed", data=moved, steps=9, **settings)


def test_image_settings_need_images(store):
    with pytest.raises(IRNetError, match="data is no directory of images"):
        configure(data=store.address, validation_fraction=0.2)
