import errno
import re
import shutil

import numpy as np
import orbax.checkpoint as ocp
import pytest

from irnet_jax import IRNetError
from irnet_jax.networks.weights import read_weights


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run[0], tmp_path / "run")


def truncate_tensors(checkpoint):
    for file in checkpoint.glob("state/**/d/*"):
        file.write_bytes(file.read_bytes()[:50])


def flip_tensor_bit(checkpoint):
    """Changes a value without breaking any container, as a flip in an uncompressed chunk does."""
    checkpointer = ocp.PyTreeCheckpointer()
    leaves = checkpointer.restore(checkpoint / "state")
    leaves["00001"] = (np.array(leaves["00001"]).view(np.uint32) ^ 1).view(np.float32)
    checkpointer.save(checkpoint / "state", leaves, force=True)


def edit_log(checkpoint):
    file = checkpoint / "log/metadata"
    file.write_text(file.read_text().replace('"images": 160', '"images": 161'))


@pytest.mark.filterwarnings("ignore:Sharding info not provided")
@pytest.mark.parametrize("damage", [truncate_tensors, flip_tensor_bit, edit_log])
def test_damaged_checkpoint_falls_back_to_the_older_one(
    damage, run, finished_run, train_tiny, caplog
):
    damage(run / "checkpoints/60")
    train_tiny(run)
    assert re.search(r"Checkpoint 60 is damaged .* Resuming from 40", caplog.text)
    np.testing.assert_equal(read_weights(run).tensors, read_weights(finished_run[0]).tensors)
    assert {path.name for path in (run / "checkpoints").iterdir()} == {"40", "60", "damaged-60"}


@pytest.mark.parametrize(
    ("damage", "message"), [(shutil.rmtree, "but no checkpoint"), (edit_log, "can be restored")]
)
def test_run_without_intact_checkpoint_keeps_its_results(damage, message, run, train_tiny):
    for step in (40, 60):
        damage(run / f"checkpoints/{step}")
    results = [run / "weights.safetensors", run / "metrics.jsonl"]
    expected = [path.read_bytes() for path in results]
    with pytest.raises(IRNetError, match=message):
        train_tiny(run)
    assert [path.read_bytes() for path in results] == expected


def test_full_disk_gives_one_error(run, train_tiny, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ocp.CheckpointManager, "save", raise_disk_full)
    with pytest.raises(IRNetError, match=r"Cannot save step 61 .* No space left"):
        train_tiny(run, steps=61)
    assert read_weights(run).info.images_seen == 60 * 8
