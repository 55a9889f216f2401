"""How many abilities do nine tests measure, and which test measures which?"""

import semlite as sl

data = sl.datasets.holzinger_swineford()
tests = [f"x{i}" for i in range(1, 10)]

parallel = sl.parallel_analysis(data, tests, seed=1)
print(parallel, end="\n\n")
parallel.plot().savefig("scree.png", dpi=150)

comparison = sl.efa(data, nfactors=range(1, 4), variables=tests)
print(comparison, end="\n\n")
print(comparison.fits[parallel.nfactors].summary(), end="\n\n")

# Exploratory factors can also stand in a structural model.
esem = sl.sem(
    """
    efa("ability")*visual + efa("ability")*textual =~ x1 + x2 + x3 + x4 + x5 + x6
    speed =~ x7 + x8 + x9
    speed ~ visual + textual
    """,
    data,
)
print(esem.standardized_solution().query("op == '~'").round(3))
