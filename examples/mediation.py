"""Does industrialization act on later democracy through earlier democracy?"""

import semlite as sl

model = """
    y1 ~ a*x1          # press freedom in 1960, on GNP per head in 1960
    y5 ~ b*y1 + c*x1   # press freedom in 1965

    indirect := a*b
    total    := c + a*b
"""
fit = sl.sem(model, sl.datasets.political_democracy())
print(fit.summary(standardized=True, r_squared=True, ci=True))

print("\nAre the direct and the indirect effect equal?")
print(fit.wald_test("c == indirect").round(3))

print("\nA product is not normal, so bootstrap its interval:")
print(fit.bootstrap(1000, seed=1).parameter_estimates(method="bca").query("op == ':='").round(3))
