import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

import thurstone
from thurstone import plots


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def result(read_counts):
    return thurstone.bootstrap(
        read_counts(("a", "b", 20, 80), ("b", "c", 70, 30), ("a", "c", 40, 60))
    )


def test_scale_draws_sorted_values_and_limits(result, ax):
    assert plots.scale(result, ax=ax) is ax
    table = result.table().loc[["a", "c", "b"]]
    assert [label.get_text() for label in ax.get_yticklabels()] == list(table.index)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), table.scale)
    np.testing.assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], table[["low", "high"]]
    )


def test_curve_draws_proportions_and_probit(result, ax):
    line, points = plots.curve(result, "a", ax=ax).lines
    np.testing.assert_allclose(points.get_xydata().T, [result.scale[["b", "c"]], [0.8, 0.6]])
    np.testing.assert_allclose(
        line.get_ydata(), stats.norm.cdf(line.get_xdata() - result.scale["a"])
    )


def test_ndls_extends_infinite_limit_to_axis_edge(read_counts, ax):
    unbounded = thurstone.bootstrap(read_counts(("a", "b", 9, 1)), prior="none")
    (segment,) = plots.ndls({"a": unbounded}, ax=ax).collections[-1].get_segments()
    assert unbounded.ndl.high == np.inf
    assert segment[1, 0] == ax.get_xlim()[1]


def test_levels_span_zero_to_ndl(result, ax):
    line, points = plots.levels(result, ax=ax).lines
    assert points.get_xdata()[[0, -1]] == pytest.approx([0, line.get_xdata()[0]])
    assert line.get_xdata()[0] == result.fit.ndl


def test_draws_follow_order_of_scale(result, ax):
    first, *_ = lines = plots.draws(result, num_shown=20, ax=ax).lines
    assert len(lines) == 21
    np.testing.assert_allclose(first.get_xdata(), result.draws.loc[0, ["a", "c", "b"]])


def test_correlation_aligns_stimuli_by_label(result, read_counts, ax):
    mirrored = thurstone.fit(
        read_counts(("c", "a", 40, 60), ("b", "a", 20, 80), ("c", "b", 70, 30))
    )
    assert plots.correlation(result, mirrored, ax=ax).get_title() == "r = -1.00"


def test_scale_draws_each_thumbnail_in_its_row(result, ax, tmp_path):
    for label, level in {"a": 10, "b": 200}.items():
        Image.new("L", (40, 30), level).save(tmp_path / f"{label}.png")
    plots.scale(result, stimuli=tmp_path, ax=ax)
    levels_by_row = {box.xy[1]: box.offsetbox.get_data()[0, 0, 0] for box in ax.artists}
    assert levels_by_row == {0: 10, 2: 200}
