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
from semlite.estimators.signs import with_positive_first_loadings
from semlite.model.composite_cells import composed
from semlite.model.composite_start import composite_layouts, start_weights
from semlite.model.constraints import linear_equalities, side_conditions
from semlite.model.layout import Layout
from semlite.model.structure import Chain, Slopes, build_structure
from semlite.model.table import ParameterTable
from semlite.runtime import Array, Derivatives


@dataclass(frozen=True, eq=False)
class CurvedProblem(Problem):
    """Its chains lead to the standardized rows, and its kernels go on from there to the cells."""

    def kernels(self) -> list[Kernel]:
        pairs = zip(self.discrepancies, self.structure.layouts)
        return [_through_cells(d.kernel, layout, exact=True) for d, layout in pairs]

    def fisher_kernels(self) -> list[Kernel]:
        pairs = zip(self.discrepancies, self.structure.layouts)
        return [_through_cells(partial(partial, d.fisher), at, exact=False) for d, at in pairs]


def _through_cells(make: Callable[[Levels], Kernel], plain: Layout, exact: bool) -> Kernel:
    layout = composed(plain)
    composition, inner, varying = layout.composition, make((layout,)), layout.varying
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
    linear = linear_equalities(table)
    moments = [discrepancy.unrestricted[0] for discrepancy in discrepancies]

    def solved_from(weights: Array) -> Solved:
        layouts = composite_layouts(table, moments, linear, weights)
        structure = build_structure(table, layouts, linear)
        problem = CurvedProblem(structure, tuple(discrepancies), side_conditions(table, linear))
        return solve(problem, max_iterations=max_iterations)

    solved = solved_from(start_weights(table, moments))
    refuse_impossible(solved)
    if not solved.outcome.converged and (weights := _beyond_infinity(solved)) is not None:
        again = solved_from(weights)
        solved = again if again.outcome.converged else solved
    return _tangent(with_positive_first_loadings(solved) if solved.outcome.converged else solved)


def _beyond_infinity(solved: Solved) -> Array | None:
    """Where free weights run off, the fixed one has the wrong sign: come back from the far side."""
    values, turned = solved.values.copy(), False
    for layout, span in zip(solved.layouts, solved.table.spans):
        weight = np.array([row.op == "<~" for row in layout.block.rows])
        free, sizes = np.array([r.free for r in layout.block.rows]), layout.values * layout.factors
        for composite in np.unique(layout.cells.row[weight]):
            own = weight & (layout.cells.row == composite)
            loose, fixed = (np.linalg.norm(sizes[own & which]) for which in (free, ~free))
            if loose > 100 * fixed > 0:
                values[span][own & free] *= -10 * fixed / loose
                turned = True
    return values if turned else None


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
