"""Seeded models and data that are hard to fit. Each design returns a model and its population."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

Rng = np.random.Generator


class Design(NamedTuple):
    model: str
    cov: np.ndarray  # of x1, x2, … in the population
    nobs: int


class Case(NamedTuple):
    design: str
    number: int
    model: str
    cov: pd.DataFrame  # of a sample, with divisor n
    nobs: int


def _items(indices) -> str:
    return " + ".join(f"x{i + 1}" for i in indices)


def _factors(count: int, each: int) -> str:
    return "\n".join(f"f{k + 1} =~ {_items(range(k * each, (k + 1) * each))}" for k in range(count))


def _simple(rng: Rng, count: int, each: int, low: float, high: float) -> np.ndarray:
    """Loadings of `each` items on each of `count` factors."""
    return np.kron(np.eye(count), np.ones((each, 1))) * rng.uniform(low, high, (count * each, 1))


def _equal(count: int, correlation: float) -> np.ndarray:
    return correlation + (1 - correlation) * np.eye(count)


def _cov(loadings: np.ndarray, factors: np.ndarray) -> np.ndarray:
    common = loadings @ factors @ loadings.T
    return common + np.diag(np.maximum(1 - common.diagonal(), 0.1))


def thirty_rows(rng: Rng) -> Design:
    return Design(_factors(3, 3), _cov(_simple(rng, 3, 3, 0.4, 0.8), _equal(3, 0.3)), 30)


def weak_markers(rng: Rng) -> Design:
    loadings = _simple(rng, 3, 4, 0.5, 0.8)
    loadings[[0, 4, 8], [0, 1, 2]] = rng.uniform(0.0, 0.15, 3)
    return Design(_factors(3, 4), _cov(loadings, _equal(3, 0.4)), 100)


def reversed_markers(rng: Rng) -> Design:
    loadings = _simple(rng, 3, 3, 0.5, 0.8)
    loadings[[0, 3, 6], [0, 1, 2]] = -rng.uniform(0.1, 0.5, 3)
    model = _factors(3, 3) + "\nf3 ~ f1 + f2"
    return Design(model, _cov(loadings, _equal(3, 0.4)), 100)


def two_indicators(rng: Rng) -> Design:
    return Design(_factors(3, 2), _cov(_simple(rng, 3, 2, 0.5, 0.8), _equal(3, 0.2)), 80)


def second_order(rng: Rng) -> Design:
    model = _factors(3, 3) + "\ng =~ f1 + f2 + f3"
    return Design(model, _cov(_simple(rng, 3, 3, 0.4, 0.8), _equal(3, 0.25)), 80)


def bifactor(rng: Rng) -> Design:
    loadings = np.hstack([rng.uniform(0.4, 0.7, (12, 1)), _simple(rng, 3, 4, 0.1, 0.5)])
    apart = "g ~~ 0*f1 + 0*f2 + 0*f3\nf1 ~~ 0*f2 + 0*f3\nf2 ~~ 0*f3"
    model = f"g =~ {_items(range(12))}\n{_factors(3, 4)}\n{apart}"
    return Design(model, _cov(loadings, np.eye(4)), 200)


def multitrait_multimethod(rng: Rng) -> Design:
    methods = np.tile(np.eye(3), (3, 1)) * rng.uniform(0.2, 0.5, (9, 1))
    loadings = np.hstack([_simple(rng, 3, 3, 0.5, 0.8), methods])
    lines = [f"m{k + 1} =~ {_items(range(k, 9, 3))}" for k in range(3)]
    model = "\n".join([_factors(3, 3), *lines, "f1 + f2 + f3 ~~ 0*m1 + 0*m2 + 0*m3"])
    return Design(model, _cov(loadings, np.kron(np.eye(2), _equal(3, 0.3))), 250)


def weak_instruments(rng: Rng) -> Design:
    paths, errors = np.zeros((6, 6)), np.eye(6)
    paths[0, 1], paths[1, 0] = rng.uniform(-0.6, 0.6, 2)
    paths[0, 2:4], paths[1, 4:6] = rng.uniform(0.0, 0.2, (2, 2))
    errors[0, 1] = errors[1, 0] = rng.uniform(-0.6, 0.6)
    effects = np.linalg.inv(np.eye(6) - paths)
    return Design(
        "x1 ~ x2 + x3 + x4\nx2 ~ x1 + x5 + x6\nx1 ~~ x2", effects @ errors @ effects.T, 100
    )


def too_few_factors(rng: Rng) -> Design:
    cov = _cov(_simple(rng, 3, 3, 0.5, 0.9), _equal(3, rng.uniform(0.0, 0.3)))
    return Design(_factors(1, 9), cov, 200)


def wrong_items(rng: Rng) -> Design:
    cov, order = _cov(_simple(rng, 3, 4, 0.5, 0.9), _equal(3, 0.25)), rng.permutation(12)
    return Design(_factors(3, 4), cov[np.ix_(order, order)], 200)


def fixed_covariances(rng: Rng) -> Design:
    between, residual = rng.uniform(-0.9, 0.9, 2).round(2)
    model = f"{_factors(2, 4)}\nf1 ~~ {between}*f2\nx2 ~~ {residual}*x6"
    return Design(model, _cov(_simple(rng, 2, 4, 0.5, 0.8), _equal(2, 0.4)), 150)


DESIGNS: tuple[Callable[[Rng], Design], ...] = (
    thirty_rows,
    weak_markers,
    reversed_markers,
    two_indicators,
    second_order,
    bifactor,
    multitrait_multimethod,
    weak_instruments,
    too_few_factors,
    wrong_items,
    fixed_covariances,
)


def case(design: Callable[[Rng], Design], seed: int, number: int) -> Case:
    rng = np.random.default_rng([seed, DESIGNS.index(design), number])
    model, cov, nobs = design(rng)
    rows = rng.standard_normal((nobs, len(cov))) @ np.linalg.cholesky(cov).T
    names = [f"x{i + 1}" for i in range(len(cov))]
    sample = pd.DataFrame(np.cov(rows.T, bias=True), names, names)
    return Case(design.__name__.replace("_", " "), number, model, sample, nobs)


def cases(seed: int, each: int) -> Iterator[Case]:
    return (case(design, seed, number) for design in DESIGNS for number in range(each))
