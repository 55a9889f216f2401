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
from semlite.models.builders import cfa_model, growth_model, riclpm_model
from semlite.models.efa import FactorComparison, efa
from semlite.models.efa_parallel import ParallelAnalysis, parallel_analysis
from semlite.models.fit import Fit, anova
from semlite.models.ggm import GraphicalFit, ggm
from semlite.models.ggm_path import GraphicalPath, ggm_path
from semlite.models.glm import GLM, glm
from semlite.models.mle import MLE, Minimum, minimize, mle
from semlite.models.publish import apa_table
from semlite.models.sam import sam
from semlite.models.sem import cfa, growth, lavaan, parameter_table, sem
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
