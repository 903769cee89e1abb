"""The accuracy of the default fit in sparse designs, beside other estimators and two oracles.

The oracles are Bayes estimators that know more than any user does, and so bound what a method can
reach. One knows the set of true scale values, but not which stimulus has which. The other knows
that set up to a factor, and also gives the interval of the NDL.
"""

import numpy as np

import thurstone
from experiments.scaling.sparse_studies import SparseCell, list_sparse_cells, simulate_sparse_study
from experiments.scaling.studies import Study
from thurstone.inference.population import build_case5_model, estimate_panel_sd
from thurstone.settings import LOGITS_PER_JND
from thurstone.solvers.expectation_propagation import MixturePrior, run_expectation_propagation
from thurstone.solvers.hierarchical import fit_hierarchical_posterior
from thurstone.solvers.population_shapes import Shape

CELLS = [cell for cell in list_sparse_cells() if (cell.ndl, cell.num_comparisons) == (3.6, 10)]
CHOIX_ALPHAS = (0.001, 0.003, 0.01, 0.03, 0.1)
# Expectation propagation needs components of some width, in JNDs.
_ORACLE_COMPONENT_SD = 0.03


def measure_accuracy(cell: SparseCell, rng: np.random.Generator) -> dict[str, float]:
    """Records each estimator's mean squared error, and the widths of the NDL's intervals."""
    study = simulate_sparse_study(cell, rng)
    result = thurstone.bootstrap(study.data, num_resamples=100)
    weak_fit = thurstone.fit(study.data, prior="weak")
    shape_scale, shape_width = fit_shape_oracle(study)
    scales = {
        "default": result.fit.params.scale,
        "oracle": estimate_oracle_scale(study),
        "shape_oracle": shape_scale,
        "weak": weak_fit.params.scale,
    }
    scales |= {f"choix {alpha}": _fit_choix(study.data, alpha) for alpha in CHOIX_ALPHAS}
    record = {f"mse {name}": float(np.var(scale - study.scale)) for name, scale in scales.items()}
    return record | {
        "weak_ndl": weak_fit.ndl,
        "width": result.ndl.high - result.ndl.low,
        "oracle_width": shape_width,
    }


def estimate_oracle_scale(study: Study) -> np.ndarray:
    """Computes the posterior mean under a prior that is the distribution of the true values."""
    values, counts = np.unique(study.scale, return_counts=True)
    panel_variance = estimate_panel_sd(study.data, thurstone.Settings()) ** 2
    model = build_case5_model(study.data, "probit")
    start = run_expectation_propagation(model, MixturePrior(study.scale.var() + panel_variance))
    prior = MixturePrior(_ORACLE_COMPONENT_SD**2 + panel_variance, values, counts / counts.sum())
    posterior = run_expectation_propagation(model, prior, start)
    likelihoods = posterior.likelihoods.convolve(panel_variance).evaluate(values)
    return (counts * values) @ likelihoods / (counts @ likelihoods)


def fit_shape_oracle(study: Study) -> tuple[np.ndarray, float]:
    """Computes the posterior mean, and the width of the NDL's 95% interval, for a known shape."""
    values, counts = np.unique(study.scale / study.scale.std(), return_counts=True)
    edges = np.array([values[0], *(values[:-1] + values[1:]) / 2, values[-1]])
    posterior = fit_hierarchical_posterior(
        build_case5_model(study.data, "probit"),
        estimate_panel_sd(study.data, thurstone.Settings()),
        [Shape(values, edges, counts / counts.sum(), prior_weight=1)],
    )
    scale_sds = [population.scale_sd for population in posterior.populations]
    levels = np.cumsum(posterior.weights) - posterior.weights / 2
    low, high = np.interp([0.025, 0.975], levels, scale_sds)
    return posterior.mean, float((high - low) * np.ptp(values))


def _fit_choix(data: thurstone.Comparisons, alpha: float) -> np.ndarray:
    """Fits Bradley-Terry with `alpha` extra wins per ordered pair, and converts it to JNDs."""
    import choix

    wins = data.wins().toarray()
    return choix.ilsr_pairwise_dense(wins, alpha, max_iter=2000, tol=1e-3) / LOGITS_PER_JND
