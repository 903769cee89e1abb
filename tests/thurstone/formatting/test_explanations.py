from types import SimpleNamespace

import pandas as pd
import pytest

from thurstone.formatting.explanations import explain_observer_ndls, format_result, rate_checks
from thurstone.formatting.records import Interval, ObserverSummary, StimulusSummary
from thurstone.settings import Settings


@pytest.mark.parametrize(
    ("p_all_equal", "high", "expected"),
    [
        (0.001, 3, "“b” scored highest and “a” lowest. The scale spans about 2.00 noticeable"),
        (0.001, 3, "consistent with 1.00 to 3.00."),
        (0.001, float("inf"), "consistent with 1.00 or more."),
        (0.4, 3, "do not show that the 2 stimuli differ"),
    ],
)
def test_result_names_extremes_and_interval(p_all_equal, high, expected):
    summary = SimpleNamespace(
        stimuli=[StimulusSummary("b", 1.0, None, None), StimulusSummary("a", -1.0, None, None)],
        ndl=Interval(2, 1, high),
        uncertainty=SimpleNamespace(p_all_equal=p_all_equal),
        settings=Settings(),
    )
    assert expected in format_result(summary)


@pytest.mark.parametrize(("ndl", "expected"), [(1, "is smaller"), (2, "close"), (3, "is larger")])
def test_explanation_follows_direction_of_difference(ndl, expected):
    by_observer = SimpleNamespace(observers=[ObserverSummary("a", 2.0, {})])
    assert expected in explain_observer_ndls(SimpleNamespace(ndl=ndl), by_observer)


@pytest.mark.parametrize(
    ("p_value", "reliability", "agreement", "num_circular", "score", "expected"),
    [
        (0.5, 0.899, 0.6, 0, 0.0, ["Good"] * 7),
        (0.01, 0.5, 0.0, 25, 4.0, ["Poor"] * 6 + ["Fair"]),
        (None, 0.8, 0.2, 10, float("nan"), ["Not tested"] + ["Fair"] * 4),
    ],
)
def test_each_check_is_rated(p_value, reliability, agreement, num_circular, score, expected):
    statistics = SimpleNamespace(
        deviance=5.0,
        df=6,
        p_fit=p_value,
        p_side=p_value,
        first_share=0.5,
        reliability=reliability,
        separation_reliability=reliability,
        agreement=agreement,
        circular_triads=num_circular,
        triads=100,
    )
    observers = pd.DataFrame({"outlier_score": [score]}, index=["a"])
    checks = rate_checks(SimpleNamespace(statistics=statistics, observers=observers))
    assert [check.rating for check in checks] == expected
