"""A new term needs one class and one registration to be fitted, resampled and reported."""

import numpy as np
import pandas as pd
import pytest
from jax import numpy as jnp
from scipy.special import ndtr

import thurstone
from thurstone.core.terms import registry
from thurstone.core.terms.base import NormalVariable, ScalarTerm


class AlphabeticalBias(ScalarTerm):
    """An advantage for whichever label sorts first."""

    name = "alphabetical"
    parameter = "alphabetical_bias"
    title = "Advantage of the earlier label"
    is_in_jnd = True
    needs_fisher_information = False

    def declare_variables(self, context):
        return {"alphabetical": NormalVariable(0, 1, context.total_information)}

    def constrain(self, position, context):
        return position["alphabetical"]

    def adjust_predictor(self, predictor, params, pairs):
        bias = params.extra["alphabetical_bias"] * jnp.sign(pairs.second - pairs.first)
        return predictor._replace(offset=predictor.offset + bias)


def test_registered_term_is_recovered_and_reported(monkeypatch):
    scale = np.array([0.5, -1, 0, 1, -0.5])
    first, second = np.nonzero(1 - np.eye(5))
    probability = ndtr(scale[first] - scale[second] + 0.3 * np.sign(second - first))
    wins = np.random.default_rng(0).binomial(5000, probability)
    columns = {"first": first, "second": second, "first_wins": wins, "second_wins": 5000 - wins}
    data = thurstone.read(pd.DataFrame(columns))
    with pytest.raises(thurstone.InputError, match="extra_terms must be a list of names from"):
        thurstone.fit(data, extra_terms=["alphabetical"])

    monkeypatch.setattr(registry, "TERMS", [*registry.TERMS, AlphabeticalBias()])
    result = thurstone.bootstrap(data, extra_terms=["alphabetical"], num_resamples=100)

    bias = result.effects["alphabetical_bias"]
    assert 0.25 < bias.low < 0.3 < bias.high < 0.35
    np.testing.assert_allclose(result.scale, scale, atol=0.03)
    assert np.abs(thurstone.fit(data).scale - scale).max() > 0.1
    assert result.to_dict()["alphabetical_bias_high"] == bias.high
    assert f"Advantage of the earlier label {bias.estimate:.2f} [" in repr(result)
    assert thurstone.check(result).overall["df"] == 10 - 4 - 1
