"""Runs the lab's tutorials on simulated files.

A tiny network replaces the pretrained and the trained one, except with `UPDATE_FIGURES=1`.
"""

import dataclasses
import json
import os
from pathlib import Path

import numpy as np
import pytest
from doc_examples import run_page
from flax import nnx
from PIL import Image

import irnet_jax
import renders
from irnet_jax.cli import training as training_cli
from irnet_jax.models import loading
from irnet_jax.networks import registry, weights
from renders.color import encode_srgb

IS_FULL_SIZE = bool(os.environ.get("UPDATE_FIGURES"))
SIZE = 256 if IS_FULL_SIZE else 64


class CenterSurround(nnx.Module):
    """Reflectance from the ratio of a pixel to a wide surround."""

    def __init__(self, *, rngs=None, **_):
        self.stem = nnx.Linear(1, 1, kernel_init=nnx.initializers.ones, rngs=rngs)

    def __call__(self, luminance):
        ratio = luminance / (luminance.mean(1, keepdims=True) + 1e-6)
        return nnx.sigmoid(self.stem(ratio[..., None])[..., 0] - 1)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if IS_FULL_SIZE:
        return

    def load_network(name, factory):
        if name != "irnet":
            return weights.load_network(name, factory)
        info = weights.WeightsInfo("irnet", "stand-in", "compact", 5, 1, 256, 0)
        return CenterSurround(rngs=nnx.Rngs(0)), info

    def configure(*arguments, **settings):
        # The width makes this network's compiled programs distinct from those of other tests.
        small = {"width": 5, "steps": 2, "augment": "none", "optimizer": "adam"}
        return dataclasses.replace(irnet_jax.configure(*arguments, **settings), **small)

    monkeypatch.setattr(loading, "load_network", load_network)
    monkeypatch.setitem(registry.ARCHITECTURES, "compact", CenterSurround)
    monkeypatch.setattr(training_cli, "configure", configure)


def save_image(path, linear):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(encode_srgb(np.asarray(linear, np.float32))).save(path)


def render_probe(name, illuminance):
    scene = renders.parts.pad_surfaces(renders.build_probe(name, 0.3, 0.3, illuminance))
    return renders.render(scene, size=SIZE)


def test_own_images_tutorial_trains_on_pairs_and_predicts(store):
    images = store.read("train", slice(10))
    if IS_FULL_SIZE:
        images = renders.render_batch("paper", "train", 0, range(121), size=96, samples=8)
    (new_luminance, *luminances), (_, *reflectances) = images.luminance, images.reflectance
    for index, (luminance, reflectance) in enumerate(zip(luminances, reflectances, strict=True)):
        rows = slice(len(luminance) // 4, None)
        save_image(f"pairs/{index}.png", luminance[rows] / luminance.max())
        save_image(f"pairs/{index}_reflectance.png", reflectance[rows])
    save_image("new-scene.png", new_luminance / new_luminance.max())
    run_page("tutorials/own-images.md")
    held_out = json.loads(Path("run/config.json").read_text())["validation_images"]["pairs"]
    assert len(held_out) == round(len(luminances) / 10)
    assert np.load("results/new-scene_reflectance.npy").shape == new_luminance.shape


def test_constancy_tutorial_measures_images_and_scenes():
    for name, illuminance in (("dim", 0), ("medium", 0.6), ("bright", 1.5)):
        images = render_probe("wall-shadow", illuminance)
        save_image(f"{name}.png", images.luminance)
    save_image("reference.png", images.ids == 1)
    save_image("test.png", images.ids == 2)
    namespace = run_page("tutorials/constancy.md")
    assert len(namespace["result"].illuminances) == 4
    assert namespace["sample"].scenes["ratio"].nunique() == 4


def test_human_data_tutorial_goes_from_observe_to_one_figure():
    contrast = np.kron([[0.02, 0.9]], np.ones((64, 32)))
    white = np.tile(np.repeat([0.02, 0.9], 8), (64, 4))
    for name, display, columns in (("contrast", contrast, (12, 44)), ("white", white, (16, 40))):
        for target, left in zip(("lighter", "darker"), columns, strict=True):
            mask = np.zeros(display.shape, bool)
            mask[24:40, left : left + 8] = True
            display[mask] = 0.3
            save_image(f"displays/{name}_mask_{target}.png", mask)
        save_image(f"displays/{name}.png", display)
    run_page("tutorials/human-data.md")
    # The simulated participants' scale rises with the sorted labels.
    result = irnet_jax.compare(
        np.sqrt, data="study/stimuli/responses.sqlite", stimuli="study/targets"
    )
    assert result.people.loc["sun-0.8", "value"] > result.people.loc["shadow-0.1", "value"] + 1


def test_synthesis_tutorial_raises_its_objectives():
    luminance = render_probe("checker-shadow", 1.5).luminance
    zoom = np.ones((256 // SIZE, 256 // SIZE))
    save_image("display.png", np.kron(luminance / luminance.max(), zoom))
    namespace = run_page("tutorials/synthesis.md")
    assert namespace["measure_effect"](namespace["network"](namespace["illusion"])) > 0.5
    assert namespace["measure_disagreement"](namespace["controversy"]) > 0.1
