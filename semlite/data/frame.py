"""The one place where a user's frame becomes numbers."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from semlite.data.cells import (
    Factor,
    doubtful_levels,
    factorize,
    holds_numbers,
    in_row,
    is_category,
    not_a_number,
    number,
)
from semlite.data.names import headers_of, locate_columns, quoted
from semlite.data.screening import dropped_rows, screen
from semlite.data.tables import as_frame
from semlite.errors import DataError, Diagnostic, listed

__all__ = [
    "Coding",
    "Columns",
    "Labels",
    "as_frame",
    "column_names",
    "dropped_rows",
    "read_columns",
    "read_labels",
]

MAX_VARIABLES = 2000  # after dummy coding
MAX_DUMMY_LEVELS = 200
MAX_ORDINAL_LEVELS = 50


@dataclass(frozen=True)
class Coding:
    """The levels with which a frame was read, so that new data can be read alike."""

    ordinal: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    nominal: dict[str, tuple[Any, ...]] = field(default_factory=dict)  # the reference comes first
    listwise: bool = False


@dataclass(frozen=True)
class Columns:
    """A model's variables, one row for each of the frame's."""

    names: tuple[str, ...]  # after dummy coding
    values: np.ndarray  # float64; NaN where missing; ordinal variables as 0, 1, ...
    index: pd.Index
    categories: dict[str, tuple[Any, ...]]  # the levels of each ordinal variable, in order
    expansions: dict[str, tuple[str, ...]]  # the columns that stand for each dummy-coded name
    coding: Coding
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class Labels:
    """A group or cluster column."""

    codes: np.ndarray  # each row's place in `labels`; -1 where missing
    labels: tuple[Any, ...]  # in order of first appearance
    diagnostics: tuple[Diagnostic, ...]


def column_names(frame: pd.DataFrame) -> tuple[str, ...]:
    return tuple(headers_of(frame.columns))


def read_columns(
    frame: pd.DataFrame,
    names: Sequence[str],
    *,
    ordered: Collection[str] = (),
    predictors: Collection[str] = (),
    products: Mapping[str, tuple[str, ...]] = {},
    coding: Coding | None = None,
    listwise: bool = False,
) -> Columns:
    """The named variables as a fresh matrix. No row is dropped.

    `ordered` are ordinal, as is any ordered categorical column outside `predictors`. Text or
    categories among `predictors` are dummy-coded. `products` gives the parts of names like "a:b".
    With `listwise`, the caller will drop incomplete rows, so levels that occur only there do not
    count. With the `coding` of an earlier call, that call's levels are used.
    """
    _check_width(len(names))
    parts = {name: products.get(name, (name,)) for name in names}
    sources = list(dict.fromkeys(part for name in names for part in parts[name]))
    positions, diagnostics = locate_columns(frame, sources)
    if not len(frame):
        raise DataError("The data have no rows.")
    table = frame.take(positions, axis=1)

    factors: dict[str, Factor] = {}
    dummies = {name for name in sources if name in predictors or name not in parts} - {*ordered}
    plain = [holds_numbers(dtype) for dtype in table.dtypes.tolist()]
    if all(plain):
        numbers = _floats(table)
    else:
        numbers = np.zeros(table.shape, order="F")
        numbers[:, plain] = _floats(table.loc[:, plain])
    for at, name in enumerate(sources):
        if coding:
            categorical = name in coding.ordinal or name in coding.nominal
        else:
            categorical = name in ordered
        if categorical or not plain[at]:
            numbers[:, at], factor = _read(table.iloc[:, at], name, categorical, dummies, coding)
            if factor:
                factors[name] = factor
    diagnostics += screen(numbers, sources, frame.index)

    if factors:
        listwise = coding.listwise if coding else listwise
        used = ~np.isnan(numbers).any(axis=1) if listwise else np.ones(len(frame), dtype=bool)
        if coding is None:
            coding = _choose_coding(factors, dummies, used, listwise)
            for name, levels in (coding.ordinal | coding.nominal).items():
                diagnostics += doubtful_levels(name, levels)
        for name, levels in (coding.ordinal | coding.nominal).items():
            if name in factors:
                factor = _recode(factors[name], levels, name, used, frame.index)
                numbers[:, sources.index(name)] = factor.lookup(range(len(levels)))
    coding = coding or Coding()

    columns, expansions = tuple(names), {}
    if coding.nominal or sources != list(names):
        columns, numbers, expansions = _expand(parts, dict(zip(sources, numbers.T)), coding)
    categories = {name: coding.ordinal[name] for name in names if name in coding.ordinal}
    return Columns(
        columns, numbers, frame.index, categories, expansions, coding, tuple(diagnostics)
    )


def read_labels(frame: pd.DataFrame, name: str, role: str) -> Labels:
    """The column that sorts rows into groups or clusters; `role` is that word, for messages."""
    try:
        (position,), diagnostics = locate_columns(frame, [str(name)])
    except DataError as error:
        raise DataError(f"The {role} column cannot be read. {error}") from None
    factor = factorize(frame.iloc[:, position], name)
    if not all(isinstance(level, str) for level in factor.levels):
        factor = _merge_numbers(factor)
    appearance = pd.unique(factor.codes[factor.codes >= 0]).tolist()
    if not appearance:
        raise DataError(f"The {role} column {quoted(name)} has no values.")
    factor = factor.relevel(tuple(factor.levels[at] for at in appearance))
    return Labels(
        factor.codes, factor.levels, (*diagnostics, *doubtful_levels(name, factor.levels))
    )


def _merge_numbers(factor: Factor) -> Factor:
    """In a column that holds both 1 and "1", they are one level."""
    numeric = {level: level for level in factor.levels if not isinstance(level, str)}
    levels = tuple(
        numeric.get(number(level), level) if isinstance(level, str) else level
        for level in factor.levels
    )
    return Factor(factor.codes, levels).relevel(tuple(dict.fromkeys(levels)))


def _floats(table: pd.DataFrame) -> np.ndarray:
    try:
        return np.array(table.to_numpy(dtype=float), order="F")
    except (TypeError, ValueError):  # pd.NA needs the slower way
        return np.array(table.to_numpy(dtype=float, na_value=np.nan), order="F")


def _read(
    column: pd.Series, name: str, categorical: bool, dummies: Collection[str], coding: Coding | None
) -> tuple[np.ndarray, Factor | None]:
    """A column's numbers (zeros for words; NaN where missing) and, if it has them, its levels."""
    if isinstance(column.dtype, pd.ArrowDtype) and hasattr(column.dtype.pyarrow_dtype, "ordered"):
        arrow = column.array.__arrow_array__().to_pandas()  # a dictionary becomes a categorical
        column = arrow.set_axis(column.index)
    factor = factorize(column, name)
    values = [number(level) for level in factor.levels]
    numeric = None not in values
    numbers = factor.lookup([value or 0 for value in values])
    declared = isinstance(column.dtype, pd.CategoricalDtype)

    if coding and categorical:
        return numbers, factor
    if declared and not coding:
        if name in dummies or column.dtype.ordered:
            return numbers, factor
        if not (categorical and (numeric or len(factor.levels) == 2)):
            raise DataError(
                f"Column {quoted(name)} has categories with no order "
                f"({listed(map(quoted, factor.levels), 5)}), so it can only be a predictor or a "
                "group. For an ordinal variable give the order: pandas.Categorical(column, "
                "categories=[...], ordered=True). For numbers use .astype(float)."
            )
    if numeric:
        if not categorical:
            return numbers, None
        factor = factorize(pd.Series(numbers), name)
        return numbers, factor.relevel(tuple(sorted(factor.levels)))
    # Two words need no order: swapping them only turns the variable round.
    binary = categorical and len(factor.levels) == 2
    if not coding and (name in dummies or binary) and is_category(factor):
        factor = _merge_numbers(factor)
        return numbers, factor if declared else factor.relevel(_sorted_words(factor.levels))
    raise not_a_number(factor, name, column.index, predictor=name in dummies and not coding)


def _sorted_words(levels: tuple[Any, ...]) -> tuple[Any, ...]:
    """Alphabetical whatever the letter case, as R orders a factor's levels."""
    return tuple(sorted(levels, key=lambda word: (str(word).casefold(), str(word).swapcase())))


def _choose_coding(
    factors: Mapping[str, Factor], dummies: Collection[str], used: np.ndarray, listwise: bool
) -> Coding:
    ordinal, nominal = {}, {}
    for name, factor in factors.items():
        # With no complete row, the error belongs to the caller, who knows why.
        levels = factor.observed(used) or factor.observed()
        if len(levels) < 2:
            rows = " in the complete rows" if len(factor.observed()) > 1 else ""
            has = f"only one value{rows}, {quoted(levels[0])}" if levels else "no values"
            raise DataError(f"Column {quoted(name)} has {has}. Remove it from the model.")
        if name in dummies:
            nominal[name] = levels
            kind, most, remedy = "a categorical predictor", MAX_DUMMY_LEVELS, "use it as a cluster"
        else:
            ordinal[name] = levels
            kind, most, remedy = "an ordinal variable", MAX_ORDINAL_LEVELS, "treat it as continuous"
        if len(levels) > most:
            raise DataError(
                f"Column {quoted(name)} has {len(levels)} different values, and {kind} may have "
                f"at most {most}. Merge categories, or {remedy}."
            )
    return Coding(ordinal, nominal, listwise)


def _recode(
    factor: Factor, levels: tuple[Any, ...], name: str, used: np.ndarray, index: pd.Index
) -> Factor:
    """The column on the coding's levels, where "2" and 2 are the same unless both are levels."""
    known = {number(level): level for level in levels if number(level) is not None}
    spelled = [v if v in levels else known.get(number(v), v) for v in factor.levels]
    recoded = Factor(factor.codes, tuple(spelled)).relevel(levels)
    unseen = used & (recoded.codes < 0) & (factor.codes >= 0)
    if unseen.any():
        row = int(unseen.argmax())
        raise DataError(
            f"Column {quoted(name)} has {quoted(factor.levels[factor.codes[row]])} "
            f"{in_row(index, row)}, which the model was not fitted with. "
            f"Its categories are {listed(map(quoted, levels))}."
        )
    return recoded


def _expand(
    parts: Mapping[str, tuple[str, ...]], sources: Mapping[str, np.ndarray], coding: Coding
) -> tuple[tuple[str, ...], np.ndarray, dict[str, tuple[str, ...]]]:
    """Dummy-code and multiply: the columns' names and values, and what each name became."""
    terms: dict[str, list[tuple[str, str, int]]] = {}  # each source's columns: name, source, level
    for source in sources:
        levels = coding.nominal.get(source, ())
        terms[source] = [
            (f"{source}[{level}]", source, code) for code, level in enumerate(levels) if code
        ] or [(source, source, 0)]
    width = sum(math.prod(len(terms[part]) for part in of) for of in parts.values())
    _check_width(width)

    values = np.ones((len(next(iter(sources.values()))), width), order="F")
    columns: list[str] = []
    expansions = {}
    for name, of in parts.items():
        if len(of) > 1 and (ordinal := [part for part in of if part in coding.ordinal]):
            raise DataError(
                f"The product {name} needs numbers, but {quoted(ordinal[0])} is ordinal. "
                "Compute the product as a column of its own, with the scores that you mean."
            )
        start, coded = len(columns), any(part in coding.nominal for part in of)
        # The first part varies fastest, as in R's model matrices.
        for combination in product(*(terms[part] for part in reversed(of))):
            for _, source, code in combination:
                x = sources[source]
                values[:, len(columns)] *= np.where(np.isnan(x), x, x == code) if code else x
            columns.append(":".join(term[0] for term in reversed(combination)) if coded else name)
        if coded:
            expansions[name] = tuple(columns[start:])
    if clashes := [quoted(name) for name, count in Counter(columns).items() if count > 1]:
        raise DataError(
            f"Dummy coding makes {listed(clashes)}, which the model has already. Rename that column."
        )
    return tuple(columns), values, expansions


def _check_width(count: int) -> None:
    if count > MAX_VARIABLES:
        raise DataError(
            f"The model needs {count} columns, counting each dummy variable, "
            f"and at most {MAX_VARIABLES} can be read. Use fewer variables or categories."
        )
