"""Full-information maximum likelihood: each row counts with the variables that it has.

F is the deviance of `fiml_likelihood` less the saturated model's. Its derivatives are those of
complete data at the expected cross products, less the missing information. All is computed in the
data's own standardized units, and in NumPy, so that no pattern of gaps needs compiling.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from semlite.data.checks import check_variation
from semlite.data.moments import Moments
from semlite.data.patterns import Batch, batches, condensed, pair_counts
from semlite.data.sample import Group
from semlite.errors import Diagnostic
from semlite.estimators.base import Kernel, Levels, Whitened, by_unit, gamma_root
from semlite.estimators.complete import fixed_predictors
from semlite.estimators.fiml_likelihood import (
    expect,
    kronecker,
    lower,
    precision_hessian,
    row_gradients,
    triangle,
)
from semlite.estimators.fiml_saturated import Saturated, saturate
from semlite.estimators.ml import LOG_2PI, logdet_and_inverse, normal_loglik
from semlite.model.layout import Layout, Units
from semlite.model.ram import Implied, bend, implied, jacobian, pair_traces, slope
from semlite.model.table import Block
from semlite.runtime import Array, Derivatives


@dataclass(frozen=True, eq=False)
class FullInformation:
    group: Group
    blocks: tuple[Block, ...]

    def __post_init__(self) -> None:
        check_variation(self.group.values, self.group.names, self.group.where)

    @cached_property
    def units(self) -> Units:
        """The mean and standard deviation of what was observed of each variable."""
        values = self.group.values
        seen = ~np.isnan(values)
        totals = self.shares @ seen
        centre = self.shares @ np.where(seen, values, 0.0) / totals
        squares = self.shares @ np.where(seen, values - centre, 0.0) ** 2
        return Units(centre, np.sqrt(squares / totals))

    @property
    def shares(self) -> Array:
        weights, n = self.group.weights, self.group.nobs
        return np.full(n, 1 / n) if weights is None else weights / n

    def standardized(self, piece: slice = slice(None)) -> Array:
        return (self.group.values[piece] - self.units.centre) / self.units.scale

    @cached_property
    def batches(self) -> tuple[Batch, ...]:
        return condensed(self.standardized(), self.shares)

    @cached_property
    def together(self) -> Array:
        """The cells of M that some row observes."""
        p = len(self.group.names)
        together = np.ones((p + 1, p + 1), bool)
        together[:p, :p] = pair_counts(self.group.values[self.shares > 0]) > 0
        return together

    @cached_property
    def saturated(self) -> Saturated:
        return saturate(self.batches, self.together)

    @cached_property
    def unrestricted(self) -> tuple[Moments, ...]:
        (centre, scale), moments = self.units, self.saturated.start
        mean = moments[-1, :-1]
        cov = moments[:-1, :-1] - mean[:, None] * mean
        return (Moments(centre + scale * mean, cov * (scale[:, None] * scale)),)

    @property
    def count(self) -> int:
        return int(lower(self.together).sum()) - 1

    @cached_property
    def loglik(self) -> float:
        group, x = self.group, fixed_predictors(self.blocks[0])
        seen = self.shares @ ~np.isnan(group.values)
        constant = seen @ (LOG_2PI + 2 * np.log(self.units.scale)) - 1
        joint = -group.nobs / 2 * (self.saturated.deviance + constant)
        return joint - normal_loglik(self.unrestricted[0].cov[np.ix_(x, x)], group.nobs)

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return ()

    def model_at(self, layout: Layout, x: Array) -> tuple[Implied, Array, Array]:
        """The implied moments; and M and Z in the data's units."""
        at, p = implied(x, layout.ram), layout.nobserved
        change = np.diag(np.append(layout.units.scale[:p] / self.units.scale, 1.0))
        change[:p, p] = (layout.units.centre[:p] - self.units.centre) / self.units.scale
        moments = change @ at.moments[: p + 1, : p + 1] @ change.T
        return at, moments, change @ at.directions(layout.ram)[: p + 1]

    def derivatives(self, information: str, levels: Levels, x: Array) -> Derivatives:
        ram = levels[0].ram
        try:
            at, moments, z = self.model_at(levels[0], x)
            logdet, precision = logdet_and_inverse(moments)
            step = expect(self.batches, precision, logdet, information)
        except np.linalg.LinAlgError:
            return np.nan, np.zeros(len(x)), np.zeros((len(x), len(x)))
        kz = precision @ z
        k, ksk = z.T @ kz, kz.T @ step.products @ kz
        moves = jacobian(ram, kz, *triangle(len(moments))[:2])  # of −K
        by_pattern = moves.T @ kronecker(step.pattern_sum, len(moments)) @ moves
        if information == "observed":
            hessian = pair_traces(ram, k, 2 * ksk - k) + bend(ram, at, k - ksk) - by_pattern
        else:
            hessian = pair_traces(ram, k, k - 2 * kz.T @ step.spread @ kz) + by_pattern
        return step.deviance - self.saturated.deviance, slope(ram, k - ksk), hessian

    def kernel(self, levels: Levels) -> Kernel:
        return partial(self.derivatives, "observed", levels)

    def fisher(self, levels: Levels, x: Array) -> Derivatives:
        return self.derivatives("expected", levels, x)

    def gradients(
        self, moments: Array, piece: slice = slice(None)
    ) -> Iterator[tuple[Array, Array]]:
        """Positions of rows, and their deviances' gradients in lower(K)."""
        precision, copies = np.linalg.inv(moments), triangle(len(moments)).copies
        for batch in batches(self.standardized(piece)):
            gradients = row_gradients(batch, precision, moments)
            gradients *= copies
            yield batch.positions, gradients

    def scores(self, levels: Levels, x: Array) -> Array:
        _, moments, z = self.model_at(levels[0], x)
        kz = np.linalg.solve(moments, z)
        moves = jacobian(levels[0].ram, kz, *triangle(len(moments))[:2]) / 2
        scores = np.empty((self.group.nobs, len(x)))
        for positions, gradients in self.gradients(moments):
            scores[positions] = gradients @ moves
        return by_unit(self.group, scores)

    @cached_property
    def saturated_information(self) -> tuple[Array, Array]:
        """A, and a root of B: the observed and first-order information in lower(K)."""
        moments, width = self.saturated.moments, len(lower(self.together))
        step = expect(self.batches, np.linalg.inv(moments), 0.0, "observed")

        def scores(piece: slice) -> Array:
            found = np.empty((len(self.group.values[piece]), width))
            for positions, gradients in self.gradients(moments, piece):
                found[positions] = gradients
            return found

        return precision_hessian(moments, step) / 2, gamma_root(self.group, scores, width) / 2

    def saturated_trace(self, levels: Levels) -> float:
        observed, root = self.saturated_information
        return float(np.vdot(root.T, np.linalg.solve(observed, root.T)))

    def whitened(self, levels: Levels, x: Array) -> Whitened:
        raise NotImplementedError("Corrections from fourth moments need complete data.")
