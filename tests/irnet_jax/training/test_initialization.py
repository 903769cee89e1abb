import json
import shutil

import numpy as np
import pytest
from tiny_networks import Tiny

import irnet_jax
from irnet_jax import IRNetError, configure
from irnet_jax.networks import weights
from irnet_jax.networks.registry import create_abstract_network
from irnet_jax.networks.state import flatten_state
from irnet_jax.training.initialization import build_network, get_network_spec, resolve_network


def test_init_irnet_selects_and_fills_the_pretrained_architecture():
    pretrained = weights.read_weights("irnet")
    config = resolve_network(configure(init="irnet"), vars(pretrained.info))
    network = create_abstract_network(get_network_spec(config))
    parameters, _ = flatten_state(weights.load_weights_into(network, pretrained, strict=False))
    for name, expected in pretrained.tensors.items():
        np.testing.assert_array_equal(parameters[name], expected)


def test_mismatched_init_is_refused_before_the_directory_is_created(store, tmp_path):
    config = configure(data=store.address, init="irnet", network="compact", width=4, depth=1)
    for network in (None, Tiny):
        with pytest.raises(IRNetError, match="do not fit"):
            irnet_jax.train(tmp_path / "run", config, network=network)
    assert not (tmp_path / "run").exists()


def test_compact_and_filling_networks_initialize_each_other():
    def transfer_parameters(parameters, name):
        info = weights.WeightsInfo("a", "1", "other", width=4, depth=1, size=32, images_seen=0)
        network = build_network(configure(network=name, width=4, depth=1))
        loaded = weights.load_weights_into(network, weights.Weights(parameters, info), strict=False)
        return flatten_state(loaded)[0]

    compact, _ = flatten_state(build_network(configure(width=4, depth=1, seed=5)))
    filling = transfer_parameters(compact, "filling")
    restored = transfer_parameters(filling, "compact")
    assert compact.keys() < filling.keys()
    for name, expected in compact.items():
        np.testing.assert_array_equal(filling[name], expected)
        np.testing.assert_array_equal(restored[name], expected)


def test_run_resumes_after_its_init_has_moved_or_changed(train_tiny, finished_run, tmp_path):
    source, moved, run = tmp_path / "source", tmp_path / "moved", tmp_path / "run"
    shutil.copytree(finished_run[0], source)
    train_tiny(run, steps=1, init=source)
    source.rename(moved)
    train_tiny(run, steps=2, init=source)
    train_tiny(run, steps=3, init=moved)
    train_tiny(moved, steps=61)
    train_tiny(run, steps=4, init=moved)
    assert weights.read_weights(run).info.images_seen == (60 + 4) * 8
    with pytest.raises(IRNetError, match=r"started with init .*moved \(not irnet\)"):
        train_tiny(run, steps=5, init="irnet")


def test_resume_compares_the_stores_in_scenes(train_tiny, store, tmp_path):
    settings = {"data": None, "scenes": store.address, "size": store.settings.size, "steps": 1}
    train_tiny(tmp_path, **settings)
    manifest_path = tmp_path / "config.json"
    manifest = json.loads(manifest_path.read_text())
    manifest["stores_in_scenes"][store.address]["seed"] = 77
    manifest_path.write_text(json.dumps(manifest))
    with pytest.raises(IRNetError, match="'seed': 77"):
        train_tiny(tmp_path, **settings)

    del manifest["stores_in_scenes"]
    manifest_path.write_text(json.dumps(manifest))
    assert train_tiny(tmp_path, **settings)[-1]["step"] == 1
    del manifest["config"]["batch"]
    manifest_path.write_text(json.dumps(manifest))
    with pytest.raises(IRNetError, match=r"batch None \(not 8\)"):
        train_tiny(tmp_path, **settings)


def test_precision_is_refused_for_a_new_custom_network_but_not_on_resuming(train_tiny, tmp_path):
    with pytest.raises(IRNetError, match="precision applies only to built-in networks"):
        train_tiny(tmp_path, steps=1, precision="float32")
    train_tiny(tmp_path, steps=1)
    manifest_path = tmp_path / "config.json"
    manifest = json.loads(manifest_path.read_text())
    manifest["config"]["precision"] = "float32"
    manifest_path.write_text(json.dumps(manifest))
    assert train_tiny(tmp_path, steps=2, precision="float32")[-1]["step"] == 2
