"""The sampler and the cross-validation of a multilevel model, against quadrature."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special

import thurstone
from experiments.scaling import simulated_tasks
from thurstone.inference import chains
from thurstone.inference.preconditioning import build_preconditioner, transform_noise
from thurstone.inference.structure import ModelArguments, build_model_problem
from thurstone.solvers.linear_solver import approximate_linear_posterior
from thurstone.statistics import model_comparison

WINS = np.array([18, 15, 12, 16, 7, 14, 19, 11])
NUM_TRIALS = 20
DIFFERENCES = np.linspace(-2, 3, 201)
SPREADS = np.linspace(0.01, 3, 150)


@pytest.fixture(scope="module")
def hmc_result():
    columns = {"first": "a", "second": "b", "first_wins": WINS, "second_wins": NUM_TRIALS - WINS}
    data = thurstone.read(pd.DataFrame(columns).assign(observer=list("stuvwxyz")))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(chains, "MAX_NUTS_VARIABLES", 0)
        yield thurstone.fit_model(data, level=0.8)


@pytest.fixture(scope="module")
def quadrature():
    """The posterior on the grid, and each observer's likelihood with their deviation integrated."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    difference, spread = np.meshgrid(DIFFERENCES, SPREADS, indexing="ij")
    z = (np.sqrt(1 + 2 * spread**2) * difference)[..., None] + np.sqrt(2) * spread[
        ..., None
    ] * nodes
    log_first, log_second = special.log_ndtr(z), special.log_ndtr(-z)
    likelihoods = (
        np.array(
            [np.exp(wins * log_first + (NUM_TRIALS - wins) * log_second) @ weights for wins in WINS]
        )
        / weights.sum()
    )
    density = likelihoods.prod(axis=0) * np.exp(-(difference**2) / 36 - spread**2 / 2)
    return density / density.sum(), likelihoods


def test_hmc_posterior_and_prediction_match_quadrature(hmc_result, quadrature):
    density, _ = quadrature
    assert hmc_result.diagnostics["sampler"] == "HMC"
    prediction = special.ndtri(hmc_result.predict("a", "b")[:3])
    for interval, grid, marginal in [
        (hmc_result.difference("a", "b")[:3], DIFFERENCES, density.sum(axis=1)),
        (prediction, DIFFERENCES, density.sum(axis=1)),
        (hmc_result.effects["observer_spread"][:3], SPREADS, density.sum(axis=0)),
    ]:
        levels = np.interp(interval, grid, marginal.cumsum() - marginal / 2)
        # About 1,000 effective draws leave a standard error of 0.016 at the median.
        assert levels == pytest.approx([0.5, 0.1, 0.9], abs=0.04)


def test_cross_validation_matches_quadrature_with_and_without_refits(
    hmc_result, quadrature, monkeypatch
):
    density, likelihoods = quadrature
    expected = -np.log((density / likelihoods.clip(1e-300)).sum(axis=(1, 2)))
    table = thurstone.cross_validate(hmc_result)
    np.testing.assert_allclose(table.elpd, expected, atol=0.15)
    monkeypatch.setattr(model_comparison, "_MAX_PARETO_K", table.pareto_k.nlargest(3).min())
    refitted = thurstone.cross_validate(hmc_result)
    assert refitted.refitted.sum() == 2
    np.testing.assert_allclose(refitted.elpd, expected, atol=0.15)


def test_preconditioner_reports_the_determinant_of_its_jacobian():
    rng = np.random.default_rng(0)
    table = simulated_tasks.simulate_pairs(rng.normal(size=(3, 4)), 60, rng)
    data = thurstone.read(table.assign(group=np.arange(180) % 2))
    problem = build_model_problem(data, thurstone.Settings(), ModelArguments(sensitivity=True))
    preconditioner = build_preconditioner(problem, approximate_linear_posterior(problem, 0.1))

    def transform(noise):
        position, log_determinant = transform_noise(preconditioner, noise)
        return jax.flatten_util.ravel_pytree(position)[0], log_determinant

    with jax.enable_x64(True):
        jacobian_fn = jax.jit(jax.jacfwd(transform, has_aux=True))
        outputs = [jacobian_fn(rng.normal(size=preconditioner.size)) for _ in range(3)]
    expected = [np.linalg.slogdet(jacobian)[1] for jacobian, _ in outputs]
    assert np.ptp(expected) > 1
    np.testing.assert_allclose(np.diff([reported for _, reported in outputs]), np.diff(expected))


def test_case3_with_observers_is_not_whitened_about_a_degenerate_mode(shared):
    data = thurstone.read(shared / "comparisons" / "pwcmp_tmo" / "canonical.csv").pool_groups()
    problem = build_model_problem(data, thurstone.Settings(model="case3"))
    position = approximate_linear_posterior(problem, 0.03).position
    # The joint mode has ω near 0, and one σ over 100 times the others.
    assert 0.15 < position["observer_spread"] < 0.35
    assert np.ptp(position["sigma_spread"] * position["sigma_z"]) < 1
