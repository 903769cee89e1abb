"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021).

BlackJAX's `rhat` and `ess_bulk` compile for each shape of draws. For 4 × 1,000 × 12 draws that
took 2.8 CPU-seconds, a third of the sampling itself, against 0.014 for this NumPy version. The
tests compare it with ArviZ.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

Draws = Float[np.ndarray, "chains draws quantities"]

MAX_R_HAT = 1.01
MIN_ESS = 400


def compute_r_hat(draws: Draws) -> Float[np.ndarray, " quantities"]:
    """Computes the larger of the R-hat values for the bulk and for the tails."""
    draws = _split_chains(draws)
    folded = np.abs(draws - np.median(draws, axis=(0, 1)))
    ratios = []
    for values in (draws, folded):
        within_variance, total_variance = _estimate_variances(_rank_normalize(values))
        ratios.append(total_variance / within_variance)
    return np.sqrt(np.max(ratios, axis=0))


def compute_ess(draws: Draws) -> Float[np.ndarray, " quantities"]:
    """Computes the bulk effective sample size, by Geyer's initial monotone sequence."""
    draws = _rank_normalize(_split_chains(draws))
    num_chains, num_draws, _ = draws.shape
    within_variance, total_variance = _estimate_variances(draws)
    centered = draws - draws.mean(axis=1, keepdims=True)
    power_spectrum = np.abs(np.fft.rfft(centered, 2 * num_draws, axis=1)) ** 2
    autocovariance = np.fft.irfft(power_spectrum, axis=1)[:, :num_draws].mean(axis=0) / num_draws
    autocorrelation = 1 - (within_variance - autocovariance) / total_variance
    autocorrelation[0] = 1
    pair_sums = autocorrelation[: num_draws - 1 : 2] + autocorrelation[1::2]
    monotone_sums = np.maximum(np.minimum.accumulate(pair_sums), 0)
    autocorrelation_time = 2 * monotone_sums.sum(axis=0) - 1
    total_draws = num_chains * num_draws
    return total_draws / np.maximum(autocorrelation_time, 1 / np.log10(total_draws))


def _split_chains(draws: Draws) -> Draws:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _rank_normalize(draws: Draws) -> Draws:
    pooled = draws.reshape(-1, draws.shape[-1])
    ranks = np.arange(1, len(pooled) + 1)
    quantiles = ndtri((ranks - 3 / 8) / (len(pooled) + 1 / 4))
    scores = np.empty_like(pooled)
    np.put_along_axis(scores, pooled.argsort(axis=0), quantiles[:, None], axis=0)
    return scores.reshape(draws.shape)


def _estimate_variances(draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Estimates the variance within chains, and the total variance."""
    within_variance = draws.var(axis=1, ddof=1).mean(axis=0)
    between_variance = draws.mean(axis=1).var(axis=0, ddof=1)
    return within_variance, within_variance * (1 - 1 / draws.shape[1]) + between_variance
