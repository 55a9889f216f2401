"""What semlite raises, and what it reports about a fit that ran."""

import difflib
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from types import FrameType


class SemliteError(Exception):
    """Base of every error that semlite raises for bad input."""


class ModelError(SemliteError):
    """The model reads well but cannot be fitted or used in this way."""


class DataError(SemliteError):
    """The data cannot give the numbers that the model needs."""


class OptionError(SemliteError):
    """An option is unknown, has a bad value, or cannot apply."""


class ModelSyntaxError(SemliteError):
    """A mistake in the model text, at `line` and `column` (both from 1)."""

    def __init__(self, problem: str, line: int, column: int, source: str = "", width: int = 1):
        super().__init__(problem, line, column, source, width)
        self.problem, self.line, self.column = problem, line, column
        self.source, self.width = source, width

    def __str__(self) -> str:
        head = f"line {self.line}, column {self.column}: {self.problem}"
        if not self.source:
            return head
        first = max(self.column - 61, 0)  # show a window of a very long line
        shown = self.source[first : first + 120].replace("\t", " ")
        caret = " " * (self.column - 1 - first) + "^" * min(self.width, 60)
        return f"{head}\n    {shown}\n    {caret}"


class SemliteWarning(UserWarning):
    """A fit ran, but something about it needs the user's attention."""


@dataclass(frozen=True)
class Diagnostic:
    """One finding about the data or the fit. `docs/diagnostics.md` explains each code."""

    code: str
    message: str
    variables: tuple[str, ...] = ()
    informative: bool = False  # a note only, with no warning


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    """Issue each diagnostic that is not merely informative, pointing at the user's own line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    ours = ("semlite", "contextlib")  # a decorator puts the latter between our frames
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ours:
        frame, level = frame.f_back, level + 1
    for diagnostic in diagnostics:
        if not diagnostic.informative:
            warnings.warn(diagnostic.message, SemliteWarning, stacklevel=level)


def listed(names: Iterable[object], most: int = 10) -> str:
    """Names for a message: 'a', 'a and b', 'a, b and c', or the first few and a count."""
    words = [str(name) for name in names]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most} more"
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean "x"?' for the known word nearest to a mistyped one, else nothing."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
