import itertools

import jax
import numpy as np
from scipy import stats

from renders.deferred import noise
from renders.tracer.vectors import Vec3

POINTS = np.random.default_rng(0).uniform(-20, 20, (3, 2000)).astype(np.float32)


def test_value_noise_is_continuous_across_cells_and_uniform_at_lattice_points():
    evaluate = jax.jit(lambda points: noise.evaluate_value_noise(Vec3(*points), salt=0))
    lattice_points = np.round(POINTS)
    values = evaluate(lattice_points)
    assert stats.kstest(values, stats.uniform(-1, 2).cdf).pvalue > 1e-3
    np.testing.assert_allclose(evaluate(lattice_points - 1e-3), values, atol=1e-4)


def test_fractal_noise_fades_out_above_nyquist_limit():
    @jax.jit
    def evaluate(cycles_per_pixel):
        return noise.evaluate_fractal_noise(
            Vec3(*POINTS), gain=0.5, cycles_per_pixel=cycles_per_pixel, num_octaves=2, salt=0
        )

    assert np.std(evaluate(0.01)) > 0.3
    assert not np.any(evaluate(1.0))


def test_voronoi_without_jitter_matches_brute_force_search():
    cells = jax.jit(lambda: noise.evaluate_voronoi(Vec3(*POINTS), jitter=0.0, salt=0))()
    offsets = np.array(list(itertools.product((-1, 0, 1), repeat=3)))[:, :, None]
    distances = np.sort(np.linalg.norm(np.floor(POINTS) + offsets + 0.5 - POINTS, axis=1), axis=0)
    np.testing.assert_allclose(cells.nearest_distance, distances[0], atol=1e-5)
    np.testing.assert_allclose(cells.second_distance, distances[1], atol=1e-5)
