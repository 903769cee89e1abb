import json

import imagecodecs
import numpy as np
import OpenEXR
import pytest
from PIL import Image

import irnet_jax
from irnet_jax import IRNetError
from renders.color import encode_srgb

RNG = np.random.default_rng(0)
REFLECTANCE = RNG.uniform(0.1, 0.9, (32, 32)).astype(np.float32)
INSIDE = np.tile(np.arange(32) >= 8, (32, 1))
CORRUPTED = np.where(INSIDE, REFLECTANCE, np.float32(1))


def write_files(directory, arrays):
    """Writes each array in the format of its file name. The last channel of an EXR is alpha."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        path = directory / name
        if path.suffix == ".npy":
            np.save(path, array)
        elif path.suffix == ".exr":
            OpenEXR.File({}, {"Y": array[..., 0].copy(), "A": array[..., 1].copy()}).write(
                str(path)
            )
        elif array.dtype == np.uint16:
            path.write_bytes(imagecodecs.png_encode(array))
        else:
            Image.fromarray(array).save(path)


def evaluate_identity(data):
    return irnet_jax.evaluate(np.asarray, data)


def test_pairs_give_the_errors_of_the_same_renders(store, tmp_path):
    renders = store.read("test")
    for index, (luminance, _, truth, _) in enumerate(zip(*renders, strict=True)):
        files = {f"scene {index}.npy": luminance}
        files[f"Scene {index}_Reflectance.PNG"] = encode_srgb(truth)
        write_files(tmp_path, files)
    expected = irnet_jax.evaluate(np.sqrt, renders).median_rms
    result = irnet_jax.evaluate(np.sqrt, tmp_path)
    assert result.median_rms == pytest.approx(expected, abs=3e-3)
    assert result.to_dict()["decoding"] == {
        "image": {"32-bit float grey, taken as linear": 4},
        "reflectance": {"8-bit grey, decoded from sRGB": 4},
    }
    assert "4 reflectance files: 8-bit grey, decoded from sRGB" in str(result)


@pytest.mark.parametrize(
    "files",
    [
        {"a_reflectance.npy": np.dstack([CORRUPTED, INSIDE])},
        {"a_reflectance.npy": np.dstack([CORRUPTED, 0.5 + 0.5 * INSIDE])},
        {"a_reflectance.exr": np.dstack([REFLECTANCE * INSIDE, INSIDE])},
        {"a_reflectance.npy": np.where(INSIDE, REFLECTANCE, np.nan)},
        {"a_reflectance.npy": np.where(INSIDE, REFLECTANCE, np.inf)},
        {"a_reflectance.npy": np.where(INSIDE, REFLECTANCE, 255), "a_mask.npy": INSIDE},
        {"a_reflectance.npy": CORRUPTED, "a_mask.png": INSIDE},
        {"a_reflectance.npy": CORRUPTED, "a_mask.png": INSIDE.astype(np.uint8)},
        {"a_reflectance.npy": CORRUPTED, "A-Mask.jpg": 255 * INSIDE.astype(np.uint8)},
        {"a_reflectance.npy": CORRUPTED, "a.npy": np.dstack([REFLECTANCE, INSIDE])},
        dict.fromkeys(["a_reflectance.npy", "a.npy"], np.where(INSIDE, REFLECTANCE, np.nan)),
    ],
)
def test_transparent_masked_and_non_finite_pixels_are_not_scored(files, tmp_path):
    write_files(tmp_path, {"a.npy": REFLECTANCE} | files)
    result = evaluate_identity(tmp_path)
    assert result.scored_fraction == 0.75
    assert np.array(list(result.errors.values())) == pytest.approx(0, abs=1e-6)


def test_image_whose_name_ends_in_mask_is_not_a_mask(tmp_path):
    write_files(tmp_path, dict.fromkeys(["gas_mask.npy", "gas_mask_albedo.npy"], REFLECTANCE))
    assert evaluate_identity(tmp_path).image_names == ("gas_mask",)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"stray.npy": REFLECTANCE}, r"unpaired files: stray\.npy"),
        ({"b_mask.npy": INSIDE}, r"unpaired files: b_mask\.npy"),
        ({"a_albedo.npy": REFLECTANCE}, "both the reflectance of 'a'"),
        ({"a_mask.npy": INSIDE[1:]}, r"a_mask\.npy has shape \(31, 32\)"),
        ({"a_mask.npy": 0 * INSIDE}, "is empty"),
        ({"a_reflectance.npy": 100 * CORRUPTED}, "is 100"),
        ({"a_reflectance.npy": np.log(REFLECTANCE) + 0.3}, "negative"),
        ({"a.npy": np.log(REFLECTANCE)}, "negative"),
        ({"a.npy": np.where(INSIDE, REFLECTANCE, np.nan)}, "NaN"),
    ],
)
def test_invalid_pair_directory_is_rejected(files, message, tmp_path):
    write_files(tmp_path, dict.fromkeys(["a.npy", "a_reflectance.npy"], REFLECTANCE) | files)
    with pytest.raises(IRNetError, match=message):
        evaluate_identity(tmp_path)


def test_directory_without_ground_truth_is_rejected(tmp_path):
    write_files(tmp_path, {"a.npy": REFLECTANCE})
    with pytest.raises(IRNetError, match="has no ground truth"):
        evaluate_identity(tmp_path)


def compute_lmse(estimate, truth, mask):
    """Follows the definition of Grosse et al., one window at a time."""
    error_sum = truth_sum = 0
    for top in range(0, len(truth) - 19, 10):
        for left in range(0, truth.shape[1] - 19, 10):
            window = np.s_[top : top + 20, left : left + 20]
            x, y = estimate[window][mask[window]], truth[window][mask[window]]
            error_sum += np.linalg.lstsq(x[:, None], y)[1].sum()
            truth_sum += y @ y
    return error_sum / truth_sum


@pytest.fixture
def mit_object(tmp_path):
    reflectance = np.random.default_rng(1).uniform(0.1, 0.9, (32, 32, 3))
    shading = np.tile(np.linspace(0.1, 1, 32), (32, 1))
    arrays = {
        "diffuse": reflectance * shading[..., None],
        "reflectance": reflectance,
        "shading": shading,
        "mask": INSIDE,
    }
    files = {f"{k}.png": np.round(65535.0 * array).astype(np.uint16) for k, array in arrays.items()}
    write_files(tmp_path / "data/box", files | {"light01.png": files["diffuse.png"]})
    return arrays


@pytest.mark.parametrize("subdirectory", ["", "data", "data/box"])
def test_mit_object_is_scored_on_linear_mean_of_channels(mit_object, subdirectory, tmp_path):
    luminance = mit_object["diffuse"].mean(-1)
    reflectance = mit_object["reflectance"].mean(-1)
    estimate = np.sqrt(luminance)
    expected = {
        "rms": np.sqrt(np.mean((estimate - reflectance)[INSIDE] ** 2)),
        "lmse": compute_lmse(estimate, reflectance, INSIDE),
        "shading_lmse": compute_lmse(luminance / estimate, mit_object["shading"], INSIDE),
    }
    expected["combined_lmse"] = (expected["lmse"] + expected["shading_lmse"]) / 2
    result = irnet_jax.evaluate(np.sqrt, tmp_path / subdirectory)
    assert result.image_names == ("box",)
    assert {name: result.mean(name) for name in expected} == pytest.approx(expected, rel=1e-3)


def test_incomplete_mit_object_is_rejected(mit_object, tmp_path):
    (tmp_path / "data/box/mask.png").unlink()
    with pytest.raises(IRNetError, match=r"box lacks mask\.png"):
        evaluate_identity(tmp_path)


def test_constant_model_on_a_real_mit_object_matches_the_definitions(shared):
    directory = shared / "lightness/mit/teabag2"
    names = ("diffuse", "reflectance", "shading", "mask")
    diffuse, reflectance, shading, mask = (
        imagecodecs.imread(directory / f"{name}.png") / 65535 for name in names
    )
    result = irnet_jax.evaluate("constant", directory)
    assert result.mean("si_mse") == pytest.approx(reflectance.mean(-1)[mask > 0].var(), rel=1e-3)
    expected = compute_lmse(diffuse.mean(-1), shading, mask > 0)
    assert result.mean("shading_lmse") == pytest.approx(expected, rel=1e-3)


def write_iiw_image(directory, name, comparisons, **point_overrides):
    """Points 1 and 2 differ by a factor of 1.06 as stored, and by 1.13 in linear light."""
    write_files(directory, {f"{name}.png": np.array([[100, 106], [20, 20]], np.uint8)})
    points = [
        {"id": 1, "x": 0.2, "y": 0.2, "opaque": True, "sRGB": "646464"} | point_overrides,
        {"id": 2, "x": 0.8, "y": 0.2, "opaque": True},
        {"id": 3, "x": 0.2, "y": 0.8, "opaque": False},
    ]
    keys = ("point1", "point2", "darker", "darker_score")
    content = {
        "photo": name,
        "intrinsic_points": points,
        "intrinsic_comparisons": [dict(zip(keys, row, strict=True)) for row in comparisons],
    }
    (directory / f"{name}.json").write_text(json.dumps(content))


def test_iiw_whdr_counts_only_valid_comparisons(tmp_path):
    valid = [(1, 2, "1", 0.5), (2, 1, "2", 1.0), (1, 2, "E", 0.5)]
    invalid = [(1, 3, "1", 1.0), (1, 2, None, 1.0), (1, 2, "2", None), (1, 2, "2", -1.0)]
    write_iiw_image(tmp_path, "54", valid + invalid)
    write_iiw_image(tmp_path, "55", invalid)
    result = evaluate_identity(tmp_path)
    assert result.image_names == ("54",)
    assert "skipped 1 with no valid judgement" in result.data
    assert result.to_dict()["mean_whdr"] == pytest.approx(0.25)
    assert irnet_jax.evaluate("constant", tmp_path).mean("whdr") == pytest.approx(0.75)
    assert irnet_jax.evaluate(np.log, tmp_path).to_dict()["mean_whdr"] is None
    with pytest.raises(IRNetError, match="metric must be one of whdr, got 'rms'"):
        result.median("rms")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"x": 120}, "outside"), ({"id": 9}, "point 1 is not in"), ({"y": "top"}, r"points\[0\]\.y")],
)
def test_invalid_iiw_file_is_rejected(overrides, message, tmp_path):
    write_iiw_image(tmp_path, "54", [(1, 2, "1", 1.0)], **overrides)
    with pytest.raises(IRNetError, match=message):
        evaluate_identity(tmp_path)
