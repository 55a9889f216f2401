"""The independence model, against which the incremental fit indices are measured."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semlite.estimators.fitting import Solved, pose, solve
from semlite.estimators.ml import MaximumLikelihood
from semlite.inference.analysis import Analysis
from semlite.inference.chi_square import ChiSquare, degrees_of_freedom, model_test
from semlite.inference.covariance import Sensitivity
from semlite.model.table import Block, Parameter, ParameterTable, Role
from semlite.solve.linear import logdet


def baseline_test(analysis: Analysis) -> ChiSquare:
    discrepancies = analysis.solved.discrepancies
    plain = analysis.test.scaled is None
    if plain and all(type(discrepancy) is MaximumLikelihood for discrepancy in discrepancies):
        return _closed_form(analysis)
    return chi_square_of(solve_baseline(analysis), analysis)


def chi_square_of(solved: Solved, analysis: Analysis) -> ChiSquare:
    """The test of another model for the same data, of the kind that the analysis has."""
    if not solved.outcome.converged:
        return ChiSquare(np.nan, degrees_of_freedom(solved))
    return model_test(Sensitivity(solved, analysis.inference.information), analysis.inference)


def solve_baseline(analysis: Analysis) -> Solved:
    """By Fisher scoring, which compiles nothing: the start is all but the solution."""
    table = ParameterTable(tuple(map(independence_block, analysis.table.blocks)))
    problem = pose(table, analysis.solved.discrepancies)
    return solve(problem, kernels=problem.fisher_kernels())


def independence_block(block: Block) -> Block:
    """Free variances and means. Only exogenous predictors keep their covariances."""
    none: frozenset[str] = frozenset()
    variables = replace(block.variables, latent=(), indicators=none, outcomes=none, predictors=none)
    return replace(block, variables=variables, rows=tuple(_independence_rows(block)))


def _independence_rows(block: Block) -> Iterator[Parameter]:
    observed, exogenous = set(block.variables.observed), set(block.variables.exogenous)
    for row in block.rows:
        if row.lhs in exogenous and row.rhs in ("", *exogenous):
            yield Parameter(*row.key, Role.SAMPLE if row.role is Role.SAMPLE else Role.FREE)
        elif row.lhs in observed and (row.op == "~1" or row.is_variance):
            yield Parameter(*row.key)


def _closed_form(analysis: Analysis) -> ChiSquare:
    statistic, df = 0.0, 0
    for group, block in zip(analysis.sample.groups, analysis.table.blocks):
        cov, variables = group.moments.cov, block.variables
        x = np.array([name in variables.exogenous for name in variables.observed])
        independent = logdet(cov[x][:, x]) + np.log(cov.diagonal()[~x]).sum()
        statistic += group.size * (independent - logdet(cov))
        df += (len(x) * (len(x) - 1) - int(x.sum() * (x.sum() - 1))) // 2
    return ChiSquare(max(float(statistic), 0.0), df)
