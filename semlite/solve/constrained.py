"""Nonlinear equalities and inequalities, by an augmented Lagrangian around Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from semlite.runtime import Array
from semlite.solve.linear import Symmetric, block_sum, blocks_of
from semlite.solve.newton import Objective, Outcome, Point, Status, minimize

FEASIBLE = 1e-9  # distance from a constraint, in the units of x


@dataclass(frozen=True)
class Restrictions:
    """c(x) = 0, or c(x) ≥ 0 where `inequality`. They depend on x only through `x[indices]`."""

    at: Callable[[Array], tuple[Array, Array]]  # x[indices] ↦ values, Jacobian
    indices: Array
    inequality: Array
    curved: Array  # positions within `indices` in which some restriction is not linear


def minimize_subject_to(
    objective: Objective,
    start: Array,
    restrictions: Restrictions,
    information: Callable[[Array], Symmetric] | None = None,
    max_iterations: int = 500,
) -> tuple[Outcome, Array]:
    """The minimum, and which restrictions bind there, or are broken if it is infeasible.

    This is the method of multipliers (Nocedal and Wright 2006, section 17.4).
    """
    x, where = start, restrictions.indices
    multipliers, penalty = np.zeros(len(restrictions.inequality)), 10.0
    values: tuple[float, ...] = ()
    for _ in range(40):
        # Dividing by the gradient's length turns each value into a distance.
        lengths = np.linalg.norm(restrictions.at(x[where])[1], axis=1)
        lengths[~(lengths > 1e-150)] = 1.0
        weights = penalty / lengths**2
        term = partial(_penalty, restrictions, multipliers, weights)
        outcome = minimize(
            partial(_penalized, objective, term, where),
            x,
            information=partial(_stiffened, information, term, where) if information else None,
            max_iterations=max_iterations,
        )
        x, values = outcome.x, values + outcome.values[bool(values) :]
        c = restrictions.at(x[where])[0]
        binding = ~restrictions.inequality | (multipliers > weights * c)
        multipliers = np.where(binding, multipliers - weights * c, 0.0)
        broken = binding & ~(np.abs(c) <= FEASIBLE * lengths)
        if not broken.any() or outcome.status is Status.BAD_START:
            return replace(outcome, point=objective(x), values=values), binding
        if penalty >= 1e8 and not outcome.converged:
            break
        penalty = min(30 * penalty, 1e8)
    return Outcome(x, objective(x), Status.INFEASIBLE, values), broken


def _penalty(
    restrictions: Restrictions, multipliers: Array, weights: Array, x: Array, exact: bool = True
) -> tuple[float, Array, Array]:
    """Σ (½wc² − λc) and its derivatives; constant for an inequality that is well satisfied."""
    c, jacobian = restrictions.at(x)
    on = ~restrictions.inequality | ~(multipliers <= weights * c)
    c = np.where(on, c, multipliers / weights)
    force = on * (weights * c - multipliers)
    hessian = jacobian.T @ ((on * weights)[:, None] * jacobian)
    for i in restrictions.curved if exact else ():
        nudge = np.where(np.arange(len(x)) == i, 1e-7 * (1 + abs(x[i])), 0.0)
        bend = force @ (restrictions.at(x + nudge)[1] - jacobian) / (2 * nudge[i])
        hessian[i] += bend
        hessian[:, i] += bend
    return float((weights * c / 2 - multipliers) @ c), force @ jacobian, hessian


def _penalized(objective: Objective, term: Callable, where: Array, x: Array) -> Point:
    point, (value, slope, curvature) = objective(x), term(x[where])
    gradient = point.gradient.copy()
    gradient[where] += slope
    hessian = block_sum([*blocks_of(point.hessian), (where, curvature)], len(x))
    return Point(point.value + value, gradient, hessian)


def _stiffened(information: Callable, term: Callable, where: Array, x: Array) -> Symmetric:
    return block_sum([*blocks_of(information(x)), (where, term(x[where], False)[2])], len(x))
