"""Do nine ability tests measure the same things in two schools?"""

import semlite as sl

data = sl.datasets.holzinger_swineford()
model = """
    visual  =~ x1 + x2 + x3
    textual =~ x4 + x5 + x6
    speed   =~ x7 + x8 + x9
"""
configural = sl.cfa(model, data, group="school")
metric = sl.cfa(model, data, group="school", group_equal="loadings")
scalar = sl.cfa(model, data, group="school", group_equal=["loadings", "intercepts"])
print(sl.anova(configural=configural, metric=metric, scalar=scalar).round(3))

print("\nThe equalities that fit worst:")
print(scalar.score_test().nlargest(3, "chisq").round(3))

partial = sl.cfa(
    model,
    data,
    group="school",
    group_equal=["loadings", "intercepts"],
    group_partial=["x3 ~ 1", "x7 ~ 1"],
)
print("\nWith two intercepts released:")
print(sl.anova(metric=metric, partial=partial).round(3))
print(partial.summary())
