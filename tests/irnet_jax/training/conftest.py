import contextlib

import pytest
from tiny_networks import Tiny
from training_figures import use_blank_figures

import irnet_jax


@pytest.fixture(scope="session")
def train_tiny(store):
    """Trains `Tiny` on the shared store. Runs that differ only in length share one program."""

    def train(run, network=Tiny, on_checkpoint=None, draws_figures=False, **overrides):
        settings = {"data": store.address, "steps": 60, "checkpoint_every": 20, "augment": "none"}
        settings |= {"optimizer": "adam", "learning_rate": 0.05, "warmup": 0}
        config = irnet_jax.configure(**settings | overrides)
        with contextlib.nullcontext() if draws_figures else use_blank_figures():
            return irnet_jax.train(run, config, network=network, on_checkpoint=on_checkpoint)

    return train


@pytest.fixture(scope="session")
def finished_run(train_tiny, tmp_path_factory):
    """A run of 60 steps, with checkpoints at 40 and 60. Tests must not modify it."""
    run = tmp_path_factory.mktemp("finished") / "run"
    return run, train_tiny(run, draws_figures=True)
