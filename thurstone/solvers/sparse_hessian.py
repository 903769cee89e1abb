"""A Hessian with a few dense rows and a large sparse block, which is eliminated first."""

__lazy_modules__ = ["scipy.sparse.linalg"]

from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

_NUM_TRACE_PROBES = 64
_SOLVE_CHUNK_SIZE = 256


class SparseHessian:
    """A positive definite Hessian of the shared variables and the observers' deviations.

    Attributes:
        deviation_diagonal: Its diagonal for the deviations.
        precision: The Schur complement: the shared variables' marginal precision.
    """

    def __init__(self, shared: np.ndarray, cross: csc_array, deviations: csc_array) -> None:
        self._cross = cross
        self.deviation_diagonal = deviations.diagonal()
        self._solve_deviations = np.copy
        precision = shared.copy()
        if deviations.shape[0]:
            self._solve_deviations = splu(deviations, "NATURAL", diag_pivot_thresh=0).solve
            for start in range(0, len(shared), _SOLVE_CHUNK_SIZE):
                chunk = slice(start, start + _SOLVE_CHUNK_SIZE)
                precision[:, chunk] -= cross.T @ self._solve_deviations(cross[:, chunk].toarray())
        try:
            self._factor = cho_factor(precision)
        except np.linalg.LinAlgError:
            # Away from the mode, a term that is not linear can give negative curvature.
            norms = np.sqrt(np.abs(precision.diagonal()).clip(1e-30))
            norms = np.outer(norms, norms)
            eigenvalues, vectors = np.linalg.eigh(precision / norms)
            precision = (vectors * np.abs(eigenvalues).clip(1e-12)) @ vectors.T * norms
            self._factor = cho_factor(precision)
        self.precision = precision

    @cached_property
    def covariance(self) -> Float[np.ndarray, "shared shared"]:
        """The shared variables' marginal covariance."""
        return cho_solve(self._factor, np.eye(len(self.precision)))

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """Multiplies a vector, or each column of a matrix, by the inverse Hessian."""
        shared, deviations = np.split(vectors, [len(self.precision)])
        shared = shared - self._cross.T @ self._solve_deviations(deviations)
        shared = cho_solve(self._factor, shared)
        return np.concatenate([shared, self._solve_deviations(deviations - self._cross @ shared)])

    def estimate_variances(self) -> np.ndarray:
        """Estimates the inverse's diagonal: exactly, and for the deviations by signed probes."""
        num_shared = len(self.precision)
        indices = np.arange(len(self.deviation_diagonal))
        if not len(indices):
            return self.covariance.diagonal()
        entries = (num_shared + indices, indices % _NUM_TRACE_PROBES)
        probes = np.zeros((num_shared + len(indices), _NUM_TRACE_PROBES))
        probes[entries] = np.random.default_rng(0).choice([-1, 1], len(indices))
        return np.append(self.covariance.diagonal(), self.solve(probes)[entries] * probes[entries])
