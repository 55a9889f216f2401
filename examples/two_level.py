"""Pupils in schools: one factor at each level, and the fit of each level alone."""

import semlite as sl

POPULATION = """
    level: 1
        skill =~ 1*y1 + 0.8*y2 + 0.7*y3 + 0.9*y4
        skill ~ 0.5*effort
    level: 2
        quality =~ 1*y1 + 0.8*y2 + 0.7*y3 + 0.9*y4
        quality ~ 0.3*budget
        quality ~~ 0.4*quality
        y1 ~~ 0.2*y1; y2 ~~ 0.2*y2; y3 ~~ 0.2*y3; y4 ~~ 0.2*y4
"""
MODEL = """
    level: 1
        skill =~ y1 + {0}y2 + {1}y3 + {2}y4
        skill ~ effort
    level: 2
        quality =~ y1 + {0}y2 + {1}y3 + {2}y4
        quality ~ budget
"""

data = sl.simulate(POPULATION, nobs=2400, seed=1, cluster_size=20)
free = sl.sem(MODEL.format("", "", ""), data, cluster="cluster", estimator="MLR")
print(free.icc().round(3))
print(free.summary(fit_measures=True, standardized=True))

# Do the items measure the same thing in pupils and in schools?
equal = sl.sem(MODEL.format("a*", "b*", "c*"), data, cluster="cluster", estimator="MLR")
print(sl.anova(free=free, equal=equal).round(3))
equal.plot().savefig("two_level.png")
