"""Seeded rows in clusters."""

import numpy as np
import pandas as pd


def draw(sizes, seed=0, unique=0.45):
    """Two factors at each level. x1 and x2 describe rows, w1 and w2 clusters, and m both."""
    rng = np.random.default_rng(seed)
    cluster = np.repeat(np.arange(len(sizes)), sizes)

    def level(n, spread, noise):
        a, b, m, e = rng.normal(size=(4, n))
        f = 0.5 * a + 0.3 * b + 0.3 * m + rng.standard_t(8, n) * spread
        factors = np.repeat(np.column_stack([f, 0.4 * f + e * spread]), 3, axis=1)
        return a, b, m, factors * [1, 0.8, 0.7, 1, 0.9, 0.6] + noise * rng.normal(size=(n, 6))

    x1, x2, m, y = level(len(cluster), 0.8, 0.9)
    w1, w2, mb, yb = (part[cluster] for part in level(len(sizes), 0.6, unique))
    frame = pd.DataFrame(y + yb + np.arange(6), columns=[f"y{i}" for i in range(1, 7)])
    others = {"x1": x1 + 2, "x2": x2, "w1": w1 - 1, "w2": w2, "m": m + mb + 3}
    return frame.assign(**others, school=cluster, region=np.where(cluster % 5 < 2, "east", "west"))


def schools():
    """150 clusters of 1 to 14 rows, in no order."""
    sizes = np.random.default_rng(1).integers(1, 15, 150)
    return draw(sizes).sample(frac=1, random_state=2).round(5)


def with_gaps(frame, columns, share=0.12, seed=3):
    rng, frame = np.random.default_rng(seed), frame.copy()
    for name in columns:
        gone = rng.random(len(frame)) < share
        frame.loc[gone[frame["school"]] if name.startswith("w") else gone, name] = np.nan
    return frame


def gaps():
    return with_gaps(schools(), ["y1", "y2", "y3", "w2", "x2"])


def alike():
    """The indicators have no variance of their own between clusters."""
    return draw(np.random.default_rng(4).integers(3, 12, 60), seed=5, unique=0.0).round(5)


def centred(frame=None):
    """lavaan's cluster scores are right only where the predictors within clusters have mean 0."""
    frame, x = schools() if frame is None else frame, ["x1", "x2"]
    frame[x] -= frame.groupby("region")[x].transform("mean")
    return frame.round(6)


def centred_gaps():
    return centred(with_gaps(schools(), ["y1", "y2", "y3"]))
