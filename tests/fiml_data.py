"""Incomplete data for the tests. RandomState is used because its streams never change."""

import numpy as np
import simulated


def scattered(frame, columns, share, seed):
    gaps = np.random.RandomState(seed).uniform(size=(len(frame), len(columns))) < share
    return frame.assign(**frame[columns].mask(gaps))


def abilities():
    names = [f"x{i}" for i in range(2, 10)] + ["ageyr"]
    return scattered(simulated.holzinger_swineford(), names, 0.12, 1)


def survey():
    """y3 is missing where y1 is high, and other values at random."""
    frame = simulated.survey()
    frame["y3"] = frame["y3"].mask(frame["y1"] > frame["y1"].quantile(0.7))
    return scattered(frame, ["y2", "y4", "y5", "y6", "y7", "y8", "x2"], 0.15, 2)


def dropout():
    """Those who score low tend not to return."""
    frame, rng = simulated.waves(), np.random.RandomState(3)
    gone = np.zeros(len(frame), bool)
    for wave in range(2, 6):
        last = frame[f"t{wave - 1}"]
        gone |= rng.uniform(size=len(frame)) < np.where(last < last.median(), 0.3, 0.05)
        frame[f"t{wave}"] = frame[f"t{wave}"].mask(gone)
    return frame
