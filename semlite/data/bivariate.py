"""Probabilities of intervals and rectangles under the standard normal distribution."""

import numpy as np
from scipy.special import ndtr, owens_t

FAR = 1e3  # stands for infinity, so that products with a zero density stay zero
TINY = 1e-300  # no answer is given a smaller probability


def density(x: np.ndarray) -> np.ndarray:
    """φ(x)."""
    return np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


def interval(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Φ(upper) − Φ(lower), taken in the left tail, where it keeps its relative accuracy."""
    return np.maximum(ndtr(np.minimum(upper, -lower)) - ndtr(np.minimum(lower, -upper)), TINY)


def bivariate_density(h: np.ndarray, k: np.ndarray, rho: np.ndarray) -> np.ndarray:
    """φ₂(h, k; ρ), which is also ∂Φ₂/∂ρ (Plackett 1954)."""
    rest = 1 - rho * rho
    exponent = 0.5 * ((k - rho * h) ** 2 / rest + h * h)
    return np.exp(-np.minimum(exponent, 700)) * (exponent < 700) / (2 * np.pi * np.sqrt(rest))


def bivariate_cdf(h: np.ndarray, k: np.ndarray, rho: np.ndarray) -> np.ndarray:
    """Φ₂(h, k; ρ) for |ρ| < 1, by Owen's (1956) T function. The absolute error is about 1e-16."""
    below_h, below_k, h, k, rho = np.broadcast_arrays(ndtr(h), ndtr(k), h, k, rho)
    result = np.minimum(below_h, below_k)  # exact where a limit is infinite
    inside = (np.abs(h) < FAR / 2) & (np.abs(k) < FAR / 2)
    h, k = (np.where(np.abs(x) < 1e-100, 1e-100, x) for x in (h[inside], k[inside]))
    rho = rho[inside]
    spread = np.sqrt(1 - rho * rho)
    result[inside] = (
        0.5 * (below_h[inside] + below_k[inside] - (h * k < 0))
        - owens_t(h, (k - rho * h) / (h * spread))
        - owens_t(k, (h - rho * k) / (k * spread))
    )
    return result


def over_cells(corners: np.ndarray) -> np.ndarray:
    """From a function on a grid's corners (the last two axes) to its increment over each cell."""
    rows = corners[..., 1:, :] - corners[..., :-1, :]
    return rows[..., 1:] - rows[..., :-1]


def cell_probabilities(
    first: np.ndarray, second: np.ndarray, rho: np.ndarray, needed: np.ndarray
) -> np.ndarray:
    """The probability of each cell of grids with edges `first` (…, a, 1) and `second` (…, 1, b).

    Differences of Φ₂ lose a rare cell to rounding, and one stray answer in a highly correlated
    pair lies in just such a cell. Those that are `needed` are integrated directly.
    """
    cells = over_cells(bivariate_cdf(first, second, rho))
    rare = needed & (cells < 1e-8)
    if rare.any():
        limits = first[..., :-1, :], first[..., 1:, :], second[..., :-1], second[..., 1:], rho
        cells[rare] = _rare_rectangle(*(np.broadcast_to(x, rare.shape)[rare] for x in limits))
    return np.maximum(cells, TINY)


def _rare_rectangle(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, rho: np.ndarray
) -> np.ndarray:
    """P(a < X < b, c < Y < d) = ∫ φ(x) P(c < Y < d | x) dx, by the tanh-sinh rule.

    Along the variable whose interval lies further from zero the mass sits at an end of the
    interval, which is where the rule puts its nodes.
    """
    swap = np.maximum(c, -d) > np.maximum(a, -b)
    a, b, c, d = np.where(swap, [c, d, a, b], [a, b, c, d])
    a, b = np.maximum(a, np.minimum(b, 0) - 8), np.minimum(b, np.maximum(a, 0) + 8)
    t, step = np.linspace(-3, 3, 121, retstep=True)
    angle = np.pi / 2 * np.sinh(t)
    weights = step * np.pi / 2 * np.cosh(t) / np.cosh(angle) ** 2
    x = (a + b) / 2 + (b - a) / 2 * np.tanh(angle)[:, None]
    spread = np.sqrt(1 - rho * rho)
    given_x = interval((c - rho * x) / spread, (d - rho * x) / spread)
    return (b - a) / 2 * (weights @ (density(x) * given_x))
