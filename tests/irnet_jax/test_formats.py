"""Stored files must keep opening. Never regenerate an archive; add one for each new version."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import irnet_jax
import renders
from tests.renders.scene_fixtures import render_padded


@pytest.fixture
def archives(tmp_path, monkeypatch):
    """Unpacks scenes/, the compact run/ and filling/, which was initialised from run/."""
    monkeypatch.chdir(tmp_path)
    for name in ("formats_v1.zip", "filling_run_v1.zip"):
        shutil.unpack_archive(Path(__file__).with_name(name), tmp_path)
    return tmp_path


def test_version_1_store_run_and_weights_open(archives):
    store, run = renders.open_store("scenes"), archives / "run"
    # The centres of the store's 16 × 16 pixels are those of every third pixel of 48 × 48.
    expected = render_padded(renders.draw("paper", "test", 0, 0)).reflectance[1::3, 1::3]
    np.testing.assert_allclose(store.read("test").reflectance[0], expected, atol=1e-5)

    error = irnet_jax.evaluate(run, store, split="validation").median_rms
    config = irnet_jax.configure(data=store.address, width=4, depth=1, batch=1, steps=2)
    (run / "weights.safetensors").unlink()
    (record,) = irnet_jax.train(run, config)  # Writes the weights again from the checkpoint.
    assert record["step"] == 2
    assert error == pytest.approx(0.28428, rel=1e-4)  # The result of release 0.1.0.
    assert irnet_jax.evaluate(run, store, split="validation").median_rms == error


def test_version_1_filling_run_resumes_without_its_initial_weights(archives):
    shutil.rmtree("run")
    settings = {"data": "scenes", "init": "run", "network": "filling", "batch": 1, "steps": 4}
    settings |= {"augment": "none", "warmup": 0, "cooldown": 0.0, "learning_rate": 0.02}
    records = irnet_jax.train("filling", irnet_jax.configure(**settings))
    # The results of the release that wrote the archive. They depend on every checkpoint leaf.
    assert records[-1]["loss"] == pytest.approx(0.194260, rel=1e-4)
    assert records[-1]["validation_rms"] == pytest.approx(0.313102, rel=1e-3)
    assert irnet_jax.load("filling").name.endswith("(filling network, 6 images seen)")
