import dataclasses
import itertools

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import renders
from irnet_jax import IRNetError, configure
from irnet_jax.training import resident_source
from irnet_jax.training.input_pipeline import InputPipeline
from irnet_jax.training.sources import StoreSource, TracedSource
from renders import deferred


@pytest.fixture(scope="module")
def sharding():
    return NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))


def take_examples(pipeline, num_batches, first_step=0):
    batches = itertools.islice(pipeline.iterate_training_batches(first_step), num_batches)
    return [jax.device_get(batch.examples) for batch in batches]


def assert_all_training_scenes(batches, store):
    actual = np.concatenate([batch.luminance for batch in batches])
    expected = store.read("train").luminance
    np.testing.assert_array_equal(np.unique(actual, axis=0), np.unique(expected, axis=0))


def test_store_supplies_exactly_its_training_scenes(store, sharding):
    pipeline = InputPipeline(configure(data=store.address, batch=7), sharding)
    assert_all_training_scenes(take_examples(pipeline, 10), store)


def test_traced_scenes_come_from_their_split_and_repeat_as_configured(store, sharding):
    pipeline = InputPipeline(configure(size=32, batch=1, reuse=2, pool=2), sharding)
    actual = [batch.reflectance[0] for batch in take_examples(pipeline, 5)]
    np.testing.assert_allclose(actual, store.read("train", [0, 1, 0, 1, 2]).reflectance, atol=1e-5)
    np.testing.assert_array_equal(take_examples(pipeline, 1, 3)[0].reflectance[0], actual[3])
    for _ in range(2):
        validation = [
            b.reflectance for b in itertools.islice(pipeline.iterate_validation_batches(), 2)
        ]
        expected = store.read("validation", [0, 1]).reflectance
        np.testing.assert_allclose(np.concatenate(validation), expected, atol=1e-5)


def test_stores_alternate_with_families(store, sharding, monkeypatch):
    monkeypatch.setattr(TracedSource, "load", lambda *_: "traced")
    scenes, size = f"varied, {store.address}", store.settings.size
    pipeline = InputPipeline(configure(scenes=scenes, size=size, batch=7, reuse=1), sharding)
    batches = take_examples(pipeline, 20)
    assert batches[::2] == ["traced"] * 10
    assert_all_training_scenes(batches[1::2], store)
    with pytest.raises(IRNetError, match=f"are {size} pixels; size is 100"):
        InputPipeline(configure(scenes=scenes, size=100), sharding)


@pytest.mark.parametrize(("scenes", "pool"), [("paper", 5), ("paper,varied,paper", 7)])
def test_each_batch_is_rendered_once_per_block(scenes, pool, sharding, monkeypatch):
    requests = []
    monkeypatch.setattr(TracedSource, "_render", lambda _, *request: requests.append(request))
    pipeline = InputPipeline(configure(scenes=scenes, batch=1, reuse=3, pool=pool), sharding)
    take_examples(pipeline, 4 * 3 * pool)
    assert len(requests) == 4 * pool


def test_denoised_store_has_no_ambient_light_to_rebalance(store, sharding):
    denoised = renders.open_store(store.address)
    denoised.settings = dataclasses.replace(store.settings, engine="blender", denoise=True)
    source = StoreSource(denoised, sharding)
    examples = source.load(source.read("train", np.arange(2)), 0)
    np.testing.assert_array_equal(examples.luminance, store.read("train", [0, 1]).luminance)
    assert not np.any(np.array(examples.ambient))


def test_resident_source_reads_each_scene_once_in_half_precision(store, sharding, monkeypatch):
    monkeypatch.setattr(resident_source, "RENDER_PIXELS_PER_DEVICE", 35 * 32**2)
    source = StoreSource(store, sharding)
    resident = resident_source.ResidentSource(source, configure(), sharding)
    for indices in ([69, 0, 35], [34, 1, 68]):
        actual = resident.load(resident.read("train", np.array(indices)), 0)
        np.testing.assert_allclose(actual, store.read("train", indices)[:3], rtol=2**-11, atol=1e-7)
        monkeypatch.setattr(source, "read", None)


def test_deferred_source_shades_shared_views_anew_at_each_step(sharding, monkeypatch):
    def shade_fake_gbuffer(key, index, size):
        return jax.numpy.full((size, size), index * 1.0), jax.random.uniform(key, (size, size))

    # The real functions take 20 s to compile, so only their shapes are checked here.
    config = configure(scenes="deferred", size=32, batch=6, pool=6)
    batches = InputPipeline(config, sharding).iterate_training_batches(0)
    assert jax.eval_shape(lambda: next(batches).examples).reflectance.shape == (6, 32, 32)

    monkeypatch.setattr(deferred, "render_gbuffer", lambda split, seed, index, **_: index)
    monkeypatch.setattr(deferred, "shade_gbuffer", shade_fake_gbuffer)
    pipeline = InputPipeline(config, sharding)
    first, second = take_examples(pipeline, 2)
    assert (
        first.luminance[:, 0, 0].tolist() == second.luminance[:, 0, 0].tolist() == [0] * 4 + [4] * 2
    )
    reflectances = np.concatenate([first.reflectance, second.reflectance])
    assert len(np.unique(reflectances, axis=0)) == 12
    np.testing.assert_array_equal(take_examples(pipeline, 1, 1)[0], second)
    assert not next(pipeline.iterate_training_batches(0)).is_augmented
