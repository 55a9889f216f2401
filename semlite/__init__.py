"""Structural equation modeling with lavaan's syntax and answers."""

from importlib import import_module
from typing import TYPE_CHECKING

from semlite import datasets
from semlite.errors import (
    DataError,
    Diagnostic,
    ModelError,
    ModelSyntaxError,
    OptionError,
    SemliteError,
    SemliteWarning,
    suggestion,
)
from semlite.models.fit import Fit, anova
from semlite.models.publish import apa_table
from semlite.models.sem import cfa, growth, lavaan, parameter_table, sem

if TYPE_CHECKING:
    from semlite.models.bootstrap import Bootstrap
    from semlite.models.builders import cfa_model, growth_model, riclpm_model
    from semlite.models.efa import FactorComparison, efa
    from semlite.models.efa_parallel import ParallelAnalysis, parallel_analysis
    from semlite.models.ggm import GraphicalFit, ggm
    from semlite.models.ggm_path import GraphicalPath, ggm_path
    from semlite.models.glm import GLM, glm
    from semlite.models.mle import MLE, Minimum, minimize, mle
    from semlite.models.sam import sam
    from semlite.models.simulate import simulate
    from semlite.studies.invariance import Invariance, invariance
    from semlite.studies.power import Power, power

__version__ = "0.1.0"

__all__ = [
    "GLM",
    "MLE",
    "Bootstrap",
    "DataError",
    "Diagnostic",
    "FactorComparison",
    "Fit",
    "GraphicalFit",
    "GraphicalPath",
    "Invariance",
    "Minimum",
    "ModelError",
    "ModelSyntaxError",
    "OptionError",
    "ParallelAnalysis",
    "Power",
    "SemliteError",
    "SemliteWarning",
    "anova",
    "apa_table",
    "cfa",
    "cfa_model",
    "datasets",
    "efa",
    "ggm",
    "ggm_path",
    "glm",
    "growth",
    "growth_model",
    "invariance",
    "lavaan",
    "minimize",
    "mle",
    "parallel_analysis",
    "parameter_table",
    "power",
    "riclpm_model",
    "sam",
    "sem",
    "simulate",
]

# These are imported on first use, so that a script with one fit starts quickly.
_ON_FIRST_USE = {
    "models.bootstrap": ["Bootstrap"],
    "models.builders": ["cfa_model", "growth_model", "riclpm_model"],
    "models.efa": ["FactorComparison", "efa"],
    "models.efa_parallel": ["ParallelAnalysis", "parallel_analysis"],
    "models.ggm": ["GraphicalFit", "ggm"],
    "models.ggm_path": ["GraphicalPath", "ggm_path"],
    "models.glm": ["GLM", "glm"],
    "models.mle": ["MLE", "Minimum", "minimize", "mle"],
    "models.sam": ["sam"],
    "models.simulate": ["simulate"],
    "studies.invariance": ["Invariance", "invariance"],
    "studies.power": ["Power", "power"],
}

if not TYPE_CHECKING:  # type checkers must still refuse unknown names

    def __getattr__(name: str) -> object:
        for module, names in _ON_FIRST_USE.items():
            if name in names:
                globals()[name] = getattr(import_module(f"semlite.{module}"), name)
                return globals()[name]
        raise AttributeError(f"semlite has no {name!r}.{suggestion(name, __all__)}")

    def __dir__() -> list[str]:
        return __all__
