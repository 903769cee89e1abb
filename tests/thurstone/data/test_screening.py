import pandas as pd
import pytest

import thurstone

COLUMNS = ["group", "observer", "winner", "loser", "rt"]


def test_observer_is_excluded_only_from_groups_with_fast_responses():
    seconds = {("a", "ann"): 0.9, ("a", "bo"): 0.25, ("b", "ann"): 1.1, ("b", "bo"): 0.8}
    rows = [(group, observer, "x", "y", time) for (group, observer), time in seconds.items()]
    data = thurstone.read(pd.DataFrame([*rows * 10, ("a", "ann", "y", "x", 0.1)], columns=COLUMNS))
    first, second = data.screen(min_rt_ms=400).groups()
    assert (first.observers, second.observers) == (("ann",), ("ann", "bo"))
    assert first.excluded == (("bo", "a", "a tenth of the answers within 250 ms"),)
    assert not second.excluded
    assert data.screen(exclude=["ann"]).observers == ("bo",)
    with pytest.raises(thurstone.InputError, match="No observer is named 'cy'"):
        data.screen(exclude=["cy"])
    with pytest.raises(thurstone.InputError, match="min_rt_ms is in milliseconds"):
        data.screen(min_rt_ms=0.4)


def test_ambiguous_response_time_prevents_screening_but_not_scaling():
    rows = [("", "ann", "x", "y", time) for time in ("950", "800", "1,200")]
    data = thurstone.read(pd.DataFrame(rows, columns=COLUMNS))
    assert data.num_trials == 3
    assert data.read_reports[0].invalid_response_time == ("rt", 3, "1,200")
    with pytest.raises(thurstone.InputError, match="row 3 has '1,200'"):
        data.screen(min_rt_ms=400)
