"""A missing path changes the loadings of a joint fit, but not those of a fit in two steps."""

import pandas as pd

import semlite as sl

data = sl.datasets.holzinger_swineford()
chain = """
    visual =~ x1 + x2 + x3
    textual =~ x4 + x5 + x6
    speed =~ x7 + x8 + x9
    textual ~ visual
    speed ~ textual
"""
full = chain + "speed ~ visual"

fit = sl.sam(chain, data)
print(fit.summary(standardized=True))

print("\nDoes visual ability also reach speed directly?")
print(sl.anova(chain=fit, full=sl.sam(full, data)))

print("\nThe standardized loadings of speed:")
loadings = {
    (method.__name__, name): method(model, data).loadings().loc["x7":, "speed"]
    for method in (sl.sem, sl.sam)
    for name, model in (("chain", chain), ("full", full))
}
print(pd.DataFrame(loadings).round(3))
