"""Moving the origin of all groups' data at once, which equal intercepts across groups allow.

If every variable moves by δ, the intercepts move by (I − A)δ. An observed variable's δ is that of
the data. A factor's δ is whatever keeps its intercept in the first group at its fixed value.
"""

from dataclasses import replace

import numpy as np

from semlite.estimators.fitting import Solved
from semlite.model.constraints import Functions
from semlite.model.layout import Layout, Units
from semlite.model.structure import Slopes
from semlite.model.table import ParameterTable, Role
from semlite.runtime import Array


def ignores_shared_origin(table: ParameterTable) -> bool:
    """Whether intercepts that are tied or fixed stay so: they must have the same paths."""
    variables = table.blocks[0].variables
    alike = all(block.variables == variables for block in table.blocks)
    if not (alike and table.has_means and table.nlevels == 1):
        return False
    source, constrained = table.tie_sources, set(Functions(table, table.constraints).rows.tolist())
    paths_of: dict[object, tuple[str, set[object]]] = {}
    for block, span in zip(table.blocks, table.spans):
        into: dict[str, set[object]] = {}
        for i, row in enumerate(block.rows, span.start):
            if row.op in ("|", "<~") or row.role is Role.DERIVED or row.efa:
                return False
            if row.op in ("~", "=~"):
                effect, cause = (row.lhs, row.rhs) if row.op == "~" else (row.rhs, row.lhs)
                into.setdefault(effect, set()).add(
                    (cause, row.free, source[i] if row.free else row.value)
                )
        for i, row in enumerate(block.rows, span.start):
            if row.op != "~1":
                continue
            fixed, own = row.role is Role.FIXED, (row.lhs, into.get(row.lhs, set()))
            if fixed and (
                row.lhs not in variables.latent or (block.group and row.lhs not in paths_of)
            ):
                return False
            restricted = i in constrained or row.is_bounded
            if restricted or table.rows[source[i]].op != "~1":
                return False
            if paths_of.setdefault(row.lhs if fixed else source[i], own) != own:
                return False
    return all(table.rows[j].op == "~1" for i, j in table.ties if table.rows[i].op == "~1")


def moved_back(solved: Solved, shift: Array) -> list[tuple[Layout, Slopes]]:
    """Each group's layout and slopes for data that lie `shift` from those that were fitted."""
    first, columns = solved.layouts[0], solved.slopes[0].columns
    fixed = [row.op == "~1" and row.role is Role.FIXED for row in first.block.rows]
    pinned, paths = first.cells.row[fixed], _paths(first)
    move = np.zeros(len(paths))
    move[: len(shift)] = shift
    effects = np.linalg.inv(np.eye(len(pinned)) - paths[np.ix_(pinned, pinned)])
    move[pinned] = effects @ paths[pinned] @ move
    move_slopes = np.zeros((len(paths), len(columns)))
    move_slopes[pinned] = effects @ _carried(first, solved.slopes[0].matrix, move)[pinned]
    found = []
    for layout, own in zip(solved.layouts, solved.slopes):
        rows = np.flatnonzero(
            [r.op == "~1" and r.role is not Role.FIXED for r in layout.block.rows]
        )
        owners, values = layout.cells.row[rows], layout.values.copy()
        rest = (np.eye(len(paths)) - _paths(layout))[owners]
        values[rows] += rest @ move
        wide = np.union1d(columns, own.columns)
        matrix = _widened(own, wide)
        matrix[rows] += _widened(Slopes(columns, rest @ move_slopes), wide)
        matrix[rows] -= _carried(layout, matrix, move)[owners]
        units = Units(layout.units.centre + move, layout.units.scale)
        found.append((replace(layout, units=units, values=values), Slopes(wide, matrix)))
    return found


def _arrows(layout: Layout) -> Array:
    _, col, path, half = layout.cells
    return path & (half > 0) & (col != layout.nobserved)


def _paths(layout: Layout) -> Array:
    """A, in the user's units and without the intercepts."""
    (row, col, *_), arrows = layout.cells, _arrows(layout)
    paths = np.zeros((len(layout.units.scale),) * 2)
    paths[row[arrows], col[arrows]] = layout.values[arrows]
    return paths


def _carried(layout: Layout, slopes: Array, move: Array) -> Array:
    """The derivatives of Aδ through A, from those of the rows."""
    (row, col, *_), arrows = layout.cells, _arrows(layout)
    carried = np.zeros((len(move), slopes.shape[1]))
    np.add.at(carried, row[arrows], move[col[arrows], None] * slopes[arrows])
    return carried


def _widened(slopes: Slopes, columns: Array) -> Array:
    matrix = np.zeros((len(slopes.matrix), len(columns)))
    matrix[:, np.searchsorted(columns, slopes.columns)] = slopes.matrix
    return matrix
