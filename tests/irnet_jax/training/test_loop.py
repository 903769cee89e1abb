import json
import shutil

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from tiny_networks import Tiny

import irnet_jax
from irnet_jax import IRNetError, TrainingStopped
from irnet_jax.networks.weights import read_weights
from irnet_jax.training import schedule


def test_custom_network_trains_and_loads(finished_run, store):
    run, records = finished_run
    assert records[-1]["loss"] < 0.6 * records[0]["loss"]
    assert list(map(json.loads, (run / "metrics.jsonl").read_text().splitlines())) == records
    assert {"curves.png", "samples.png", "tensorboard"} <= {path.name for path in run.iterdir()}
    with pytest.raises(IRNetError, match="Pass network"):
        irnet_jax.load(run)
    result = irnet_jax.evaluate(irnet_jax.load(run, network=Tiny), store, split="validation")
    assert result.median_rms == pytest.approx(records[-1]["validation_rms"], rel=1e-4)


def test_run_can_be_lengthened_but_not_otherwise_changed(finished_run, train_tiny, tmp_path):
    run = shutil.copytree(finished_run[0], tmp_path / "my run")
    records = train_tiny(run.as_uri(), steps=70)
    assert records[:-1] == finished_run[1]
    assert records[-1]["step"] == 70
    for overrides, message in [({"batch": 2}, r"batch 8 \(not 2\)"), ({"steps": 10}, "shortened")]:
        with pytest.raises(IRNetError, match=message):
            train_tiny(run, **overrides)


def test_several_steps_per_dispatch_match_single_steps(train_tiny, tmp_path, monkeypatch):
    expected = train_tiny(tmp_path / "single", steps=27, cooldown=0)
    monkeypatch.setattr(schedule, "choose_steps_per_dispatch", lambda *_: 5)
    # Both runs end, and the second also starts, within a dispatch.
    train_tiny(tmp_path / "scan", steps=3, cooldown=0)
    actual = train_tiny(tmp_path / "scan", steps=27, cooldown=0)
    assert [record["step"] for record in actual] == [3, 20, 27]
    assert actual[-1]["loss"] == pytest.approx(expected[-1]["loss"], rel=1e-4)
    tensors = read_weights(tmp_path / "scan").tensors
    for name, tensor in read_weights(tmp_path / "single").tensors.items():
        # A bias before batch normalisation has no gradient, so Adam amplifies its rounding error.
        if name not in ("conv/bias", "norm/mean"):
            np.testing.assert_allclose(tensors[name], tensor, rtol=1e-3, atol=1e-5)


def test_run_by_epochs_has_the_matching_number_of_steps(train_tiny, tmp_path):
    assert train_tiny(tmp_path, steps=None, epochs=2)[-1]["step"] == 18  # 2 × 70 scenes / 8


def test_run_by_minutes_ends_on_time_and_decays_the_rate(train_tiny, tmp_path, monkeypatch):
    clock = iter(range(1000))
    monkeypatch.setattr(
        "irnet_jax.training.preemption.StopMonitor.sync_stop_state", lambda _: (next(clock), 0)
    )
    record = train_tiny(tmp_path, steps=None, minutes=0.25, cooldown=1)[-1]
    assert record["step"] == 15
    assert record["learning_rate"] == pytest.approx(0.05 / 15)


def test_non_finite_loss_keeps_the_last_good_checkpoint(train_tiny, tmp_path):
    class Diverging(Tiny):
        def __init__(self, *, rngs):
            super().__init__(rngs=rngs)
            self.num_calls = nnx.Variable(jnp.zeros(()))

        def __call__(self, luminance):
            self.num_calls[...] += 1
            return super().__call__(luminance) * jnp.where(self.num_calls[...] > 30, jnp.nan, 1)

    with pytest.raises(TrainingStopped, match="no longer finite"):
        train_tiny(tmp_path, network=Diverging)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["20"]
    tensors, info = read_weights(tmp_path)
    assert info.images_seen == 160
    assert all(np.isfinite(tensor).all() for tensor in tensors.values())


def test_dead_channels_are_logged(finished_run, train_tiny, tmp_path):
    def create_dead_network(*, rngs):
        network = Tiny(rngs=rngs)
        network.norm.scale[...] = jnp.zeros(1)
        return network

    assert finished_run[1][-1]["dead_channel_fraction"] == 0
    (record,) = train_tiny(tmp_path, network=create_dead_network, steps=1, warmup=999)
    assert record["dead_channel_fraction"] == 1


def test_directory_with_other_files_is_not_modified(train_tiny, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(IRNetError, match="other files"):
        train_tiny(tmp_path)
    assert len(list(tmp_path.iterdir())) == 1


def test_second_trainer_is_refused(train_tiny, tmp_path):
    def start_second_trainer(*_):
        with pytest.raises(IRNetError, match="Another process is training"):
            train_tiny(tmp_path, steps=2)

    assert train_tiny(tmp_path, steps=1, on_checkpoint=start_second_trainer)[-1]["step"] == 1
