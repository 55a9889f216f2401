"""Fit measures and coverage for incomplete data."""

import math
from typing import cast

import numpy as np
import pandas as pd

from semlite.data.patterns import pair_counts
from semlite.data.sample import Group
from semlite.estimators.fiml import FullInformation
from semlite.estimators.fiml_likelihood import expect, kronecker, lower
from semlite.estimators.fitting import Solved, pose, solve
from semlite.inference.analysis import Analysis
from semlite.inference.chi_square import ChiSquare, degrees_of_freedom, model_test
from semlite.inference.covariance import Sensitivity
from semlite.model.auxiliary import with_auxiliary, without_auxiliary
from semlite.model.layout import Layout
from semlite.model.table import ParameterTable
from semlite.stats import indices
from semlite.stats.baseline import independence_block
from semlite.stats.fit_measures import (
    averaged,
    count_variables,
    likelihood_measures,
    lisrel_measures,
    residual_measures,
    robust_measures,
    test_based_measures,
)
from semlite.stats.indices import Measures, Misfit
from semlite.stats.missing_correction import complete_data_misfits


def coverage(group: Group) -> pd.DataFrame:
    """The share of the rows that have each variable (on the diagonal) and each pair."""
    return pd.DataFrame(pair_counts(group.values) / group.nobs, group.names, group.names)


def fiml_measures(analysis: Analysis) -> Measures:
    test, n, baseline = analysis.test, analysis.sample.nobs, _solve_baseline(analysis)
    found = test_based_measures(analysis, _test(baseline, analysis)) | likelihood_measures(analysis)
    found |= residual_measures(analysis) | lisrel_measures(analysis, _lisrel_gfi(analysis))
    found |= indices.gfi_indices(Misfit(test.statistic, test.df), n, count_variables(analysis))
    found["ecvi"] = (test.statistic + 2 * analysis.npar) / n
    model, null = complete_data_misfits([analysis.solved, baseline], test.scaled is not None)
    found |= robust_measures(analysis, model, null, model)
    return _without_saturated(analysis, found) if math.isnan(test.statistic) else found


def _discrepancies(analysis: Analysis) -> tuple[FullInformation, ...]:
    return cast(tuple[FullInformation, ...], analysis.solved.discrepancies)


def _without_saturated(analysis: Analysis, found: Measures) -> Measures:
    """Only the model's own likelihood is known."""
    at_estimates = zip(_discrepancies(analysis), analysis.sensitivity.fisher)
    loglik = sum(discrepancy.loglik_at(at.value) for discrepancy, at in at_estimates)
    counts = ("npar", "df", "df_scaled", "baseline_df", "baseline_df_scaled")
    kept = {name: value if name in counts else math.nan for name, value in found.items()}
    return kept | indices.likelihood_indices(loglik, math.nan, analysis.npar, analysis.sample.nobs)


def _solve_baseline(analysis: Analysis) -> Solved:
    """The independence model. Auxiliary variables stay saturated, so that they add no misfit."""
    discrepancies, blocks = _discrepancies(analysis), []
    for block in analysis.table.blocks:
        independent = independence_block(without_auxiliary(block))
        blocks.append(with_auxiliary(independent, getattr(block.variables, "auxiliary", ())))

    def start(layouts: list[Layout]) -> list[Layout]:
        return [_at_own_moments(*pair) for pair in zip(layouts, discrepancies)]

    return solve(pose(ParameterTable(tuple(blocks)), discrepancies, start))


def _at_own_moments(layout: Layout, discrepancy: FullInformation) -> Layout:
    """A variable that is independent of all others has the moments of its observed values."""
    (row, col, path, _), (mean, sd) = layout.cells, discrepancy.units
    alone = ~np.isin(row, np.append(row[~path & (row != col)], col[~path & (row != col)]))
    alone &= [parameter.free for parameter in layout.block.rows]
    return layout.at(np.where(alone, np.where(path, mean[row], sd[row] ** 2), layout.values))


def _test(baseline: Solved, analysis: Analysis) -> ChiSquare:
    if not baseline.outcome.converged:
        return ChiSquare(math.nan, degrees_of_freedom(baseline))
    return model_test(Sensitivity(baseline, analysis.inference.information), analysis.inference)


def _lisrel_gfi(analysis: Analysis) -> float:
    """As for complete data, with the patterns' expected information as the weights."""
    solved, found = analysis.solved, []
    for layout, discrepancy in zip(solved.layouts, _discrepancies(analysis)):
        (centre, scale), (mean, cov) = discrepancy.units, discrepancy.unrestricted[0]
        moments = discrepancy.model_at(layout, layout.x)[1]
        model_mean, precision = moments[-1, :-1], np.linalg.inv(moments)
        step = expect(discrepancy.batches, precision, 0.0, "expected")
        weights, cov = kronecker(step.pattern_sum, len(moments)), cov / (scale[:, None] * scale)
        model_cov = moments[:-1, :-1] - model_mean[:, None] * model_mean
        pairs = (((mean - centre) / scale - model_mean, cov - model_cov), (mean / scale, cov))
        squares = []
        for mean_part, cov_part in pairs:
            change = np.zeros(moments.shape)
            change[:-1, :-1], change[-1, :-1], change[:-1, -1] = cov_part, mean_part, mean_part
            change[discrepancy.fixed | ~discrepancy.together] = 0.0
            centring = np.eye(len(moments))
            centring[:-1, -1] = model_mean
            d = precision @ centring @ change @ centring.T @ precision
            whole = np.vdot(d @ moments, (moments - 2 * step.spread) @ d)
            squares.append(whole + lower(d) @ weights @ lower(d))
        found.append({"gfi": 1 - squares[0] / squares[1]})
    return averaged(analysis, found)["gfi"]
