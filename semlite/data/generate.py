"""Random rows with given means, covariances and, if wanted, skewness and kurtosis.

Non-normal variables are cubics of normal ones (Fleishman 1978), whose correlations are chosen so
that the cubics have the wanted ones (Vale and Maurelli 1983).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from semlite.errors import ModelError, OptionError, listed


@dataclass(frozen=True, eq=False)
class Population:
    mean: np.ndarray
    sd: np.ndarray
    root: np.ndarray  # a square root of the normal variables' correlations
    cubics: np.ndarray | None  # rows b, c, d of y = −c + bz + cz² + dz³; None if all are normal

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        mean: np.ndarray,
        cov: np.ndarray,
        skewness: ArrayLike = 0.0,
        kurtosis: ArrayLike = 0.0,
    ) -> "Population":
        """`skewness` and (excess) `kurtosis` are one number, or one for each variable."""
        variances = np.diag(cov)
        if bad := listed(name for name, v in zip(names, variances) if not 0 <= v < np.inf):
            raise ModelError(f"The model implies a negative or infinite variance for {bad}.")
        sd, cor = np.sqrt(variances), _correlations(cov)
        if bad := indefinite(names, cor):
            raise ModelError(
                f"No data can have the covariances that the model implies for {bad}: they are "
                "not positive definite. Lower the covariances or raise the residual variances."
            )
        shapes = list(zip(*(np.broadcast_to(v, len(names)) for v in (skewness, kurtosis))))
        if not np.any(shapes):
            return cls(mean, sd, _root(cor), None)
        solved = {shape: fleishman(*shape) for shape in set(shapes)}
        cubics = np.array([solved[shape] for shape in shapes]).T
        normal_cor = intermediate_correlations(names, cor, cubics)
        if bad := indefinite(names, normal_cor):
            raise OptionError(
                f"The correlations of {bad} cannot be reached with this skewness and kurtosis. "
                "Ask for milder ones."
            )
        return cls(mean, sd, _root(normal_cor), cubics)

    def draw(self, nobs: int, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((nobs, len(self.sd))) @ self.root.T
        if self.cubics is not None:
            b, c, d = self.cubics
            z = -c + z * (b + z * (c + z * d))
        return self.mean + self.sd * z


def fleishman(skewness: float, kurtosis: float) -> np.ndarray:
    """b, c, d for which −c + bz + cz² + dz³ has variance 1 and this skewness and kurtosis."""
    from scipy.optimize import root

    def gaps(cubic: np.ndarray) -> list[float]:
        b, c, d = cubic
        fourth = b * d + c**2 * (1 + b**2 + 28 * b * d)
        fourth += d**2 * (12 + 48 * b * d + 141 * c**2 + 225 * d**2)
        return [
            b**2 + 6 * b * d + 2 * c**2 + 15 * d**2 - 1,
            2 * c * (b**2 + 24 * b * d + 105 * d**2 + 2) - skewness,
            24 * fourth - kurtosis,
        ]

    # The equations have several roots; the usual one is the nearest to y = z.
    for start in ([1.0, 0.0, 0.0], [0.5, 0.1 * np.sign(skewness), 0.15]):
        with np.errstate(all="ignore"):
            cubic = root(gaps, start, tol=1e-13).x
            if np.abs(gaps(cubic)).max() < 1e-8:
                return cubic if cubic[0] + 3 * cubic[2] > 0 else cubic * [-1, 1, -1]
    raise OptionError(
        f"No cubic of a normal variable has skewness {skewness:g} and excess kurtosis "
        f"{kurtosis:g}. The kurtosis must be from about 1.6 × skewness² − 1.15 to about 100."
    )


def intermediate_correlations(
    names: Sequence[str], cor: np.ndarray, cubics: np.ndarray
) -> np.ndarray:
    """The normal variables' correlations ρ that give their cubics the correlations `cor`."""
    b, c, d = cubics
    linear, square, cube = np.outer(b + 3 * d, b + 3 * d), 2 * np.outer(c, c), 6 * np.outer(d, d)

    def reached(rho: np.ndarray) -> np.ndarray:
        return rho * (linear + rho * (square + rho * cube))

    # Strong skewness makes `reached` turn before ±1: search only where it rises.
    with np.errstate(all="ignore"):
        turns = [linear / (s * np.sqrt(square**2 - 3 * linear * cube) - square) for s in (-1, 1)]
    low = np.max([np.where((t < 0) & (t > -1), t, -1.0) for t in turns], axis=0)
    high = np.min([np.where((t > 0) & (t < 1), t, 1.0) for t in turns], axis=0)
    least, most = reached(low), reached(high)
    for i, j in np.argwhere(np.triu((cor < least) | (cor > most), 1)).tolist():
        raise OptionError(
            f"With this skewness and kurtosis, {names[i]} and {names[j]} can correlate from "
            f"{least[i, j]:.2f} to {most[i, j]:.2f}, but the model implies {cor[i, j]:.2f}."
        )
    for _ in range(53):  # bisection, to the last bit
        middle = (low + high) / 2
        short = reached(middle) < cor
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    np.fill_diagonal(high, 1.0)
    return high


def indefinite(names: Sequence[str], cov: np.ndarray) -> str:
    """The variables that keep a matrix from being positive semidefinite, if any."""
    values, vectors = np.linalg.eigh(_correlations(cov))
    weights = np.abs(vectors[:, 0])
    blamed = (name for name, weight in zip(names, weights) if weight > 0.2 * weights.max())
    return "" if values[0] > -1e-9 else listed(blamed)


def _correlations(cov: np.ndarray) -> np.ndarray:
    sd = np.sqrt(np.where(cov.diagonal() == 0, 1.0, np.abs(cov.diagonal())))
    return cov / np.outer(sd, sd)


def _root(cor: np.ndarray) -> np.ndarray:
    """The symmetric root, which is unique, and exists where a variable has no residual too."""
    values, vectors = np.linalg.eigh(cor)
    return (vectors * np.sqrt(np.where(values > 1e-13, values, 0.0))) @ vectors.T
