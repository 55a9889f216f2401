"""Data for the tests of exploratory factors."""

import numpy as np
import pandas as pd

import semlite as sl

ITEMS = [f"x{i}" for i in range(1, 10)]


def abilities():
    return sl.datasets.holzinger_swineford()[ITEMS]


def with_gaps():
    frame = abilities()
    return frame.mask(np.random.RandomState(0).rand(*frame.shape) < 0.1)


def ratings():
    """The abilities cut into four categories, with the school and the age."""
    frame = sl.datasets.holzinger_swineford()
    cut = frame[ITEMS].apply(lambda x: np.searchsorted(x.quantile([0.2, 0.5, 0.8]), x))
    return cut.assign(school=frame["school"], ageyr=frame["ageyr"])


def simple_structure(items, factors, nobs, seed=0):
    """Correlated factors, each with its own run of items, and small cross-loadings."""
    rng = np.random.RandomState(seed)
    loadings = rng.normal(0, 0.08, (items, factors))
    loadings[np.arange(items), np.arange(items) * factors // items] = rng.uniform(0.5, 0.8, items)
    scores = 0.55 * rng.normal(size=(nobs, 1)) + 0.835 * rng.normal(size=(nobs, factors))
    values = scores @ loadings.T + rng.normal(0, 0.7, (nobs, items))
    return pd.DataFrame(values, columns=[f"y{i + 1}" for i in range(items)]).round(6)


def two_occasions():
    """Six items of two factors, measured twice."""
    rng, n = np.random.RandomState(3), 500
    loadings = np.array([[0.8, 0.7, 0.6, 0.1, 0, 0.2], [0.1, 0, 0.2, 0.8, 0.7, 0.6]])
    first = rng.normal(size=(n, 2)) @ [[1, 0.3], [0, 0.95]]
    second = 0.6 * first + rng.normal(size=(n, 2))
    values = np.hstack([first @ loadings, second @ loadings]) + rng.normal(0, 0.6, (n, 12))
    return pd.DataFrame(values, columns=[f"{t}{i}" for t in "ab" for i in range(1, 7)]).round(6)
