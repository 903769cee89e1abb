import numpy as np
import pytest

from thurstone.data.graph import build_incidence_matrix
from thurstone.solvers.gaussian_marginals import (
    GraphGaussian,
    approximate_marginals,
    compute_marginals,
)


@pytest.mark.parametrize("marginals_fn", [compute_marginals, approximate_marginals])
def test_marginals_on_a_tree_match_the_inverse_matrix(marginals_fn):
    rng = np.random.default_rng(0)
    children = np.arange(1, 30)
    first, second = rng.permuted([children, rng.integers(children)], axis=0)
    row_precision, precision, shift = rng.random(29), rng.random(30), rng.normal(size=30)
    incidence = build_incidence_matrix(first, second, 30).toarray()
    covariance = np.linalg.inv(incidence.T * row_precision @ incidence + np.diag(precision))

    marginals = marginals_fn(GraphGaussian(first, second, row_precision, precision, shift))
    np.testing.assert_allclose(marginals.mean, covariance @ shift, atol=1e-4)
    np.testing.assert_allclose(marginals.variance, covariance.diagonal(), rtol=1e-4)
    difference_variance = (incidence @ covariance @ incidence.T).diagonal()
    np.testing.assert_allclose(marginals.difference_variance, difference_variance, rtol=1e-4)
    log_normalizer = (shift @ covariance @ shift + np.linalg.slogdet(covariance).logabsdet) / 2
    assert marginals.log_normalizer == pytest.approx(log_normalizer, abs=1e-4)
