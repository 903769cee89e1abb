import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from thurstone import core
from thurstone.core.laplace import build_objective, compute_laplace_correction, replace_spreads


def test_solve_supports_vmap_and_preserves_float32():
    wins = np.float32([[3], [10], [17], [20]])

    def solve(first_wins):
        pairs = core.Pairs(np.array([0]), np.array([1]), first_wins, 0, 20 - first_wins)
        return core.solve(pairs, 2, prior=core.Prior.none())

    solution = jax.device_get(jax.jit(jax.vmap(solve))(wins))
    assert solution.params.scale.dtype == np.float32
    assert solution.converged.tolist() == [True, True, True, False]
    differences = -np.diff(solution.params.scale[:3])
    np.testing.assert_allclose(differences, stats.norm.ppf(wins[:3] / 20), atol=1e-5)


def test_solve_gradient_matches_finite_differences(pairs):
    @jax.jit
    @jax.value_and_grad
    def compute_ndl(wins):
        solution = core.solve(pairs._replace(first_wins=wins, second_wins=20 - wins), 4)
        return jnp.ptp(solution.params.scale)

    wins = pairs.first_wins
    expected = [
        (float(compute_ndl(wins + step)[0]) - float(compute_ndl(wins - step)[0])) / 2e-4
        for step in 1e-4 * np.eye(6)
    ]
    np.testing.assert_allclose(compute_ndl(wins)[1], expected, rtol=1e-5, atol=1e-8)


def test_laplace_correction_matches_the_dense_log_determinant(pairs):
    wins = np.random.default_rng(0).integers(0, 7, 18).astype(float)
    first, second = np.tile(pairs[:2], 3)
    pairs = core.Pairs(first, second, wins, 0.0, 6 - wins, observer=np.repeat(range(3), 6))

    @jax.jit
    def compute_both():
        terms = core.Terms(observers=True, position=True)
        model = core.posterior(pairs, 4, terms=terms, num_observers=3)
        position = replace_spreads(model.start, 0.2)
        objective = build_objective(model, position)
        _, log_determinant = jnp.linalg.slogdet(jax.hessian(objective.loss_fn)(objective.start))
        return compute_laplace_correction(model, position), -log_determinant / 2

    blockwise, dense = map(float, compute_both())
    assert blockwise == pytest.approx(dense)
