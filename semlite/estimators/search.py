"""From a table to its reported solution: the fit, further starts if it fails, and signs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semlite.estimators.base import Discrepancy
from semlite.estimators.fitting import Solved, pose, refuse_impossible, repose, solve
from semlite.model.layout import Layout, Units, variable_positions
from semlite.model.start import tie_sources
from semlite.model.table import ParameterTable


def estimate(
    table: ParameterTable, discrepancies: Sequence[Discrepancy], max_iterations: int = 500
) -> Solved:
    solved = solve(pose(table, discrepancies), max_iterations=max_iterations)
    refuse_impossible(solved)
    return with_positive_first_loadings(solved) if solved.outcome.converged else solved


def with_positive_first_loadings(solved: Solved) -> Solved:
    """Reverse each factor whose first loading is free and negative, where the fit stays the same."""
    tried: set[str] = set()
    while factor := next((f for f in _reversed_factors(solved) if f not in tried), None):
        tried.add(factor)
        # A factor may be able to turn in one group alone, or only together with others.
        negative = _reversed_factors(solved)
        everywhere = set(range(len(solved.layouts)))
        for turned in ({factor: negative[factor]}, {factor: everywhere}, negative):
            if (mirrored := _mirrored(solved, turned)) is not None:
                solved = mirrored
                break
    return solved


def _reversed_factors(solved: Solved) -> dict[str, set[int]]:
    """The blocks in which each factor's first loading is free and negative."""
    found: dict[str, set[int]] = {}
    for i, layout in enumerate(solved.layouts):
        seen = set()
        for row, value in zip(layout.block.rows, layout.values):
            if row.op == "=~" and row.lhs not in seen and not row.efa and (row.free or value):
                seen.add(row.lhs)
                if row.free and value < 0:
                    found.setdefault(row.lhs, set()).add(i)
    return found


def _mirrored(solved: Solved, turned: dict[str, set[int]]) -> Solved | None:
    layouts = [
        _turned(layout, [factor for factor, blocks in turned.items() if i in blocks])
        for i, layout in enumerate(solved.layouts)
    ]
    values = np.concatenate([layout.values for layout in layouts])
    fixed = np.array([not row.free for row in solved.table.rows])
    if (values != solved.values)[fixed].any() or (
        values != values[tie_sources(solved.table)]
    ).any():
        return None
    again = solve(repose(solved.problem, layouts))
    before, after = solved.outcome, again.outcome
    same = after.converged and np.allclose(again.values, values, rtol=1e-4, atol=0)
    if not same or after.point.value > before.point.value + 1e-9:
        return None  # a written constraint tells the two signs apart
    return replace(again, outcome=replace(after, values=before.values))


def _turned(layout: Layout, factors: list[str]) -> Layout:
    at, signs = variable_positions(layout.block), np.ones(len(layout.units.scale))
    signs[[at[factor] for factor in factors if factor in at]] = -1.0
    units = Units(layout.units.centre * signs, layout.units.scale)
    values = layout.values * signs[layout.cells.row] * signs[layout.cells.col]
    return Layout(layout.block, layout.cells, units, values, layout.varying)
