import numpy as np
import pytest

import renders
from irnet_jax.evaluation.probe_stimuli import CONDITIONS, render_probe_components
from renders.probe_scene import FLOOR_ID

SIZE = 64


def test_composed_luminance_equals_a_render():
    scene = renders.parts.pad_surfaces(renders.probe(0.1, 0.7, 0.6))
    expected = renders.render(scene, size=SIZE).luminance
    luminance = render_probe_components("jax", SIZE).compose_luminance(0.1, 0.7, 0.6)
    np.testing.assert_allclose(luminance, expected, rtol=1e-4)


def test_conditions_change_only_the_shadow_on_the_floor():
    probes = {name: render_probe_components("jax", SIZE, name) for name in CONDITIONS}
    is_floor = probes["normal"].ids == FLOOR_ID
    # By condition, the number of shadowed floor pixels in the left and right halves.
    counts = {}
    for name, probe in probes.items():
        np.testing.assert_array_equal(probe.sun[~is_floor], probes["normal"].sun[~is_floor])
        is_shadow = is_floor & (probe.sun < 0.01)
        counts[name] = np.array([half.sum() for half in np.hsplit(is_shadow, 2)])
    sphere_counts = counts["normal"] - counts["no-shadow"]
    assert sphere_counts[0] > 50 > 10 > sphere_counts[1]
    moved_counts = counts["wrong-shadow"] - counts["no-shadow"]
    assert moved_counts == pytest.approx(sphere_counts[::-1], abs=10)
    assert counts["fixed-background"].sum() == is_floor.sum()
