"""The data and the options of a graphical model, checked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semlite.data.checks import check_variation, dependent_columns
from semlite.data.frame import as_frame, column_names, dropped_rows, read_columns
from semlite.errors import DataError, Diagnostic, OptionError, listed, suggestion
from semlite.estimators.graphical import Graph, covariance_of
from semlite.validation import flag, is_collection

Pairs = Iterable[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Rows:
    """The complete rows of the model's variables."""

    names: tuple[str, ...]
    values: np.ndarray
    cov: np.ndarray  # divisor n
    kept: np.ndarray  # which of the frame's rows these are
    index: pd.Index  # of the whole frame
    dependent: tuple[str, ...]  # linearly dependent columns, where there are rows enough to tell
    diagnostics: tuple[Diagnostic, ...]

    @property
    def nobs(self) -> int:
        return len(self.values)

    @property
    def definite(self) -> bool:
        return self.nobs > len(self.names) and not self.dependent


def read_rows(data: Any, variables: Iterable[str] | None) -> Rows:
    frame = as_frame(data)
    names = column_names(frame) if variables is None else _checked_names(variables)
    try:
        columns = read_columns(frame, names, listwise=True)
    except DataError as error:
        if variables is not None or not len(frame):
            raise
        raise DataError(f"{error} To leave a column out, list the others in variables=.") from None
    if len(names) < 2:
        raise DataError(
            f"A graphical model needs at least two variables, and there are {len(names)}."
        )
    kept = ~np.isnan(columns.values).any(axis=1)
    values = columns.values[kept]
    dropped = dropped_rows(names, columns.values, kept)
    if len(values) < 2:
        why = "".join(f" {note.message}" for note in dropped)
        raise DataError(f"A graphical model needs at least two complete rows.{why}")
    check_variation(values, names)
    with np.errstate(all="ignore"):
        cov = covariance_of(values)
    if extreme := [n for n, v in zip(names, cov.diagonal()) if not 1e-290 < v < 1e290]:
        raise DataError(f"The values of {listed(extreme)} are too large or small: rescale them.")

    notes = [*columns.diagnostics, *dropped]
    if ordinal := tuple(columns.categories):
        message = f"The categories of {listed(ordinal)} were scored 0, 1, ... and used as numbers."
        notes.append(Diagnostic("ordinal_as_continuous", message, ordinal))
    if variables is None and len(frame) > 10:
        rising = (np.diff(columns.values, axis=0) == 1).all(axis=0)
        if counters := tuple(name for name, counts in zip(names, rising) if counts):
            message = (
                f"The network includes {listed(counters)}, which only numbers the rows. "
                "List the columns that belong in it in variables=."
            )
            notes.append(Diagnostic("row_numbers", message, counters))
    dependent = dependent_columns(cov, names) if len(values) > len(names) else ()
    if dependent:
        message = (
            f"The columns {listed(dependent)} are linearly dependent: one is a copy or a weighted "
            "sum of the others, and their edges mirror that. Remove one of them."
        )
        notes.append(Diagnostic("dependent_columns", message, dependent))
    return Rows(names, values, cov, kept, columns.index, dependent, tuple(notes))


def read_graph(
    names: Sequence[str], zeros: Pairs | None, standardize: bool, penalize_diagonal: bool
) -> Graph:
    standardize = flag("standardize", standardize)
    penalize_diagonal = flag("penalize_diagonal", penalize_diagonal)
    form = 'zeros lists pairs of names, such as [("x1", "x3"), ("x2", "x4")]'
    if zeros is not None and not is_collection(zeros):
        raise OptionError(f"{form}, not {zeros!r}.")
    if isinstance(zeros, pd.DataFrame):
        zeros = zeros.to_numpy().tolist()
    place = {name: at for at, name in enumerate(names)}
    held = np.zeros((len(names), len(names)), bool)
    for pair in () if zeros is None else zeros:
        ends = [str(end) for end in pair] if is_collection(pair) else []
        if len(ends) != 2:
            raise OptionError(f"{form}, and {pair!r} is no pair.")
        for end in ends:
            if end not in place:
                raise OptionError(
                    f'zeros names "{end}", which is not among the variables.'
                    + suggestion(end, names)
                )
        first, second = place[ends[0]], place[ends[1]]
        if first == second:
            raise OptionError(f'zeros pairs "{ends[0]}" with itself, but a precision is never 0.')
        held[first, second] = held[second, first] = True
    return Graph(held, standardize, penalize_diagonal)


def _checked_names(variables: Iterable[str]) -> tuple[str, ...]:
    if not is_collection(variables):
        raise OptionError(f'variables lists columns, such as ["x1", "x2"], not {variables!r}.')
    names = tuple(map(str, variables))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise OptionError(f"variables lists {listed(repeated)} more than once.")
    if len(names) < 2:
        raise OptionError(f"variables must list at least two columns, not {len(names)}.")
    return names
