"""Fitting a model with composites, by any discrepancy.

The search runs through the nonlinear map from rows to cells. What it returns is the map's tangent
at the solution: an ordinary linear problem with the same information, scores and residuals.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from semlite.data.sample import Group
from semlite.estimators.base import Discrepancy, Kernel, Levels, Maker
from semlite.estimators.fitting import Problem, Solved, refuse_impossible, solve
from semlite.estimators.search.signs import with_positive_first_loadings
from semlite.model.composite_cells import Composition, composed
from semlite.model.composite_start import composite_layouts, start_weights
from semlite.model.composites import composites_of
from semlite.model.constraints import linear_equalities, side_conditions
from semlite.model.layout import cell_factors
from semlite.model.structure import Chain, Slopes, build_structure
from semlite.model.table import Parameter, ParameterTable
from semlite.runtime import Array, Derivatives

BRIEF = 15  # steps after which a search counts as stuck
FAR = 30.0  # standard deviations from 0 to a mean


@dataclass(frozen=True, eq=False)
class CurvedProblem(Problem):
    """Its chains lead to the standardized rows, and its kernels go on from there to the cells."""

    centred: bool = False

    def kernels(self) -> list[Kernel]:
        pairs = zip(self.discrepancies, self.structure.layouts)
        return [_through_cells(d.kernel, Composition(at, self.centred), True) for d, at in pairs]

    def fisher_kernels(self) -> list[Kernel]:
        pairs = zip(self.discrepancies, self.structure.layouts)
        return [
            _through_cells(partial(partial, d.fisher), Composition(at, self.centred), False)
            for d, at in pairs
        ]


def _through_cells(
    make: Callable[[Levels], Kernel], composition: Composition, exact: bool
) -> Kernel:
    """`exact` adds the map's own curvature, which the expected Hessian lacks."""
    plain, layout = composition.plain, composed(composition.plain)
    inner, varying = make((layout,)), layout.varying
    origin = plain.to_cells(plain.values)
    moves = np.eye(len(origin))[:, plain.varying]

    def kernel(x: Array) -> Derivatives:
        u, gradient = origin.copy(), np.zeros(len(origin))
        u[plain.varying] = x
        try:
            with np.errstate(all="ignore"):
                y = composition(u)
        except np.linalg.LinAlgError:
            return np.nan, x, np.zeros((0, 0))
        value, gradient[varying], hessian = inner(y[varying])
        if not np.isfinite(value):
            return np.nan, x, np.zeros((0, 0))
        tangent = composition.tangent(u, y, moves)
        slopes = tangent.slopes[varying]
        hessian = slopes.T @ hessian @ slopes
        if exact:
            hessian += composition.curvature(tangent, gradient)
        return value, gradient[varying] @ slopes, hessian

    return kernel


def estimate_composites(
    table: ParameterTable, discrepancies: Sequence[Discrepancy], max_iterations: int = 500
) -> Solved:
    moments = [discrepancy.unrestricted[0] for discrepancy in discrepancies]
    problem = _posed(table, discrepancies, start_weights(table, moments))
    far = max(np.abs(Composition(at).origins).max() for at in problem.structure.layouts) > FAR
    solved = solve(problem, max_iterations=0 if far else min(BRIEF, max_iterations))
    if not solved.outcome.converged:
        solved = solve(_from_easier_fit(solved, max_iterations), max_iterations=max_iterations)
    refuse_impossible(solved)
    return _tangent(with_positive_first_loadings(solved) if solved.outcome.converged else solved)


def _posed(
    table: ParameterTable,
    discrepancies: Sequence[Discrepancy],
    weights: Array,
    starts: ParameterTable | None = None,
) -> CurvedProblem:
    linear, moments = linear_equalities(table), [d.unrestricted[0] for d in discrepancies]
    layouts = composite_layouts(starts or table, moments, linear, weights)
    structure = build_structure(table, layouts, linear)
    return CurvedProblem(structure, tuple(discrepancies), side_conditions(table, linear))


def _from_easier_fit(stuck: Solved, max_iterations: int) -> Problem:
    """The same problem, started from a fit that is spared its two difficulties.

    If the fixed weight is truly near 0, the others would have to pass through infinity to change
    sides, so the largest weight is fixed instead. And if the indicators lie far from 0, each step
    in a weight throws the means far off, so the sums are centred.
    """
    table, discrepancies = stuck.table, stuck.discrepancies
    rows, weights, swaps = list(table.rows), stuck.values.copy(), _marker_swaps(stuck)
    for own, marker, largest in swaps:
        weights[own] /= weights[largest]
        rows[marker], rows[largest] = Parameter(*rows[marker].key), rows[largest].fixed_at(1.0)
    easier = replace(_posed(table.with_rows(rows), discrepancies, weights), centred=True)
    near = solve(easier, max_iterations=max_iterations).values
    stretch = {marker: table.rows[marker].value / near[marker] for _, marker, _ in swaps}
    for layout, span in zip(stuck.layouts, table.spans):
        (row, col, path, _), by = layout.cells, np.ones(len(layout.units.scale))
        for marker in filter(range(span.start, span.stop).__contains__, stretch):
            by[row[marker - span.start]] = stretch[marker]
        near[span] *= by[row] * np.where(path, 1 / by[col], by[col])
    pairs = zip(table.rows, near.tolist())
    starts = [row._replace(value=x) if row.free and row.op != "~1" else row for row, x in pairs]
    return _posed(table, discrepancies, near, table.with_rows(starts))


def _marker_swaps(solved: Solved) -> list[tuple[Array, int, int]]:
    """For each composite that one weight alone scales: its weights, that one, and the largest."""
    rows, found = solved.table.rows, []
    sizes = np.abs(solved.values * cell_factors(solved.layouts))
    for block, span in zip(solved.table.blocks, solved.table.spans):
        for name in composites_of(block):
            own = span.start + np.flatnonzero([r.op == "<~" and r.lhs == name for r in block.rows])
            fixed = [i for i in own if not rows[i].free and rows[i].value]
            largest = int(own[sizes[own].argmax()])
            if len(fixed) == 1 and rows[largest].free and not any(rows[i].label for i in own):
                found.append((own, fixed[0], largest))
    return found


def _tangent(solved: Solved) -> Solved:
    curved, z = solved.problem, solved.outcome.x
    layouts, slopes, chains, starts = [], [], [], []
    for plain, start, (columns, matrix) in zip(
        solved.layouts, curved.structure.layouts, solved.slopes
    ):
        layout = composed(plain).filled()
        moves, matrix = layout.to_cell_slopes(matrix)[layout.varying], layout.filled_slopes(matrix)
        layouts.append(layout)
        slopes.append(Slopes(columns, matrix))
        chains.append(Chain(columns, layout.x - moves @ z[columns], moves))
        starts.append(composed(start))
    structure = replace(curved.structure, layouts=tuple(starts), chains=tuple(chains))
    return replace(
        solved,
        problem=Problem(structure, curved.discrepancies, curved.conditions),
        values=np.concatenate([layout.values for layout in layouts]),
        slopes=tuple(slopes),
    )


def refit_composites(maker: Maker, solved: Solved, groups: Sequence[Group]) -> Solved:
    """From the new rows' own canonical weights, which are as near as the old estimates."""
    table = solved.table
    discrepancies = [maker(group, (block,)) for group, block in zip(groups, table.blocks)]
    return estimate_composites(table, discrepancies, 100)
