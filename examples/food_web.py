"""A food web as a graphical model: a predator, eight prey and the resource that they share.

Every pair of species is strongly correlated, yet the prey do not act on one another: they rise
and fall together only through the predator and the resource. The precision matrix shows it.
"""

from itertools import combinations

import numpy as np
import pandas as pd

import semlite as sl

rng = np.random.default_rng(1)
rows = 50
prey = [f"prey{number}" for number in range(1, 9)]
resource, predator = rng.normal(size=(2, rows))
web = pd.DataFrame({"predator": predator})
for name in prey:
    web[name] = 0.7 * resource - 0.7 * predator + rng.normal(scale=0.3, size=rows)
web["resource"] = resource
print(web.corr().round(2), end="\n\n")

# The lasso path, with the penalty chosen by 10-fold cross-validation.
path = sl.ggm_path(web, folds=10, seed=1)
print(path.best, path.best.edges().head(10), sep="\n", end="\n\n")
path.plot_path().savefig("food_web_path.png")
path.plot_cv().savefig("food_web_cv.png")
path.best.plot().savefig("food_web_lasso.png")

# The lasso keeps some edges among the prey. ML without them tests whether they are needed.
fit = sl.ggm(web, zeros=combinations(prey, 2))
print(fit.summary(), end="\n\n")
fit.plot().savefig("food_web_network.png")

# Bootstrap intervals for the other entries of the precision matrix, and as partial correlations.
boot = fit.bootstrap(draws=1000, seed=1)
for standardized in (False, True):
    table = boot.parameter_estimates(standardized=standardized).query("lhs != rhs")
    print(table[["lhs", "rhs", "est", "ci_lower", "ci_upper"]].round(2), end="\n\n")
