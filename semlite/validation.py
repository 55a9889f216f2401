"""Checks of single arguments. A refusal names the argument and what it may be."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from semlite.errors import OptionError, listed, suggestion


def choice(name: str, value: Any, allowed: Sequence[str]) -> str:
    """The allowed word that the value spells, in any letter case."""
    words = {word.lower(): word for word in allowed}
    if not isinstance(value, str) or value.lower() not in words:
        near = suggestion(str(value).lower(), words)
        known = listed((f'"{word}"' for word in allowed), most=20)
        raise OptionError(f"{name} cannot be {value!r}.{near} Its values are {known}.")
    return words[value.lower()]


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def checked_count(name: str, value: object, least: int = 1, most: int = 1_000_000) -> int:
    """A user's count of draws, rows or replications."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise OptionError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def non_negative(option: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise OptionError(f"{option} must be a finite number from 0 up, not {value!r}.")
    return float(value)


def check_probability(name: str, value: object, usual: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise OptionError(f"{name} must lie between 0 and 1, such as {usual}, not {value!r}.")


def is_collection(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes)


def as_listed(name: str, value: Any, items: str = "names") -> list[Any]:
    """A collection's items. A lone string is refused, not read letter by letter."""
    if not is_collection(value):
        raise OptionError(f"{name} must be a list of {items}, not {value!r}.")
    return list(value)


def several(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str):
        return (value,)
    if not isinstance(value, Iterable):
        raise OptionError(f"{name} must be a name or a list of names, not {value!r}.")
    return tuple(value)
