"""Following one start downhill, past the places where the written parameters become infinite."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semlite.estimators.fitting import Problem, Solved, repose, solve
from semlite.model.constraints import LinearEqualities, linear_equalities
from semlite.model.layout import Layout
from semlite.model.reflection import reflections
from semlite.model.scaling import (
    Scale,
    movable_scales,
    with_strongest_markers,
    with_written_markers,
)
from semlite.model.structure import build_structure
from semlite.solve.newton import Status

LEG = 20  # Newton steps, after which the markers and any drift are looked at
HORIZON = 1e3  # in standardized units; estimates that get this far are not coming back
VOID = (Status.BAD_START, Status.INFEASIBLE)  # at such a stop, the value means nothing


@dataclass(frozen=True, eq=False)
class Descent:
    """A path goes in legs, each with the markers that suit it; `finish` puts the old ones back."""

    problem: Problem

    @property
    def leg_length(self) -> int:
        """Side conditions take several solves in a row."""
        return LEG if self.problem.conditions is None else 5 * LEG

    def leg(self, layouts: Sequence[Layout], steps: int) -> Solved:
        table, placed = with_strongest_markers(self.problem.structure.table, layouts, self._scales)
        structure = build_structure(table, placed, self.linear)
        return solve(replace(self.problem, structure=structure), max_iterations=steps)

    def follow(self, solved: Solved, most: int) -> Solved:
        """Further legs, until it converges, has clearly escaped, or has taken `most` steps."""
        while not solved.outcome.converged and (left := most - solved.outcome.iterations) > 0:
            if (
                solved.outcome.status in (*VOID, Status.DIVERGED)
                and solved.problem is not self.problem
            ):
                break
            before, steps = solved.outcome.point.value, min(self.leg_length, left)
            ahead = self.leg(solved.layouts, steps)
            if ahead.outcome.status is Status.BAD_START:  # rounding, at the edge of the domain
                return _with_status(solved, Status.STALLED)
            if not ahead.outcome.converged:
                others = (self.leg(at, steps) for at in reflections(ahead.table, ahead.layouts))
                ahead = next((other for other in others if is_lower(other, ahead)), ahead)
            solved = _joined(solved, ahead)
            if not ahead.outcome.converged and np.abs(ahead.outcome.x).max() > HORIZON:
                return _with_status(solved, Status.DIVERGED)
            if not ahead.outcome.point.value < before and ahead.outcome.iterations < steps:
                break
        return solved

    def finish(self, solved: Solved) -> Solved:
        """The same solution, as one of the problem that was posed."""
        if solved.problem is self.problem:
            return solved
        structure = self.problem.structure
        layouts, possible = with_written_markers(structure.table, solved.layouts, self._scales)
        if solved.outcome.converged and possible:
            again = solve(repose(self.problem, layouts), max_iterations=self.leg_length)
            return replace(again, outcome=replace(again.outcome, values=solved.outcome.values))
        # In the units of the start, what has drifted is large.
        layouts = [start.at(end.values) for start, end in zip(structure.layouts, layouts)]
        problem = repose(self.problem, layouts)
        outcome = replace(solved.outcome, x=np.zeros(problem.structure.size))
        outcome = outcome if possible else replace(outcome, status=Status.DIVERGED)
        values, slopes = problem.structure.values(outcome.x), problem.structure.slopes
        return Solved(problem, outcome, solved.binding, structure.table, values, slopes)

    @cached_property
    def _scales(self) -> list[Scale]:
        return movable_scales(self.problem.structure.table, self.problem.structure.layouts)

    @cached_property
    def linear(self) -> LinearEqualities:
        return linear_equalities(self.problem.structure.table)


def is_lower(one: Solved, other: Solved) -> bool:
    """By more than rounding, and at a point that counts."""
    if one.outcome.status in VOID or other.outcome.status in VOID:
        return one.outcome.status not in VOID
    return one.outcome.point.value < other.outcome.point.value - 1e-9


def _joined(earlier: Solved, later: Solved) -> Solved:
    values = earlier.outcome.values + later.outcome.values[1:]
    return replace(later, outcome=replace(later.outcome, values=values))


def _with_status(solved: Solved, status: Status) -> Solved:
    return replace(solved, outcome=replace(solved.outcome, status=status))
