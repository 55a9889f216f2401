"""Numbers and titles as the APA's manual prints them, shared by tables, plots and prose."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from semlite.errors import OptionError, suggestion
from semlite.validation import checked_count

Block = tuple[int, int]  # group and level, from 1; 0 where the model has none


def check_digits(digits: int) -> int:
    return checked_count("digits", digits, 0, 10)


def check_names(option: str, given: Mapping[str, object], estimates: pd.DataFrame) -> None:
    if not isinstance(given, Mapping):
        raise OptionError(f"{option} must be a dict whose keys are the names of variables.")
    known = {*estimates["lhs"], *estimates["rhs"]} - {""}
    for name in given:
        if name not in known:
            hint = suggestion(str(name), known)
            raise OptionError(f'{option} names "{name}", which is not in the model.{hint}')


def number(value: float, digits: int = 2, bounded: bool = False) -> str:
    """A number with a true minus sign, or nothing. One `bounded` by 1 has no leading zero."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else "∞" if value > 0 else "−∞"
    text = f"{value:z.{digits}f}"
    if bounded and digits and abs(float(text)) < 1:
        text = text.replace("0.", ".", 1)
    return text.replace("-", "−")


def in_units(value: float, se: float, digits: int = 2) -> str:
    """A number in the data's units, with more places where its standard error would read 0.00."""
    scale = se if se > 0 else abs(value)
    places = digits
    if 0 < scale < 0.5 * 10.0**-digits:
        places = -math.floor(math.log10(scale))
    if math.isfinite(value) and (places > max(6, digits) or abs(value) >= 1e7):
        return f"{value:.{max(digits, 2)}e}".replace("-", "−")
    return number(value, places)


def p_value(p: float) -> str:
    return "< .001" if p < 0.001 else "> .999" if p > 0.999 else number(p, 3, bounded=True)


def significance(p: float) -> str:
    """One, two or three stars for p below .05, .01 or .001."""
    return "*" * sum(p < level for level in (0.05, 0.01, 0.001))


def blocks(estimates: pd.DataFrame) -> dict[Block, pd.DataFrame]:
    """The rows of each group and level. Defined parameters and constraints belong to none."""
    rows = estimates[~estimates["op"].isin([":=", "==", "<", ">"])]
    keys = rows.reindex(columns=["group", "level"], fill_value=0).astype(int)
    return {(int(g), int(k)): part for (g, k), part in rows.groupby([keys["group"], keys["level"]])}


def block_title(block: Block, group_labels: Sequence[object] = ()) -> str:
    group, level = block
    parts = [str(group_labels[group - 1]) if group_labels else f"Group {group}"] if group else []
    return ", ".join(parts + [["Within clusters", "Between clusters"][level - 1]] * bool(level))
