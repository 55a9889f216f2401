"""Industrialization and political democracy in 75 countries (Bollen 1989)."""

import semlite as sl

model = """
    # measurement: the same label makes a loading equal in both years
    ind60 =~ x1 + x2 + x3
    dem60 =~ y1 + a*y2 + b*y3 + c*y4
    dem65 =~ y5 + a*y6 + b*y7 + c*y8

    # regressions
    dem60 ~ ind60
    dem65 ~ ind60 + dem60

    # residuals that share a source
    y1 ~~ y5
    y2 ~~ y4 + y6
    y3 ~~ y7
    y4 ~~ y8
    y6 ~~ y8
"""
fit = sl.sem(model, sl.datasets.political_democracy())
print(fit.summary(fit_measures=True, standardized=True, r_squared=True))
print(fit.modification_indices().head())
