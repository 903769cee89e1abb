import numpy as np
import pytest
from PIL import Image

from irnet_jax import IRNetError, Model, predict_files
from irnet_jax.images import read_grey_image
from renders.color import encode_srgb

LUMINANCE = np.random.default_rng(0).uniform(0.01, 1, (16, 24)).astype(np.float32)
IDENTITY = Model("identity", np.asarray, gives_reflectance=True)


def test_predict_files_keeps_inputs_separates_equal_stems_and_continues_after_errors(tmp_path):
    Image.fromarray(encode_srgb(LUMINANCE)).save(tmp_path / "a.png")
    np.save(tmp_path / "A.npy", LUMINANCE[::-1])
    np.save(tmp_path / "b.npy", LUMINANCE)
    np.save(tmp_path / "b_reflectance.npy", LUMINANCE)
    (tmp_path / "broken.jpg").write_text("not an image")
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    predictions = predict_files(IDENTITY, [tmp_path], tmp_path, force=True)
    by_name = {prediction.input_path.name: prediction for prediction in predictions}
    assert {name for name in by_name if by_name[name].error} == {"b.npy", "broken.jpg"}
    assert {path: path.read_bytes() for path in contents} == contents
    np.testing.assert_allclose(np.load(by_name["a.png"].output_paths[0]), LUMINANCE, atol=0.01)
    np.testing.assert_array_equal(np.load(by_name["A.npy"].output_paths[0]), LUMINANCE[::-1])


def test_rerun_into_the_input_directory_skips_earlier_outputs(tmp_path):
    np.save(tmp_path / "a.npy", LUMINANCE)
    expected = predict_files(IDENTITY, tmp_path, tmp_path)
    names = [path.name for path in expected[0].output_paths]
    assert names == ["a_reflectance.npy", "a_view.png", "a_albedo.png", "a_shading.png"]
    assert predict_files(IDENTITY, tmp_path, tmp_path) == expected


def test_result_for_another_input_with_the_same_stem_is_not_replaced(tmp_path):
    for name, luminance in (("first", LUMINANCE), ("second", LUMINANCE / 2)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "IMG_1.npy", luminance)
        (prediction,) = predict_files(IDENTITY, [tmp_path / name], tmp_path / "out")
    assert "--force" in str(prediction.error)
    np.testing.assert_array_equal(np.load(tmp_path / "out/IMG_1_reflectance.npy"), LUMINANCE)


def test_model_over_its_size_limit_writes_a_full_size_response(tmp_path):
    np.save(tmp_path / "a.npy", LUMINANCE)
    model = Model("negative", np.negative, max_pixels=100)
    (prediction,) = predict_files(model, [tmp_path / "a.npy"], tmp_path)
    assert "run at 1/2 size" in str(prediction)
    response = np.load(tmp_path / "a_response.npy")
    assert response.shape == LUMINANCE.shape
    assert response.mean() == pytest.approx(-LUMINANCE.mean(), rel=1e-3)


def test_invalid_model_output_writes_nothing(tmp_path):
    np.save(tmp_path / "a.npy", LUMINANCE)
    (prediction,) = predict_files(np.transpose, [tmp_path], tmp_path / "out")
    assert "a.npy: transpose returned shape (24, 16)" in str(prediction.error)
    assert not (tmp_path / "out").exists()


def test_directory_without_images_is_rejected(tmp_path):
    with pytest.raises(IRNetError, match="no image files"):
        predict_files(IDENTITY, [tmp_path], tmp_path)


SHADING = np.linspace(0.5, 2, 24, dtype=np.float32) * np.ones((16, 1), np.float32)
ALBEDO = np.random.default_rng(1).uniform(0.05, 0.45, (16, 24, 3)).astype(np.float32)
ORACLE = Model("oracle", lambda luminance: np.asarray(luminance) / SHADING, gives_reflectance=True)


def test_exr_albedo_and_shading_are_the_true_factors(tmp_path):
    np.save(tmp_path / "a.npy", ALBEDO * SHADING[..., None])
    predict_files(ORACLE, [tmp_path / "a.npy"], tmp_path, image_format="exr")
    albedo, shading = (
        read_grey_image(tmp_path / f"a_{name}.exr", encoding="auto")
        for name in ("albedo", "shading")
    )
    np.testing.assert_allclose(albedo.channels, ALBEDO, rtol=1e-5)
    np.testing.assert_allclose(shading.values, SHADING, rtol=1e-5)


def test_mask_hides_pixels_from_the_model_and_the_outputs(tmp_path):
    is_inside = SHADING < 1.5
    np.save(tmp_path / "a.npy", np.where(is_inside[..., None], ALBEDO * SHADING[..., None], np.nan))
    Image.fromarray(is_inside).save(tmp_path / "a_mask.png")
    np.save(tmp_path / "b.npy", LUMINANCE)
    masked, unmasked = predict_files(ORACLE, [tmp_path], tmp_path / "out", mask=tmp_path)
    assert "must hold one mask" in str(unmasked.error)
    np.testing.assert_array_equal(np.load(masked.output_paths[0]) > 0, is_inside)
    albedo = read_grey_image(tmp_path / "out/a_albedo.png", encoding="auto")
    np.testing.assert_array_equal(albedo.alpha, is_inside)
    np.testing.assert_allclose(albedo.channels[is_inside], ALBEDO[is_inside], atol=0.004)
    (prediction,) = predict_files(
        IDENTITY, [tmp_path / "b.npy"], tmp_path / "out", mask=tmp_path / "a_mask.png"
    )
    np.testing.assert_array_equal(np.load(prediction.output_paths[0]), LUMINANCE * is_inside)


def test_black_pixels_have_the_grey_reflectance(tmp_path):
    np.save(tmp_path / "a.npy", 0 * ALBEDO)
    predict_files("constant", [tmp_path / "a.npy"], tmp_path, image_format="exr")
    assert (read_grey_image(tmp_path / "a_albedo.exr", encoding="auto").channels == 0.5).all()


def test_albedo_needs_a_model_of_reflectance(tmp_path):
    with pytest.raises(IRNetError, match="only to a model of reflectance"):
        predict_files("odog", [tmp_path], tmp_path, image_format="png")


def test_progress_counts_the_files_of_a_directory(tmp_path, capsys):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", LUMINANCE)
    predict_files(IDENTITY, [tmp_path], tmp_path / "out", show_progress=True)
    assert "2/2 images" in capsys.readouterr().err
