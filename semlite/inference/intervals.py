"""Intervals from draws (Davison and Hinkley 1997, chapter 5). A column is a parameter."""

import numpy as np
from scipy.special import ndtr, ndtri


def quantiles(draws: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The (R + 1)p-th of R ordered draws, interpolated on the normal scale."""
    count = len(draws)
    return np.interp(ndtri(probabilities), ndtri(np.arange(1, count + 1) / (count + 1)), draws)


def tail_probabilities(level: float, bias: float = 0.0, acceleration: float = 0.0) -> np.ndarray:
    """Where among the draws the limits lie: Φ(z₀ + (z₀ + z) / (1 − a(z₀ + z)))."""
    z = bias + ndtri([(1 - level) / 2, (1 + level) / 2])
    return ndtr(bias + z / np.maximum(1 - acceleration * z, 1e-12))


def median_bias(draws: np.ndarray, estimate: float) -> float:
    """z₀, from the share of draws below the estimate. Ties (at a bound, say) count half."""
    return float(ndtri(np.mean(draws < estimate) + np.mean(draws == estimate) / 2))


def acceleration(jackknifed: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """a, a sixth of the skewness of each estimate's linear approximation."""
    influence = np.empty_like(jackknifed)
    for stratum in np.unique(strata):
        own = jackknifed[strata == stratum]
        influence[strata == stratum] = (own.mean(axis=0) - own) * (len(own) - 1) / len(own)
    size = np.linalg.norm(influence, axis=0)
    return ((influence / np.where(size == 0, 1, size)) ** 3).sum(axis=0) / 6


def intervals(
    draws: np.ndarray,
    level: float,
    estimates: np.ndarray | None = None,
    accelerations: np.ndarray | None = None,
) -> np.ndarray:
    """Lower and upper limits, one row for each parameter; NaN where there are none.

    Percentile limits from the draws alone, bias-corrected with `estimates`, and BCa with
    `accelerations` too. Draws in which a parameter is undefined do not count for it.
    """
    limits = np.full((draws.shape[1], 2), np.nan)
    for j, column in enumerate(draws.T):
        ordered = np.sort(column[np.isfinite(column)])
        if len(ordered) < 2:
            continue
        bias = 0.0 if estimates is None else median_bias(ordered, estimates[j])
        if np.isfinite(bias):
            a = 0.0 if accelerations is None else accelerations[j]
            limits[j] = quantiles(ordered, tail_probabilities(level, bias, a))
    return limits


def standard_errors(draws: np.ndarray) -> np.ndarray:
    """The standard deviation of each parameter's finite draws, with divisor R as in lavaan."""
    finite = (column[np.isfinite(column)] for column in draws.T)
    return np.array([column.std() if len(column) > 1 else np.nan for column in finite])
