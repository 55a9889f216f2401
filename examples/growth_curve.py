"""Linear growth over four waves, with a treatment that raises the slope."""

import numpy as np
import pandas as pd

import semlite as sl

rng, n = np.random.default_rng(1), 400
treated = rng.integers(2, size=n)
level = rng.normal(10, 1.5, n)
slope = rng.normal(0.5 + 0.3 * treated, 0.4)
waves = level[:, None] + slope[:, None] * np.arange(4) + rng.normal(size=(n, 4))
data = pd.DataFrame(waves, columns=["t1", "t2", "t3", "t4"]).assign(treated=treated)

model = """
    level =~ 1*t1 + 1*t2 + 1*t3 + 1*t4
    slope =~ 0*t1 + 1*t2 + 2*t3 + 3*t4
    level + slope ~ treated
"""
fit = sl.growth(model, data)
print(fit.summary(fit_measures=True))
print(fit.factor_scores().head().round(2))
