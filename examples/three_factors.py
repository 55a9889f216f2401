"""The three-factor model of Holzinger and Swineford's (1939) mental ability tests."""

import semlite as sl

model = """
    visual  =~ x1 + x2 + x3
    textual =~ x4 + x5 + x6
    speed   =~ x7 + x8 + x9
"""
fit = sl.cfa(model, sl.datasets.holzinger_swineford())
print(fit.summary(fit_measures=True, standardized=True))
