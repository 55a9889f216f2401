"""Look through a frame's numbers for those that are not measurements."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from semlite.data.cells import in_row
from semlite.data.names import quoted
from semlite.errors import DataError, Diagnostic, listed

LARGEST = 1e75  # fourth moments of anything larger overflow

_NINES = [10**digits - less for digits in range(2, 10) for less in (1, 2, 3)]  # 99, 98, 97, 999...
_REPEATS = [int(digit * count) for digit in "678" for count in range(2, 6)]  # 66, 777, 8888...
LONG_CODES = frozenset(
    sign * code for code in [*_NINES, *_REPEATS, 99.9, 99.99, 999.9, 999.99] for sign in (1, -1)
)
SHORT_CODES = frozenset([*range(-9, 0), 7, 8, 9])


def screen(values: np.ndarray, names: Sequence[str], index: pd.Index) -> list[Diagnostic]:
    """Refuse infinite values, and report likely missing-value codes.

    A code is always a column's least or greatest value, so clean data cost two passes.
    """
    least, greatest = np.fmin.reduce(values).tolist(), np.fmax.reduce(values).tolist()
    found: dict[str, list[float]] = {}
    for name, column, low, high in zip(names, values.T, least, greatest):
        if low < -LARGEST or high > LARGEST:
            row = int((np.abs(column) > LARGEST).argmax())
            raise DataError(
                f"Column {quoted(name)} has {column[row]:g} {in_row(index, row)}, which is "
                f"{'not finite' if np.isinf(column[row]) else 'too large to compute with'}. "
                "Correct it, or replace it with NaN to treat it as missing."
            )
        suspect = low in LONG_CODES or high in LONG_CODES or high == 9
        if (suspect or (low < 0 and low in SHORT_CODES)) and (codes := _codes(column)):
            found[name] = codes
    if not found:
        return []
    cases = [f"{' and '.join(f'{c:.10g}' for c in found[name])} in {name}" for name in found]
    every = ", ".join(f"{code:.10g}" for code in sorted(set().union(*found.values())))
    message = (
        f"Some values lie far from the rest and look like missing-value codes: {listed(cases)}. "
        f"They were used as data. If they are codes, pass na_values=[{every}] to pandas.read_csv "
        "or replace them with NaN."
    )
    return [Diagnostic("missing_value_code", message, tuple(found))]


def _codes(column: np.ndarray) -> list[float]:
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    long = _long_codes(levels, counts)
    short = _short_codes(levels[~long], counts[~long])
    return sorted([*levels[long].tolist(), *short])


def _long_codes(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which levels are codes like -99 or 999, far outside the range of all the others."""
    customary = np.isin(levels, list(LONG_CODES))
    rest = levels[~customary]
    if len(rest) < 2:
        return np.zeros(len(levels), dtype=bool)
    gap = np.maximum(rest[0] - levels, levels - rest[-1]) / (rest[-1] - rest[0])
    # A long tail throws up a lone far value now and then, but not the same one again.
    far = gap > np.where(counts > 2, 0.5, 4)
    only_negative = (levels < 0) & (rest[0] >= 0) & (counts > 1)
    return customary & (far | only_negative)


def _short_codes(levels: np.ndarray, counts: np.ndarray) -> list[float]:
    """Codes like 9 or -1 beside a rating scale: consecutive integers that end abruptly."""
    if not 3 <= len(levels) <= 20:
        return []
    runs = np.split(np.arange(len(levels)), np.flatnonzero(np.diff(levels) != 1) + 1)
    scale = max(runs, key=lambda run: counts[run].sum())
    first, last = scale[0], scale[-1]
    outside = np.delete(levels, scale).tolist()
    if first == last or levels[first] not in (0, 1) or not SHORT_CODES.issuperset(outside):
        return []
    # Counts thin out before a gap, whereas a scale's last point is well filled.
    abrupt = levels[-1] == 9 > levels[last] and (
        counts[last] * (levels[last + 1] - levels[last] - 1) >= 20
    )
    return [code for code in outside if code < 0 or abrupt]


def dropped_rows(
    names: Sequence[str], values: np.ndarray, kept: np.ndarray
) -> tuple[Diagnostic, ...]:
    """A note on the rows that were left out for missing values; a warning if most were."""
    total, dropped = len(kept), len(kept) - int(np.count_nonzero(kept))
    if not dropped:
        return ()
    gaps = np.isnan(values[~kept]).sum(axis=0)
    worst = [at for at in np.argsort(-gaps, kind="stable")[:5] if gaps[at]]
    message = (
        f"{dropped} of {total} rows {'was' if dropped == 1 else 'were'} dropped for missing "
        f"values, leaving {total - dropped}."
    )
    if worst:
        message += f" Most gaps are in {listed(f'{names[at]} ({gaps[at]})' for at in worst)}."
    blamed = tuple(names[at] for at in worst)
    return (Diagnostic("dropped_rows", message, blamed, informative=2 * dropped <= total),)
