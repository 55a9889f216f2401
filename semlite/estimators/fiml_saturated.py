"""The unrestricted moments of incomplete rows: by EM, and by Newton's method where EM is slow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semlite.data.checks import UNEXPLAINED
from semlite.data.patterns import Batch
from semlite.estimators.fiml_likelihood import expect, lower, precision_hessian, triangle
from semlite.estimators.ml import logdet_and_inverse
from semlite.runtime import Array
from semlite.solve.newton import Point, minimize

TOLERANCE = 1e-9  # on the distance to the maximum, in standard deviations of one row
NEWTON_STEPS = 50


class Saturated(NamedTuple):
    moments: Array  # M; if it did not converge, where the search ended
    deviance: float
    converged: bool
    start: Array  # a definite M to take starting values from, whatever came of the search


def saturate(batches: Sequence[Batch], together: Array) -> Saturated:
    """For standardized rows. `together` says which cells of M some row observes."""
    found = _em(batches, together)
    if found.converged or is_singular(found.moments):
        return found
    return _newton(batches, together, found)


def is_singular(moments: Array) -> bool:
    return np.linalg.eigvalsh(moments)[0] < len(moments) * UNEXPLAINED


def _em(batches: Sequence[Batch], together: Array) -> Saturated:
    """M ← S (Dempster, Laird and Rubin 1977), for as long as Newton's method would cost more."""
    size = len(together)
    # Unobserved pairs start off 0, where what depends on their square would look identified.
    moments = start = np.eye(size) + ~together * 0.3 / size
    previous = deviance = np.inf
    for step in range(max(4 * size, 20)):
        try:
            logdet, precision = logdet_and_inverse(moments)
            if precision.diagonal().max() > 1 / UNEXPLAINED:
                break
            deviance, products, _, _ = expect(batches, precision, logdet)
        except np.linalg.LinAlgError:
            break
        change = precision @ (products - moments)
        length = np.sqrt(abs(np.vdot(change, change.T)))
        # The steps shrink at a steady rate, so all that is left is a geometric series.
        rounding = 4e-16 * precision.trace()
        if length <= max(TOLERANCE * (1 - length / previous), rounding):
            return Saturated(products, deviance, True, products)
        start = moments if step <= 3 else start
        moments, previous = products, length
    return Saturated(moments, deviance, False, start)


def _newton(batches: Sequence[Batch], together: Array, near: Saturated) -> Saturated:
    """In K. The cells of pairs that no row observes stay put, which leaves all others free."""
    size, free = len(together), np.flatnonzero(lower(together))
    _, _, copies, position = triangle(size)
    origin = lower(np.linalg.inv(near.moments))

    def precision_at(x: Array) -> Array:
        cells = origin.copy()
        cells[free] = x
        return cells[position]

    def objective(x: Array) -> Point:
        precision = precision_at(x)
        try:
            logdet, moments = logdet_and_inverse(precision)
            at = expect(batches, precision, -logdet, "observed")
        except np.linalg.LinAlgError:
            return Point(np.nan, x, np.zeros((0, 0)))
        gradient = (copies * lower(at.products - moments))[free]
        return Point(at.deviance, gradient, precision_hessian(moments, at)[np.ix_(free, free)])

    outcome = minimize(objective, origin[free], max_iterations=NEWTON_STEPS)
    moments = np.linalg.inv(precision_at(outcome.x))
    moments = (moments + moments.T) / 2
    start = moments if outcome.converged else near.start
    return Saturated(moments, outcome.point.value, outcome.converged, start)
