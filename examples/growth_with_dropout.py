"""A growth curve from a study in which those who score low tend not to return.

Those who stay are the better ones, so dropping incomplete rows overstates both the starting level
and the growth. Full-information maximum likelihood uses every observed value and recovers them.
"""

from itertools import pairwise

import numpy as np
import pandas as pd

import semlite as sl

rng = np.random.default_rng(1)
people, waves = 1000, ["t1", "t2", "t3", "t4"]
truth = pd.Series({"level": 5.0, "slope": 0.5})
level, slope = rng.normal(truth, [1.0, 0.4], (people, 2)).T
scores = level[:, None] + slope[:, None] * np.arange(4) + rng.normal(0, 0.7, (people, 4))
data = pd.DataFrame(scores, columns=waves)

gone = np.zeros(people, dtype=bool)
for last, wave in pairwise(waves):
    chance = np.where(data[last] < data[last].median(), 0.45, 0.05)
    gone |= rng.uniform(size=people) < chance
    data.loc[gone, wave] = np.nan

model = """
    level =~ 1*t1 + 1*t2 + 1*t3 + 1*t4
    slope =~ 0*t1 + 1*t2 + 2*t3 + 3*t4
"""
fit = sl.growth(model, data, missing="ml")
print(fit.summary(fit_measures=True), end="\n\n")
print("Share of the rows with each pair of waves", fit.coverage().round(2), sep="\n", end="\n\n")

means = {"truth": truth}
for name, each in {"FIML": fit, "listwise": sl.growth(model, data.dropna())}.items():
    means[name] = each.parameter_estimates().query("op == '~1'").set_index("lhs")["est"]
print(pd.DataFrame(means, index=truth.index).round(2))

fit.plot_trajectories().savefig("growth_with_dropout.png")
