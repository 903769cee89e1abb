import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import renders
from renders import RenderError, store_format, store_writer
from renders.store import StoreSettings

SETTINGS = {"count": 78, "size": 32, "samples": 8}  # Those of the `store` fixture.


@pytest.fixture
def store_copy(store, tmp_path):
    return Path(shutil.copytree(store.address, tmp_path / "copy"))


@pytest.fixture
def rendered_scenes(monkeypatch):
    """The (split, index) of every scene that is rendered during the test."""
    scenes = []
    render_scenes = store_writer._render_scenes

    def record_scenes(settings, family, split, indices, batch_size):
        scenes.extend((split, index) for index in indices)
        return render_scenes(settings, family, split, indices, batch_size)

    monkeypatch.setattr(store_writer, "_render_scenes", record_scenes)
    return scenes


def assert_same_images(address, expected_store):
    actual_store = renders.open_store(address)
    for split in renders.SPLITS:
        np.testing.assert_array_equal(actual_store.read(split), expected_store.read(split))


def flip_bit(path, bit_index):
    content = bytearray(path.read_bytes())
    content[bit_index // 8] ^= 1 << bit_index % 8
    path.write_bytes(content)


def test_store_holds_the_scenes_of_each_split(store):
    assert store.settings.counts == {"train": 70, "validation": 4, "test": 4}
    for split, index in [("train", 0), ("train", 69), ("validation", 1), ("test", 3)]:
        images = renders.render(renders.draw("paper", split, 0, index), size=32, samples=8)
        for stored, expected in zip(store.read(split, [index]), images, strict=True):
            np.testing.assert_allclose(stored[0], expected, rtol=1.3e-4)


@pytest.mark.parametrize(
    ("count", "expected"), [(3, [1, 1, 1]), (110, [100, 5, 5]), (110_000, [100_000, 5_000, 5_000])]
)
def test_split_counts_follow_the_paper(count, expected):
    assert list(StoreSettings(count, 8, "jax", "paper", 0, 8, False).counts.values()) == expected


def test_zarr_python_and_file_url_read_the_same_images(store):
    group = zarr.open_group(store.address, mode="r")
    assert group.attrs["irnet_scenes"]["family"] == "paper"
    images = renders.open_store(f"file://{store.address}").read("train")
    for name, field in images._asdict().items():
        np.testing.assert_array_equal(group["train"][name][:], field)


def test_read_selects_scenes_as_numpy_does(store):
    luminance = store.read("test").luminance
    for scenes in ([3, 0, 3], [-1], slice(None, None, -2), np.array([1], np.uint8), []):
        np.testing.assert_array_equal(store.read("test", scenes).luminance, luminance[scenes])
    for scenes in ([4], [-5], [0.5], [True, False], 1):
        with pytest.raises(RenderError, match="scenes must be"):
            store.read("test", scenes)
    with pytest.raises(RenderError, match="split must be"):
        store.read("training")


def test_unfinished_store_is_refused_and_resumes(store, tmp_path, rendered_scenes):
    renders.render_store(tmp_path, **SETTINGS, part=(1, 2))
    with pytest.raises(RenderError, match=r"unfinished.* 36 of its 78"):
        renders.open_store(tmp_path)
    assert np.isnan(zarr.open_group(tmp_path, mode="r")["train/luminance"][40]).all()
    renders.render_store(tmp_path, **SETTINGS)
    assert len(rendered_scenes) == 78
    assert_same_images(tmp_path, store)


def test_file_lost_after_opening_is_not_read_as_fill_values(store_copy):
    opened_store = renders.open_store(store_copy)
    shutil.rmtree(store_copy / "test/reflectance/c")
    with pytest.raises(RenderError, match="lost files"):
        opened_store.read("test")


DAMAGE = {
    "lost shard": lambda root: (root / "test/reflectance/c/0/0/0").unlink(),
    "lost array": lambda root: shutil.rmtree(root / "test/ids"),
    "empty shard": lambda root: (root / "test/ambient/c/0/0/0").write_bytes(b""),
    "flipped chunk": lambda root: flip_bit(root / "test/luminance/c/0/0/0", 4000),
    "flipped index": lambda root: flip_bit(root / "test/luminance/c/0/0/0", -100),
    "invalid flag": lambda root: (root / "test/done/c/0").write_bytes(b""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_shard_is_detected_and_rendered_again(store, store_copy, rendered_scenes, damage):
    DAMAGE[damage](store_copy)
    with pytest.raises(RenderError, match="`irnet render`"):
        renders.open_store(store_copy).read("test")
    renders.render_store(store_copy, **SETTINGS)
    assert rendered_scenes == [("test", index) for index in range(4)]
    assert_same_images(store_copy, store)


def test_invalid_flag_marks_only_its_own_shard_as_missing(store_copy):
    (store_copy / "train/done/c/2").write_bytes(b"")
    with pytest.raises(RenderError, match="6 of its 78"):
        renders.open_store(store_copy)


def test_single_bit_flips_are_detected_or_harmless(store, store_copy):
    rng = np.random.default_rng(0)
    expected = store.read("test")
    shard_paths = sorted(store_copy.glob("test/*/c/0/0/0"))
    other_paths = [store_copy / "zarr.json", store_copy / "test/done/c/0"]
    other_paths += sorted(store_copy.glob("test/*/zarr.json"))
    num_detected = 0
    for path in shard_paths * 15 + other_paths * 6:
        bit_index = rng.integers(8 * path.stat().st_size)
        flip_bit(path, bit_index)
        try:
            damaged_store = renders.open_store(store_copy)
            images = damaged_store.read("test")
        except RenderError:
            num_detected += 1
        else:
            assert damaged_store.settings == store.settings
            np.testing.assert_array_equal(images, expected)
        flip_bit(path, bit_index)
    assert num_detected >= 60


def test_changed_setting_fails_the_metadata_checksum(store_copy):
    path = store_copy / "zarr.json"
    path.write_text(path.read_text().replace('"seed": 0', '"seed": 1'))
    with pytest.raises(RenderError, match=r"zarr\.json is damaged"):
        renders.open_store(store_copy)


def test_store_without_checksums_resumes(store, tmp_path, monkeypatch):
    build_array_metadata = store_format.build_array_metadata

    def build_released_metadata(*arguments):
        metadata = build_array_metadata(*arguments)
        for sharding in metadata.get("codecs", []):
            sharding["configuration"]["codecs"].remove({"name": "crc32c"})
        return metadata

    with monkeypatch.context() as patch:
        patch.setattr(store_format, "build_array_metadata", build_released_metadata)
        renders.render_store(tmp_path, **SETTINGS, part=(1, 2))
    root_metadata = json.loads((tmp_path / "zarr.json").read_text())
    del root_metadata["attributes"]["irnet_scenes_crc32"]
    (tmp_path / "zarr.json").write_text(json.dumps(root_metadata))

    renders.render_store(tmp_path, **SETTINGS)
    assert_same_images(tmp_path, store)


def test_other_settings_and_other_files_are_refused(store, tmp_path):
    with pytest.raises(RenderError, match=r"seed 0 \(not 1\)"):
        renders.render_store(store.address, **SETTINGS, seed=1)
    (tmp_path / "thesis.tex").write_text("original")
    for address in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(RenderError, match=r"other files|Cannot use"):
            renders.render_store(address, 3)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]


def test_newer_format_version_is_refused(tmp_path):
    root_metadata = {"attributes": {"irnet_scenes": {"format_version": 2}}}
    (tmp_path / "zarr.json").write_text(json.dumps(root_metadata))
    with pytest.raises(RenderError, match="Upgrade"):
        renders.open_store(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        {"count": 2},
        {"count": 3.5},
        {"size": 9999},
        {"part": (3, 2)},
        {"family": "x"},
        {"seed": -1},
        {"denoise": True},
    ],
)
def test_invalid_argument_is_named_and_creates_nothing(arguments, tmp_path):
    with pytest.raises(RenderError) as error:
        renders.render_store(tmp_path / "new", **{"count": 3} | arguments)
    assert [error.value.parameter] == list(arguments)
    assert not (tmp_path / "new").exists()
