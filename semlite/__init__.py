"""Structural equation modeling with lavaan's syntax and answers."""

from semlite import datasets
from semlite.errors import (
    DataError,
    Diagnostic,
    ModelError,
    ModelSyntaxError,
    OptionError,
    SemliteError,
    SemliteWarning,
)
from semlite.models.bootstrap import Bootstrap
from semlite.models.fit import Fit, anova
from semlite.models.ggm import GraphicalFit, ggm
from semlite.models.ggm_path import GraphicalPath, ggm_path
from semlite.models.glm import GLM, glm
from semlite.models.mle import MLE, Minimum, minimize, mle
from semlite.models.sem import cfa, growth, lavaan, parameter_table, sem

__version__ = "0.1.0"

__all__ = [
    "GLM",
    "MLE",
    "Bootstrap",
    "DataError",
    "Diagnostic",
    "Fit",
    "GraphicalFit",
    "GraphicalPath",
    "Minimum",
    "ModelError",
    "ModelSyntaxError",
    "OptionError",
    "SemliteError",
    "SemliteWarning",
    "anova",
    "cfa",
    "datasets",
    "ggm",
    "ggm_path",
    "glm",
    "growth",
    "lavaan",
    "minimize",
    "mle",
    "parameter_table",
    "sem",
]
