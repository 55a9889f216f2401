"""Starting values with composites: weights first, then the rest as if the sums were observed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semlite.data.moments import Moments, correlations
from semlite.model.composites import composites_of
from semlite.model.constraints import LinearEqualities
from semlite.model.layout import Layout, Units, cells_of, variable_positions
from semlite.model.start import start_layouts
from semlite.model.table import Block, Parameter, ParameterTable, Role
from semlite.runtime import Array


def start_weights(table: ParameterTable, moments: Sequence[Moments]) -> Array:
    """A value for every row, which counts only for the weights. Tied ones start equal."""
    values = np.concatenate([_block_weights(*pair) for pair in zip(table.blocks, moments)])
    return table.tie_average(values)


def _block_weights(block: Block, moments: Moments) -> Array:
    """Each composite's first canonical variate with what the model relates it to."""
    at, values = variable_positions(block), np.zeros(len(block.rows))
    cor, sd = correlations(moments.cov), np.sqrt(moments.cov.diagonal())
    for composite, indicators in composites_of(block).items():
        own = [at[name] for name in indicators]
        others = sorted({at[name] for name in _neighbours(block, composite)} - {*own})
        whiten = np.linalg.inv(np.linalg.cholesky(cor[np.ix_(own, own)]))
        cross = whiten @ cor[np.ix_(own, others)]
        shared = cross @ np.linalg.solve(cor[np.ix_(others, others)], cross.T)
        direction = np.linalg.eigh(shared)[1][:, -1] @ whiten if others else np.ones(len(own))
        rows = [i for i, r in enumerate(block.rows) if r.op == "<~" and r.lhs == composite]
        given = np.array([block.rows[i].value for i in rows])
        known = np.nan_to_num(given) * sd[own]
        if known.any():
            size = np.copysign(
                max(abs(direction @ known), 0.01 * np.hypot.reduce(known)), direction @ known
            )
            direction *= known @ known / size
        else:
            direction *= np.copysign(sd[own].mean(), direction[0])
        values[rows] = np.where(np.isnan(given), direction / sd[own], given)
    return values


def _neighbours(block: Block, composite: str) -> set[str]:
    """The observed variables that stand for those with a path or covariance to the composite."""
    linked = (r for r in block.rows if r.op in ("~", "~~", "=~") and (r.free or r.value))
    found = {name for r in linked if composite in (r.lhs, r.rhs) for name in (r.lhs, r.rhs)}
    parts = [(row.lhs, row.rhs) for row in block.rows if row.op in ("=~", "<~")]
    while more := {part for whole, part in parts if whole in found} - found:
        found |= more
    return found.intersection(block.variables.observed)


def composite_layouts(
    table: ParameterTable, moments: Sequence[Moments], linear: LinearEqualities, weights: Array
) -> list[Layout]:
    """Each block at its start, with these weights as paths from the indicators."""
    blocks, extended = zip(
        *map(_as_observed, table.blocks, moments, (weights[s] for s in table.spans))
    )
    layouts = []
    for block, start in zip(
        table.blocks, start_layouts(replace(table, blocks=blocks), extended, linear)
    ):
        place = variable_positions(start.block)
        order = [place[name] for name in variable_positions(block)]
        units = Units(start.units.centre[order], start.units.scale[order])
        layouts.append(Layout(block, cells_of(block), units, start.values, start.varying))
    return layouts


def _as_observed(block: Block, moments: Moments, weights: Array) -> tuple[Block, Moments]:
    """The block with its composites as observed variables, and its weights outside A and P."""
    composites, variables = tuple(composites_of(block)), block.variables
    p, rows = len(variables.observed), []
    sums = np.eye(p + len(composites), p)
    for row, weight in zip(block.rows, weights.tolist()):
        if row.op == "<~":
            sums[p + composites.index(row.lhs), variables.observed.index(row.rhs)] = weight
            row = Parameter(row.lhs, "~*~", row.lhs, Role.FIXED, weight)
        rows.append(Parameter(*row.key) if row.role is Role.DERIVED else row)
    latent = tuple(name for name in variables.latent if name not in composites)
    variables = replace(variables, observed=variables.observed + composites, latent=latent)
    summed = Moments(sums @ moments.mean, sums @ moments.cov @ sums.T)
    return replace(block, variables=variables, rows=tuple(rows)), summed
