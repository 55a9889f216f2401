"""The result of fitting a structural equation model. Its methods are calls downward."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from semlite.errors import Diagnostic
from semlite.inference.analysis import Analysis
from semlite.models.estimators import Estimator
from semlite.models.options import choice, flag
from semlite.models.prepare import Call
from semlite.report.summary import summarize
from semlite.report.text import Summary
from semlite.stats import parameters, standardize
from semlite.stats.diagnostics import INADMISSIBLE
from semlite.stats.indices import Measures


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    _call: Call
    _estimator: Estimator
    _analysis: Analysis
    diagnostics: tuple[Diagnostic, ...]

    @property
    def converged(self) -> bool:
        return self._analysis.converged

    @property
    def admissible(self) -> bool:
        """Whether it converged to values that variances and covariances can have."""
        return self.converged and not any(d.code in INADMISSIBLE for d in self.diagnostics)

    @property
    def iterations(self) -> int:
        return self._analysis.solved.outcome.iterations

    @property
    def trace(self) -> tuple[float, ...]:
        """The discrepancy F at the start and after each Newton step; it is 0 at a perfect fit."""
        return self._analysis.solved.outcome.values

    @property
    def nobs(self) -> int:
        """The rows that were used, in all groups."""
        return self._analysis.sample.nobs

    @property
    def group_labels(self) -> tuple[str, ...]:
        """The names of groups 1, 2, …; empty where the data are not grouped."""
        return tuple(group.label for group in self._analysis.sample.groups if group.label)

    def summary(
        self,
        fit_measures: bool = False,
        standardized: bool = False,
        r_squared: bool = False,
        ci: bool = False,
    ) -> Summary:
        """The tests and estimates as text, in lavaan's layout, with the diagnostics as notes."""
        columns = ["est"]
        if self.converged and self._analysis.inference.se != "none":
            columns += ["se", "z", "pvalue"] + ["ci_lower", "ci_upper"] * flag("ci", ci)
        columns += ["std_lv", "std_all"] * flag("standardized", standardized)
        shares = [standardize.r_squared(layout) for layout in self._analysis.solved.layouts]
        return summarize(
            self._analysis,
            self._estimator.name,
            self.parameter_estimates(standardized),
            columns,
            self.diagnostics,
            self._measures if flag("fit_measures", fit_measures) else None,
            shares if flag("r_squared", r_squared) and self.converged else None,
        )

    def parameter_estimates(self, standardized: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Every parameter with its standard error, test and interval. A fixed one has se 0."""
        standardized = flag("standardized", standardized)
        return parameters.parameter_estimates(self._analysis, standardized, level)

    def standardized_solution(
        self, type: Literal["std.all", "std.lv", "std.nox"] = "std.all", level: float = 0.95
    ) -> pd.DataFrame:
        """The standardized parameters, with standard errors by the delta method."""
        kind = choice("type", type, ("std.all", "std.lv", "std.nox"))
        return parameters.standardized_solution(self._analysis, kind, level)

    @cached_property
    def _measures(self) -> Measures:
        if self.converged:
            return self._estimator.measures(self._analysis)
        names = "chisq pvalue cfi tli logl aic bic rmsea rmsea_ci_lower rmsea_ci_upper srmr"
        return dict.fromkeys(["npar", "df", *names.split()], np.nan)

    def fit_measures(self) -> pd.Series:
        """Tests and fit indices, under lavaan's names; NaN where one is undefined."""
        return pd.Series(np.fromiter(self._measures.values(), float), list(self._measures))

    def vcov(self) -> pd.DataFrame:
        """The sampling covariance matrix of the free parameters."""
        return parameters.vcov(self._analysis)

    def r_squared(self) -> pd.Series:
        return pd.Series(standardize.r_squared(self._analysis.solved.layouts[0]))
