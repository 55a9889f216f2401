"""Ordinal variables cut from Holzinger and Swineford's tests, as in `reference/ordinal.R`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from semlite.datasets import holzinger_swineford

REFERENCE = json.loads((Path(__file__).parent / "reference" / "ordinal.json").read_text())
CUTS = {
    "u1": ("x1", [4, 5, 6]),
    "u2": ("x2", [5.5, 6.5]),
    "u3": ("x3", [2]),
    "u4": ("x4", [2.1, 3.1, 4.1]),
    "u5": ("x5", [3.5, 5]),
    "u6": ("x6", [1.5, 2.5]),
    "rare": ("x4", [4.9]),
    "half": ("x5", [4]),
}


def items(gaps=False):
    data = holzinger_swineford()
    row = np.arange(1, len(data) + 1)
    for name, (source, cuts) in CUTS.items():
        data[name] = np.digitize(data[source], cuts, right=True).astype(float)
    data["w"] = 0.5 + row % 5
    if gaps:
        for step, name in enumerate(["u1", "x2", "u3", "u4", "x5"], 6):
            data.loc[row % step == 0, name] = np.nan
    return pd.DataFrame(data)
