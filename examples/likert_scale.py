"""A six-item Likert scale: WLSMV, what treating the items as continuous costs, and two groups."""

import numpy as np
import pandas as pd

import semlite as sl

rng = np.random.default_rng(7)
n, loadings = 800, np.array([0.85, 0.8, 0.75, 0.7, 0.65, 0.6])
site = rng.choice(["clinic", "online"], n)
worry = rng.normal(size=n) + 0.4 * (site == "clinic")
responses = np.outer(worry, loadings) + rng.normal(size=(n, 6)) * np.sqrt(1 - loadings**2)

# Most people answer "never", as is usual with symptoms.
codes = pd.DataFrame(
    np.digitize(responses, [0.4, 1.0, 1.6]), columns=[f"q{i}" for i in range(1, 7)]
)
answers = pd.CategoricalDtype(["never", "sometimes", "often", "always"], ordered=True)
data = codes.apply(pd.Categorical.from_codes, dtype=answers).assign(site=site)

model = "worry =~ q1 + q2 + q3 + q4 + q5 + q6"
fit = sl.cfa(model, data, std_lv=True)  # ordered categoricals are ordinal without any option
print(fit.summary(fit_measures=True, standardized=True))

as_numbers = sl.cfa(model, codes, std_lv=True)
comparison = {
    "population": loadings,
    "ordinal": fit.standardized_solution().est_std[:6],
    "as continuous": as_numbers.standardized_solution().est_std[:6],
}
print(pd.DataFrame(comparison).set_axis(codes.columns).round(2), end="\n\n")

# Do the items work alike at both sites, so that the sites' means can be compared?
configural = sl.cfa(model, data, group="site")
scalar = sl.cfa(model, data, group="site", group_equal=["thresholds", "loadings", "intercepts"])
print(sl.anova(configural, scalar), end="\n\n")
print(scalar.standardized_solution().query("lhs == 'worry' and op == '~1' and group == 2"))
