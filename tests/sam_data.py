"""Data for the references of composites and of `sam`."""

import numpy as np
import pandas as pd

import semlite as sl


def gappy():
    frame = sl.datasets.holzinger_swineford()
    row = np.arange(len(frame))
    gaps = {"x1": 7, "x2": 9, "x5": 8, "x9": 11}
    return frame.assign(**{name: frame[name].mask(row % k == k - 1) for name, k in gaps.items()})


def one_factor(n=60):
    """Two triples of items that measure the same factor, so that VETA is nearly singular."""
    rng = np.random.RandomState(1)
    items = rng.normal(size=(n, 1)) + 0.7 * rng.normal(size=(n, 6))
    return pd.DataFrame(items, columns=[f"x{i}" for i in range(1, 7)]).round(6)
