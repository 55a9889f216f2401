"""The options of `cfa`, `sem`, `growth` and `lavaan`: their names, types and spelling."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, TypedDict, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from semlite.errors import OptionError, listed, suggestion

EstimatorName = Literal[
    "ML", "MLM", "MLMV", "MLMVS", "MLR", "MLF", "GLS", "WLS",
    "DWLS", "WLSM", "WLSMV", "WLSMVS", "ULS", "ULSM", "ULSMV", "ULSMVS",
]  # fmt: skip
Equal = Literal[
    "loadings", "composite.weights", "intercepts", "means", "thresholds", "regressions",
    "residuals", "residual.covariances", "lv.variances", "lv.covariances", "all",
]  # fmt: skip
Coded = Literal["loadings", "intercepts"]


class Options(TypedDict, total=False):
    """lavaan's options, with underscores for dots. `docs/options.md` describes each."""

    # the data
    sample_cov: pd.DataFrame | Sequence[pd.DataFrame] | Mapping[Any, pd.DataFrame]
    sample_mean: pd.Series | Sequence[pd.Series] | Mapping[Any, pd.Series]
    sample_nobs: int | Sequence[int] | Mapping[Any, int]
    sample_cov_rescale: bool
    ordered: bool | str | Sequence[str]
    missing: Literal["listwise", "ml", "fiml", "direct", "ml.x", "fiml.x", "direct.x", "pairwise"]
    aux: str | Sequence[str]
    group: str
    group_label: Sequence[Any]
    cluster: str
    sampling_weights: str
    # the model
    meanstructure: bool
    int_ov_free: bool
    int_lv_free: bool
    fixed_x: bool
    std_lv: bool
    effect_coding: bool | Coded | Sequence[Coded]
    orthogonal: bool
    orthogonal_x: bool
    orthogonal_y: bool
    auto_fix_first: bool
    auto_fix_single: bool
    auto_var: bool
    auto_cov_lv_x: bool
    auto_cov_x: bool
    auto_cov_y: bool
    auto_th: bool
    auto_delta: bool
    auto_efa: bool
    parameterization: Literal["delta", "theta"]
    composites_cov: Literal["fixed", "free"]
    group_equal: Equal | Sequence[Equal]
    group_partial: str | Sequence[str]
    rotation: str
    rotation_args: Mapping[str, Any]
    # estimation and inference
    estimator: EstimatorName
    likelihood: Literal["normal", "wishart"]
    information: Literal["expected", "observed", "first.order"]
    se: Literal[
        "standard", "robust", "robust.sem", "robust.huber.white", "bootstrap", "boot", "none"
    ]
    test: Literal[
        "standard", "satorra.bentler", "yuan.bentler.mplus", "scaled.shifted",
        "mean.var.adjusted", "browne.residual.nt", "browne.residual.adf", "bollen.stine",
    ]  # fmt: skip
    bootstrap: int
    seed: int
    n_jobs: int
    max_iterations: int


_TYPES = get_type_hints(Options)
_SYNONYMS = {
    "fiml": "ml",
    "direct": "ml",
    "fiml.x": "ml.x",
    "direct.x": "ml.x",
    "boot": "bootstrap",
}


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, each in one spelling. None stands for the default."""
    for name in options:
        if name not in _TYPES:
            near = suggestion(name.replace(".", "_").lower(), _TYPES)
            raise OptionError(f'There is no option "{name}".{near or " See docs/options.md."}')
    return {
        name: _checked(name, value)
        for name, value in options.items()
        if value is not None and not (isinstance(value, str) and value == "default")
    }


def choice(name: str, value: Any, allowed: Sequence[str]) -> str:
    """The allowed word that the value spells, in any letter case."""
    words = {word.lower(): word for word in allowed}
    if not isinstance(value, str) or value.lower() not in words:
        near = suggestion(str(value).lower(), words)
        known = listed((f'"{word}"' for word in allowed), most=20)
        raise OptionError(f"{name} cannot be {value!r}.{near} Its values are {known}.")
    return _SYNONYMS.get(value.lower(), words[value.lower()])


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def _checked(name: str, value: Any) -> Any:
    kind = _TYPES[name]
    if kind is bool:
        return flag(name, value)
    if get_origin(kind) is Literal:
        return choice(name, value, get_args(kind))
    if kind is int:
        least = {"seed": 0, "n_jobs": -1024}.get(name, 1)
        if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
            raise OptionError(f"{name} must be a whole number from {least}, not {value!r}.")
        return int(value)
    if kind is str and not isinstance(value, str):
        raise OptionError(f"{name} must be one name, as a string, not {type(value).__name__}.")
    if name in ("ordered", "effect_coding") and isinstance(value, bool | np.bool_):
        return bool(value)
    if name == "group_label":
        return several(name, value)
    if name in ("ordered", "aux", "group_partial"):
        return tuple(map(str, several(name, value)))
    if name in ("group_equal", "effect_coding"):
        allowed = get_args(Equal if name == "group_equal" else Coded)
        return frozenset(choice(name, word, allowed) for word in several(name, value) if word != "")
    return value


def several(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str):
        return (value,)
    if not isinstance(value, Iterable):
        raise OptionError(f"{name} must be a name or a list of names, not {value!r}.")
    return tuple(value)
