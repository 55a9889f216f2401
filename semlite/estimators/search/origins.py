"""Fitting about the data's own means, where the model does not care where the origin lies.

If a factor's intercept is fixed at 0 and its predictor x lies far from 0, each indicator's mean
holds the product λβx̄, which the indicator's intercept has to cancel. The search then follows a
narrow, curved valley. But where every mean has an intercept of its own, the fit to centred data is
the same fit, and only those intercepts need to be moved afterwards.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from semlite.data.moments import Moments
from semlite.data.sample import Group
from semlite.estimators.base import Casewise, Discrepancy, Kernel, Levels, Maker
from semlite.estimators.fitting import Problem, Solved
from semlite.estimators.refit import COLD_ITERATIONS, finished
from semlite.estimators.search.shared_origin import ignores_shared_origin, moved_back
from semlite.estimators.search.starts import estimate
from semlite.model.constraints import Functions
from semlite.model.layout import Layout, Units
from semlite.model.structure import Slopes, Structure
from semlite.model.table import Block, ParameterTable, Role
from semlite.runtime import Array, Derivatives

FAR = 10  # standard deviations from 0; nearer than that, the valley costs a step or two


def needs_centring(table: ParameterTable, groups: Sequence[Group]) -> bool:
    """Two levels always do, since the intercepts within clusters are fixed."""
    if table.nlevels > 1:
        return ignores_origins(table)
    for block, group in zip(table.blocks, groups) if table.has_means else ():
        pinned = {row.lhs for row in block.rows if row.op == "~1" and row.role is Role.FIXED}
        causes = {row.rhs for row in block.rows if row.op == "~" and row.lhs in pinned}
        if any(_is_far(group, i) for i, name in enumerate(group.names) if name in causes):
            return ignores_origins(table) or ignores_shared_origin(table)
    return False


def _is_far(group: Group, variable: int) -> bool:
    if group.given:
        return group.given.mean[variable] ** 2 > FAR**2 * group.given.cov[variable, variable]
    column = group.values[:, variable]
    column = column[~np.isnan(column)]
    return len(column) > 0 and abs(column.mean()) > FAR * column.std()


def ignores_origins(table: ParameterTable) -> bool:
    """Whether each observed mean has one unrestricted intercept, and all others are 0."""
    restricted = {row for tie in table.ties for row in tie}
    restricted.update(Functions(table, table.constraints).rows.tolist())
    if not table.has_means or any(table.rows[i].op == "~1" for i in restricted):
        return False
    return all(_means_are_open(table.blocks_of(group)) for group in range(table.ngroups))


def _means_are_open(levels: Sequence[Block]) -> bool:
    dependent = {name for block in levels for name in block.variables.dependent}
    owners = []
    for row in (row for block in levels for row in block.rows):
        if row.op in ("|", "<~") or row.role is Role.DERIVED:
            return False
        if row.op == "~1" and not (row.role is Role.FIXED and row.value == 0):
            plain = np.isnan(row.value) and not row.is_bounded
            if not plain or (row.role is Role.SAMPLE and row.lhs in dependent):
                return False
            owners.append(row.lhs)
    return sorted(owners) == sorted({n for block in levels for n in block.variables.observed})


@dataclass(frozen=True, eq=False)
class _Centred:
    """A discrepancy as it would be if each variable had been centred at `origins`."""

    inner: Discrepancy
    origins: tuple[Moments, ...]  # by level; only the means count

    def __getattr__(self, name: str) -> Any:
        """What does not depend on the origin is the inner one's."""
        return getattr(self.inner, name)

    @property
    def unrestricted(self) -> tuple[Moments, ...]:
        pairs = zip(self.inner.unrestricted, self.origins)
        return tuple(Moments(mean - origin.mean, cov) for (mean, cov), origin in pairs)

    def kernel(self, levels: Levels) -> Kernel:
        return self.inner.kernel(self._placed(levels))

    def fisher(self, levels: Levels, x: Array) -> Derivatives:
        return self.inner.fisher(self._placed(levels), x)

    def scores(self, levels: Levels, x: Array) -> Array:
        return cast(Casewise, self.inner).scores(self._placed(levels), x)

    def saturated_trace(self, levels: Levels) -> float:
        return cast(Casewise, self.inner).saturated_trace(self._placed(levels))

    def _placed(self, levels: Levels) -> Levels:
        placed = []
        for layout, (mean, _) in zip(levels, self.origins):
            centre = layout.units.centre.copy()
            centre[: len(mean)] += mean
            units = Units(centre, layout.units.scale)
            placed.append(
                _Placed(layout.block, layout.cells, units, layout.values, layout.varying, layout)
            )
        return tuple(placed)


@dataclass(frozen=True)
class _Placed(Layout):
    """The cells of another layout, about other centres."""

    source: Layout

    @property
    def ram(self) -> Any:
        return self.source.ram

    @property
    def x(self) -> Array:  # type: ignore[override]
        return self.source.x


def centred(table: ParameterTable, discrepancies: Sequence[Discrepancy]) -> Sequence[Discrepancy]:
    """For the search and the χ² test: the data centred, if that is all the same to the model."""
    if ignores_origins(table):
        return [cast(Discrepancy, _Centred(d, d.unrestricted)) for d in discrepancies]
    if ignores_shared_origin(table):
        first = discrepancies[0].unrestricted
        return [cast(Discrepancy, _Centred(d, first)) for d in discrepancies]
    return discrepancies


def estimate_centred(
    table: ParameterTable, discrepancies: Sequence[Discrepancy], max_iterations: int = 500
) -> Solved:
    """As `estimate`. The result is linear in z about the solution, which is z = 0."""
    searched = centred(table, discrepancies)
    solved = estimate(table, searched, max_iterations)
    if searched is discrepancies:
        return solved
    old, z = solved.problem.structure, solved.outcome.x
    if ignores_origins(table):
        blocks = []
        for group, discrepancy in enumerate(discrepancies):
            own = [solved.slopes[block] for block in table.levels_of(group)]
            blocks += _uncentred(solved.levels(group), own, discrepancy.unrestricted)
    else:
        blocks = moved_back(solved, discrepancies[0].unrestricted[0].mean)
    layouts, slopes = zip(*blocks)
    chains = tuple(chain._replace(origin=chain.cells(z)) for chain in old.chains)
    structure = Structure(old.table, tuple(layouts), tuple(slopes), chains, old.size)
    return replace(
        solved,
        problem=Problem(structure, tuple(discrepancies), solved.problem.conditions),
        outcome=replace(solved.outcome, x=0 * z),
        values=np.concatenate([layout.values for layout in layouts]),
        slopes=structure.slopes,
    )


def refit_centred(
    maker: Maker,
    finish: Sequence[Callable[[Solved], Solved]],
    solved: Solved,
    groups: Sequence[Group],
) -> Solved:
    """Other rows have other means, so they are centred and solved afresh."""
    table = solved.problem.structure.table
    blocks = [table.blocks_of(g) for g in range(len(groups))]
    again = estimate_centred(table, list(map(maker, groups, blocks)), COLD_ITERATIONS)
    return finished(again, finish)


def _uncentred(
    levels: Levels, slopes: list[Slopes], moments: tuple[Moments, ...]
) -> list[tuple[Layout, Slopes]]:
    """One group's levels with the intercepts, and their slopes, that give back the data's means.

    Each variable's centre moves as far as its mean does, so the cells stay as they are.
    """
    names = list(dict.fromkeys(n for layout in levels for n in layout.block.variables.observed))
    wanted, unit, reach, opened = np.zeros(len(names)), np.zeros(len(names)), [], []
    for layout, (mean, _) in zip(levels, moments):
        p, scale = layout.nobserved, layout.units.scale
        at = [names.index(name) for name in layout.block.variables.observed]
        wanted[at] += mean
        unit[at] += scale[:p]
        # The observed means, in the user's units, for one unit of each variable's intercept cell.
        reach.append(np.zeros((len(names), len(scale))))
        reach[-1][at] = scale[:p, None] * layout.implied.effects[:p]
        rows = layout.block.rows
        opened.append(np.flatnonzero([r.op == "~1" and r.role is not Role.FIXED for r in rows]))
    owners = [layout.cells.row[rows] for layout, rows in zip(levels, opened)]
    square = np.hstack([effects[:, own] for effects, own in zip(reach, owners)]) / unit[:, None]
    inverse, cut = np.linalg.pinv(square, rtol=0) / unit, [len(opened[0])]
    steps = np.split(inverse @ wanted, cut)

    # A change in a path moves its outcome's mean by the predictor's, and the intercepts undo it.
    drift, moves = np.zeros((len(names), len(slopes[0].columns))), []
    for layout, (_, matrix), effects, own, step in zip(levels, slopes, reach, owners, steps):
        row, col, path, half = layout.cells
        moves.append(layout.implied.effects[:, own] @ step)
        drift += (effects[:, row] * (path * half * layout.factors * moves[-1][col])) @ matrix
    found = []
    parts = zip(levels, slopes, moments, opened, steps, np.split(inverse @ drift, cut), moves)
    for layout, (columns, matrix), (mean, _), rows, step, undone, move in parts:
        (centre, scale), values, matrix = layout.units, layout.values.copy(), matrix.copy()
        free = np.array([layout.block.rows[i].free for i in rows], dtype=bool)
        values[rows] += step / layout.factors[rows]
        values[rows[~free]] = mean[layout.cells.row[rows[~free]]]
        matrix[rows[free]] -= (undone / layout.factors[rows, None])[free]
        units = Units(centre + scale * move, scale)
        found.append((replace(layout, units=units, values=values), Slopes(columns, matrix)))
    return found
