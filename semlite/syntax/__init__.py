"""lavaan's model syntax: from text to statements."""

from semlite.syntax.parser import parse, parse_constraints
from semlite.syntax.statements import (
    Constraint,
    Definition,
    Formula,
    Model,
    Modifier,
    Position,
    Section,
)
from semlite.syntax.tokens import numeral, quoted

__all__ = [
    "Constraint",
    "Definition",
    "Formula",
    "Model",
    "Modifier",
    "Position",
    "Section",
    "numeral",
    "parse",
    "parse_constraints",
    "quoted",
]
