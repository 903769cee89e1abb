import numpy as np
import OpenEXR
import pytest

from irnet_jax import IRNetError, read_luminance
from irnet_jax.images import read_grey_image

COMBINED, ALBEDO, OTHER = np.random.default_rng(0).uniform(0.1, 1, (3, 6, 8)).astype(np.float32)
ACES_AP0 = (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767)


def create_channels(layer_name, values, suffixes="RGB"):
    return {f"{layer_name}.{suffix}": values for suffix in suffixes}


def write_exr(path, channels, **header):
    OpenEXR.File(header, channels).write(str(path))
    return path


@pytest.mark.parametrize("is_multipart", [False, True])
@pytest.mark.parametrize("albedo_pass", ["DiffCol", "Diffuse Color"])
def test_blender_multilayer_file_gives_the_requested_pass(is_multipart, albedo_pass, tmp_path):
    layers = {
        "ViewLayer.Normal": (OTHER, "XYZ"),
        "ViewLayer.Depth": (OTHER, "Z"),
        f"ViewLayer.{albedo_pass}": (ALBEDO, "RGB"),
        "ViewLayer.Combined": (COMBINED, "RGB"),
    }
    path = tmp_path / "a.exr"
    channels = {name: create_channels(name, *layer) for name, layer in layers.items()}
    if is_multipart:
        OpenEXR.File([OpenEXR.Part({}, channels[name], name) for name in layers]).write(str(path))
    else:
        write_exr(path, {key: value for part in channels.values() for key, value in part.items()})
    luminance, reading = read_luminance(path)
    np.testing.assert_allclose(luminance, COMBINED, rtol=1e-6)
    assert reading == "layer ViewLayer.Combined, 32-bit float colour, taken as linear"
    reflectance = read_grey_image(path, encoding="auto", content="reflectance").values
    np.testing.assert_allclose(reflectance, ALBEDO, rtol=1e-6)


def test_composite_is_preferred_to_view_layers_which_are_otherwise_ambiguous(tmp_path):
    view_layers = create_channels("Back.Combined", OTHER) | create_channels("Front.Combined", OTHER)
    composite = create_channels("Composite.Combined", COMBINED)
    luminance = read_luminance(write_exr(tmp_path / "a.exr", view_layers | composite)).luminance
    np.testing.assert_allclose(luminance, COMBINED, rtol=1e-6)
    with pytest.raises(IRNetError, match=r"several layers \(Back.Combined, Front.Combined\)"):
        read_luminance(write_exr(tmp_path / "b.exr", view_layers))


def test_file_with_only_data_passes_is_rejected(tmp_path):
    path = write_exr(tmp_path / "a.exr", create_channels("ViewLayer.Normal", OTHER, "XYZ"))
    with pytest.raises(IRNetError, match="expected RGB or Y channels"):
        read_luminance(path)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ({"colorInteropID": "lin_rec709_scene"}, [0.2126, 0.7152, 0.0722]),
        ({"colorInteropID": "lin_rec2020_scene"}, [0.2627, 0.6780, 0.0593]),
        ({"colorInteropID": "lin_ap1_scene"}, [0.2722, 0.6741, 0.0537]),
        ({"chromaticities": ACES_AP0}, [0.3440, 0.7282, -0.0721]),
    ],
)
def test_primaries_have_their_standard_luminances(header, expected, tmp_path):
    path = write_exr(tmp_path / "a.exr", {"RGB": np.eye(3, dtype=np.float32)[None]}, **header)
    # Adapting the white point of ACES to D65 changes these by up to 0.007.
    np.testing.assert_allclose(read_luminance(path).luminance[0], expected, atol=0.008)


def test_unknown_color_space_is_rejected_unless_encoding_is_given(tmp_path):
    path = write_exr(tmp_path / "a.exr", dict.fromkeys("RGB", COMBINED), colorInteropID="acescct")
    with pytest.raises(IRNetError, match="'acescct' is unsupported"):
        read_luminance(path)
    np.testing.assert_allclose(read_luminance(path, encoding="linear")[0], COMBINED, rtol=1e-6)


def test_data_window_is_positioned_within_display_window(tmp_path):
    data_window = tuple(np.array([(2, -1), (9, 4)], np.int32))
    display_window = tuple(np.array([(0, 0), (7, 5)], np.int32))
    path = write_exr(
        tmp_path / "a.exr", {"Y": COMBINED}, dataWindow=data_window, displayWindow=display_window
    )
    expected = np.full((6, 8), COMBINED[1:, :6].mean())
    expected[:5, 2:] = COMBINED[1:, :6]
    np.testing.assert_allclose(read_luminance(path).luminance, expected, rtol=1e-6)
