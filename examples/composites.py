"""Does one index of industrialization carry all that three measures say about democracy?"""

import semlite as sl

data = sl.datasets.political_democracy()
model = """
    industry <~ x1 + w2*x2 + w3*x3   # GNP, energy use and industrial labour
    democracy =~ y1 + y2 + y3 + y4
    democracy ~ industry
"""
fit = sl.sem(model, data)
print(fit.summary(standardized=True, r_squared=True))

print("\nWould GNP alone do as well as the index?")
print(fit.wald_test("w2 == 0; w3 == 0"))

print("\nThe countries with the highest index:")
print(fit.factor_scores()["industry"].nlargest(3))

fit.plot(standardized=True).savefig("composites.png")
