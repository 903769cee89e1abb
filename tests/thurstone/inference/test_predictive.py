import numpy as np
import pytest
from scipy import stats

import thurstone


def test_prior_predictive_draws_have_the_stated_distribution(read_counts):
    data = read_counts(("a", "b", 7, 3))
    studies = thurstone.prior_predictive(data, prior=thurstone.Prior(scale_sd=0.5), num_draws=4000)
    assert stats.kstest(studies.ndl, stats.halfnorm(scale=0.5 * np.sqrt(2)).cdf).pvalue > 0.01
    assert (studies.counts.sum(axis=-1) == 10).all()


def test_prior_predictive_refuses_an_improper_prior(read_counts):
    with pytest.raises(thurstone.InputError, match="prior is improper"):
        thurstone.prior_predictive(read_counts(("a", "b", 7, 3)), prior="none")
