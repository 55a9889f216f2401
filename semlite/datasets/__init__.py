"""Two classic data sets. Each call returns a fresh DataFrame."""

from importlib.resources import files

import pandas as pd

__all__ = ["holzinger_swineford", "political_democracy"]


def holzinger_swineford() -> pd.DataFrame:
    """Mental ability scores of 301 seventh- and eighth-grade children from two schools.

    `x1`-`x3` are visual tests, `x4`-`x6` textual tests and `x7`-`x9` speeded tests. The other
    columns are `id`, `sex`, `ageyr`, `agemo`, `school` and `grade` (missing for one child).

    From Holzinger and Swineford (1939), "A study in factor analysis: The stability of a
    bi-factor solution", as distributed with the R package lavaan (`HolzingerSwineford1939`).
    """
    return _load("holzinger_swineford")


def political_democracy() -> pd.DataFrame:
    """Industrialization and political democracy in 75 developing countries.

    `y1`-`y4` rate democracy in 1960 (press freedom, freedom of opposition, fairness of elections,
    effectiveness of the legislature) and `y5`-`y8` the same in 1965. `x1`-`x3` measure
    industrialization in 1960 (GNP and energy use per head, share of the labor force in industry).

    From Bollen (1989), "Structural Equations with Latent Variables", as distributed with the R
    package lavaan (`PoliticalDemocracy`).
    """
    return _load("political_democracy")


def _load(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
