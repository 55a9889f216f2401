"""Structural equation modeling with lavaan's syntax and answers."""

from semlite.errors import (
    DataError,
    Diagnostic,
    ModelError,
    ModelSyntaxError,
    OptionError,
    SemliteError,
    SemliteWarning,
)

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "Diagnostic",
    "ModelError",
    "ModelSyntaxError",
    "OptionError",
    "SemliteError",
    "SemliteWarning",
]
