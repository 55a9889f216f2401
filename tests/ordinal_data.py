"""Ordinal variables cut from Holzinger and Swineford's tests, as in `reference/polychoric.R`."""

import numpy as np

from semlite.datasets import holzinger_swineford

CUTS = {
    "u1": ("x1", [4, 5, 6]),
    "u2": ("x2", [5.5, 6.5]),
    "u3": ("x3", [2]),
    "u4": ("x4", [2.1, 3.1, 4.1]),
    "u5": ("x5", [3.5, 5]),
    "u6": ("x6", [1.5, 2.5]),
    "rare": ("x4", [4.9]),
    "common": ("x4", [2.1]),
}


def items(gaps=False):
    data = holzinger_swineford()
    row = np.arange(1, len(data) + 1)
    for name, (source, cuts) in CUTS.items():
        data[name] = np.digitize(data[source], cuts, right=True).astype(float)
    data["w"] = 0.5 + row % 5
    data["room"] = row % 30
    if gaps:
        for step, name in enumerate(["u1", "x2", "u3", "u4", "x5"], 6):
            data.loc[row % step == 0, name] = np.nan
    return data


def items_with_gaps():
    return items(gaps=True)
