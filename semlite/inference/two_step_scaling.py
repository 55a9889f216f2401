"""The test of SAM's structural step, scaled for the sampling error of the factors' moments.

Those moments are estimated through the measurement model, so they vary more than the moments of
observed variables would. Each row's influence on them, directly and through the first step's
estimates, gives their covariance Γ, and with it the correction of Satorra and Bentler (1994).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from semlite.data.sample import Group, Sample
from semlite.estimators.base import Casewise, Discrepancy, gamma_root
from semlite.estimators.fiml.discrepancy import FullInformation
from semlite.estimators.ml import MaximumLikelihood
from semlite.estimators.sam import TwoStep
from semlite.inference.analysis import Analysis, analyse
from semlite.inference.chi_square import mean_scaled
from semlite.inference.covariance import Inference, Sensitivity
from semlite.model.layout import Layout, fixed_predictors
from semlite.runtime import Array


@dataclass(frozen=True, eq=False)
class EstimatedMoments(MaximumLikelihood):
    """Moments that come with a root of their Γ, in the user's units, instead of rows."""

    root: Array  # some × (k + 1) × k: covariances, then means

    def influence_root(self, layout: Layout, transform: Array) -> Array:
        k = layout.nobserved
        left = np.eye(k + 1)
        left[:k, :k] = transform / layout.units.scale[:k]
        return (left @ self.root @ left[:k, :k].T)[:, *self.pairs]


def structural_analysis(solved: TwoStep, blocks: Sequence[Analysis]) -> Analysis:
    structural = solved.structural
    roots = _roots(solved, blocks)
    discrepancies = tuple(
        EstimatedMoments(d.group, (block,), root)
        for d, block, root in zip(structural.discrepancies, structural.table.blocks, roots)
    )
    structural = replace(
        structural, problem=replace(structural.problem, discrepancies=discrepancies)
    )
    sample = Sample(tuple(d.group for d in discrepancies))
    analysis = analyse(sample, structural, Inference())
    if not analysis.converged:
        return analysis
    test = analysis.test
    test = replace(test, scaled=mean_scaled(test.statistic, test.df, _trace(analysis.sensitivity)))
    return replace(
        analysis, test=test, inference=Inference(test="satorra.bentler", likelihood=False)
    )


def _trace(sensitivity: Sensitivity) -> float:
    """tr(UΓ), where groups that share a measurement model have correlated moments."""
    structure = sensitivity.solved.problem.structure
    projected = np.zeros((len(sensitivity.projected[0]), structure.size))
    for chain, share, own in zip(structure.chains, sensitivity.shares, sensitivity.projected):
        projected[:, chain.columns] += math.sqrt(share) * own
    whole = sum(float(np.vdot(root, root)) for _, root in sensitivity.whitened)
    return whole - float(np.vdot(projected @ sensitivity.expected.matrix, projected))


def _roots(solved: TwoStep, blocks: Sequence[Analysis]) -> list[Array]:
    """Each group's columns of one root, which holds the covariances between groups too."""
    pairs = [tuple(i[:-1] for i in np.tril_indices(len(at.positions))) for at in solved.maps]
    starts = np.cumsum([0, *(len(rows) for rows, _ in pairs)])
    responses = _responses(solved, blocks, pairs)
    stacked = []
    for g, data in enumerate(solved.discrepancies):
        group, own = data.group, slice(starts[g], starts[g + 1])
        influence = partial(_influence, solved, responses, pairs[g], own, g)
        if group.rows is None:
            root = _normal_root(influence, group)[0]
        else:
            root = _sample_root(influence, data, fixed_predictors(solved.table.blocks[g]))
        stacked.append(root * math.sqrt(group.nobs))
    roots = []
    for mapping, (i, j), part in zip(
        solved.maps, pairs, np.hsplit(np.vstack(stacked), starts[1:-1])
    ):
        second = np.zeros((len(part), *(len(mapping.positions),) * 2))
        second[:, i, j] = second[:, j, i] = part * math.sqrt(mapping.nobs)
        centring = np.eye(len(mapping.positions))
        centring[:-1, -1] = -mapping.of_scores.mean
        centring *= mapping.layout.units.scale[mapping.positions, None]
        roots.append((centring @ second @ centring.T)[:, :, :-1])
    return roots


def _has_gaps(data: Discrepancy) -> bool:
    return isinstance(data, FullInformation)


def _responses(
    solved: TwoStep, blocks: Sequence[Analysis], pairs: Sequence[tuple[Array, ...]]
) -> list[Array]:
    """For each block, how all groups' second moments answer to one unit of its scores in z."""
    slopes = [mapping.slopes(*own) for mapping, own in zip(solved.maps, pairs)]
    found = []
    for step, block in zip(solved.steps.measurement, blocks):
        moves = np.zeros((len(solved.values), len(block.solved.outcome.x)))
        moves[step.source] = block.solved.slopes_of(step.own)
        by_group = [
            own @ at.layout.to_cell_slopes(moves[span])[at.layout.varying]
            for own, at, span in zip(slopes, solved.maps, solved.table.spans)
        ]
        inverse = Sensitivity(block.solved, "observed").bread.matrix / block.solved.problem.size
        found.append(inverse @ np.vstack(by_group).T)
    return found


def _influence(
    solved: TwoStep,
    responses: Sequence[Array],
    pairs: tuple[Array, ...],
    own: slice,
    number: int,
    rows: Array,
) -> Array:
    """How these rows of one group would move all groups' second moments, but for a constant."""
    data, mapping = solved.discrepancies[number], solved.maps[number]
    found = np.zeros((len(rows), responses[0].shape[1]))
    for block, response in zip(solved.measurement, responses):
        structure, fitted = block.problem.structure, block.discrepancies[number]
        chain, group = structure.chains[number], fitted.group
        if not _has_gaps(data):
            columns = [data.group.names.index(name) for name in group.names]
            group = replace(group, rows=rows[:, columns], given=group.moments, positions=None)
            fitted = MaximumLikelihood(group, block.table.blocks[number : number + 1])
        scores = cast(Casewise, fitted).scores(
            structure.levels(number), chain.cells(block.outcome.x)
        )
        kept = slice(None) if group.positions is None else group.positions
        found[kept] += scores @ chain.pull(np.eye(len(chain.origin))) @ response[chain.columns]
    layout, (i, j) = mapping.layout, pairs
    if isinstance(data, FullInformation):
        direct = _through_saturated(data, mapping.matrix, i, j)
    else:
        p, (mean, _) = layout.nobserved, layout.standardize(mapping.moments)
        standard = (rows - mapping.moments.mean) / layout.units.scale[:p] + mean
        scores = standard @ mapping.matrix[:, :p].T + mapping.matrix[:, p]
        direct = scores[:, i] * scores[:, j]
    found[:, own] += direct / data.group.nobs
    return found


def _through_saturated(data: FullInformation, matrix: Array, i: Array, j: Array) -> Array:
    """An incomplete row acts through the saturated model's moments."""
    (centre, scale), (mean, cov) = data.units, data.unrestricted[0]
    change = np.diag(np.append(scale / np.sqrt(cov.diagonal()), 1.0))
    change[:-1, -1] = (centre - mean) / np.sqrt(cov.diagonal())
    return data.saturated_influence(matrix @ change, i, j)


def _predicted(group: Group, x: Array) -> Array:
    """What the fixed predictors explain of each row, which is no sampling error."""
    mean, cov = group.moments
    sd = np.sqrt(cov.diagonal()[x])
    slopes = np.linalg.solve(cov[np.ix_(x, x)] / (sd[:, None] * sd), cov[x] / sd[:, None])
    return mean + (group.values[:, x] - mean[x]) / sd @ slopes


def _sample_root(influence: Callable[[Array], Array], data: Discrepancy, x: Array) -> Array:
    """As in lavaan, Γ is unbiased (Browne 1984) for complete rows without fixed predictors."""
    group, n = data.group, data.group.nobs
    each = influence(group.values)
    if len(x) and not _has_gaps(data):
        each -= influence(_predicted(group, x))
    each -= each.mean(axis=0)
    if len(x) or _has_gaps(data) or n < 4:
        return gamma_root(group, each.__getitem__, each.shape[1])
    normal, total = _normal_root(influence, group)
    gamma = (n - 1) * each.T @ each - n * (normal.T @ normal - 2 / (n - 1) * np.outer(total, total))
    variances, directions = np.linalg.eigh(gamma / ((n - 2) * (n - 3)))
    kept = variances > 1e-14 * variances[-1]
    return (directions[:, kept] * np.sqrt(variances[kept])).T


def _normal_root(influence: Callable[[Array], Array], group: Group) -> tuple[Array, Array]:
    """A root of Γ for normal rows, and the influence of S itself.

    The influence is quadratic in a row, so its values at a few points give its coefficients.
    """
    mean, axes = group.moments.mean, np.linalg.cholesky(group.moments.cov).T
    p, (i, j) = len(mean), np.triu_indices(len(mean), 1)
    points = influence(mean + np.vstack([0 * mean, axes, -axes, axes[i] + axes[j]]))
    up, down, both = np.split(points[1:] - points[0], [p, 2 * p])
    root = np.vstack([both - up[i] - up[j], (up + down) / math.sqrt(2), (up - down) / 2])
    return root, (up + down).sum(axis=0) / 2
