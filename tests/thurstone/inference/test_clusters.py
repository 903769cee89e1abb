"""Pooled groups in which only some trials name their observer."""

import numpy as np
import pandas as pd
import pytest

import thurstone


@pytest.fixture(params=[2, 5])
def studies(request, simulate_study):
    """One study twice: with its first observer unnamed and in another group, and as it is."""
    table = simulate_study(np.linspace(-1, 1, 7), 6, observers=request.param, omega=0.4)
    is_unnamed = table.observer == "o00"
    sources = [
        table[is_unnamed].assign(observer="", group="a"),
        table[~is_unnamed].assign(group="b"),
    ]
    return thurstone.read(pd.concat(sources)).pool_groups(), thurstone.read(table)


def test_unnamed_trials_count_as_one_observer_in_intervals(studies):
    partly_named, named = map(thurstone.bootstrap, studies)
    assert partly_named.ndl[:4] == pytest.approx(named.ndl[:4])
    assert partly_named.p_all_equal == pytest.approx(named.p_all_equal)
    np.testing.assert_allclose(partly_named.table(), named.table())
    assert "count as one more observer" in partly_named.warnings[0]


def test_unnamed_trials_are_not_paired_between_groups(studies):
    result = thurstone.bootstrap(studies[0])
    assert thurstone.compare(result, result).num_shared == studies[0].num_observers


def test_checks_list_only_the_named_observers(studies):
    partly_named, named = (thurstone.check(thurstone.fit(data)) for data in studies)
    assert partly_named.overall == pytest.approx(named.overall)
    pd.testing.assert_frame_equal(
        partly_named.observers.drop(columns="outlier_score"),
        named.observers.drop(index="o00", columns="outlier_score"),
    )
