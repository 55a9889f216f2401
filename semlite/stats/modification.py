"""Score tests: what would be gained by freeing a parameter or releasing an equality."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import chdtrc

from semlite.errors import ModelError
from semlite.estimators.base import Levels
from semlite.estimators.fitting import Problem, Solved
from semlite.inference.analysis import Analysis
from semlite.inference.information import invert
from semlite.model.composites import has_composites
from semlite.model.constraints import Functions, linear_equalities
from semlite.model.layout import Layout, cells_of
from semlite.model.structure import Chain, build_structure, slopes_of_rows
from semlite.model.table import Block, Parameter, Role, position_label
from semlite.runtime import Array
from semlite.solve.linear import dense
from semlite.stats.standardize import multipliers

AT_ONCE = 256  # candidates; only their own information is needed, not that among all of them


def score_statistics(
    slopes: Array, curvatures: Array, cross: Array, inverse: Array, size: float
) -> tuple[Array, Array]:
    """The drop in χ², and the step, along each of some new directions (Sörbom 1989).

    `slopes`, `curvatures` and `cross` are the derivatives of F/2 along them, their information,
    and their information with the free coordinates, whose inverse information is `inverse`. A
    direction that the free coordinates can imitate gets NaN.
    """
    left = _information_left(curvatures, cross, inverse)
    return size * slopes**2 / left, -slopes / left


def _information_left(curvatures: Array, cross: Array, inverse: Array) -> Array:
    """What the free coordinates do not account for; NaN where that is only rounding error."""
    left = curvatures - np.einsum("ij,ij->i", cross @ inverse, cross)
    return np.where(left > 1e-8 * curvatures, left, np.nan)


def modification_indices(analysis: Analysis) -> pd.DataFrame:
    analysis.require_convergence("modification indices")
    if has_composites(analysis.table):
        raise ModelError(
            "A model with composites has no modification indices. Label a parameter, restrict it "
            'with "b == 0", and see score_test().'
        )
    table, rows, numbers = analysis.table, [], []
    for i, block in enumerate(table.blocks):
        fixed = [k for k, row in enumerate(block.rows) if _could_be_free(row)]
        held = _kept_as_predictors(analysis, block.group)
        absent = [row for row in _absent_rows(block) if row.op != "~" or row.lhs not in held]
        for start in range(0, max(len(absent), 1), AT_ONCE):
            added, freed = absent[start : start + AT_ONCE], fixed if start == 0 else []
            numbers.append(_indices(analysis, i, freed, added))
            rows += [(block, row) for row in [*(block.rows[k] for k in freed), *added]]
    mi, epc, sepc_lv, sepc_all = np.hstack(numbers)
    order = np.argsort(-mi, kind="stable")[: np.count_nonzero(~np.isnan(mi))]
    rows = [rows[i] for i in order]
    keys = {side: [getattr(row, side) for _, row in rows] for side in ("lhs", "op", "rhs")}
    for axis, count in (("group", table.ngroups), ("level", table.nlevels)):
        if count > 1:
            keys[axis] = [getattr(block, axis) + 1 for block, _ in rows]
    values = {"mi": mi, "epc": epc, "sepc_lv": sepc_lv, "sepc_all": sepc_all}
    return pd.DataFrame(keys | {name: column[order] for name, column in values.items()})


def _kept_as_predictors(analysis: Analysis, group: int) -> set[str]:
    """The fixed predictors, unless the discrepancy is their own part plus a conditional one."""
    table, data = analysis.table, analysis.sample.groups[group]
    first, *others = table.blocks_of(group)
    shared = {n for block in others for n in block.variables.observed}
    copied = {r.lhs for block in (first, *others) for r in block.rows if r.role is Role.SAMPLE}
    gaps = data.rows is not None and np.isnan(data.rows[:, np.isin(data.names, [*copied])]).any()
    at_both_levels = copied & shared & set(first.variables.observed)
    return copied if at_both_levels or gaps or not analysis.inference.likelihood else set()


def _could_be_free(row: Parameter) -> bool:
    return row.role is Role.FIXED and not (row.op == "=~" and row.lhs == row.rhs)


def _absent_rows(block: Block) -> Iterator[Parameter]:
    """Loadings, covariances, and regressions among the variables that are in one already."""
    variables, present = block.variables, {row.key for row in block.rows}
    present |= {(r.rhs, "~~", r.lhs) for r in block.rows if r.op == "~~"}
    present |= {(r.rhs, "~", r.lhs) for r in block.rows if r.op == "=~"}
    present |= {(r.rhs, "=~", r.lhs) for r in block.rows if r.op == "~"}
    factors = variables.latent
    indicators = [name for name in variables.observed if name in variables.indicators]
    random = [name for name in variables.observed if name not in variables.exogenous]
    in_equations = variables.outcomes | variables.predictors
    structural = [name for name in variables.latent + variables.observed if name in in_equations]
    if structural:
        structural += [name for name in variables.latent if name not in in_equations]
    loadings = [(factor, "=~", name) for factor in factors for name in indicators]
    present_or_loading = present | {(name, "~", factor) for factor, _, name in loadings}
    keys = loadings + [
        (a, "~~", b) for names in (random, variables.latent) for a, b in combinations(names, 2)
    ]
    keys += [(a, "~", b) for a, b in permutations(structural, 2)]
    return (Parameter(*key, Role.FIXED, 0.0) for key in keys if key not in present_or_loading)


def _reported_cells(solved: Solved, group: int) -> tuple[Levels, Chain]:
    """A group's levels as they are reported, and the derivatives in z of their varying cells."""
    levels, chain = solved.levels(group), solved.problem.structure.chains[group]
    if not any(row.efa for layout in levels for row in layout.block.rows):
        return levels, chain
    rotated, moves, size = [], [], len(solved.outcome.x)
    for block, layout in zip(solved.table.levels_of(group), levels):
        (columns, matrix), rows = solved.slopes[block], layout.block.rows
        slopes = np.zeros((len(rows), size))
        slopes[:, columns] = layout.to_cell_slopes(matrix)
        varying = np.union1d(layout.varying, np.flatnonzero([row.free for row in rows]))
        rotated.append(replace(layout, varying=varying))
        moves.append(slopes[varying])
    origin = np.concatenate([layout.x for layout in rotated]) - np.vstack(moves) @ solved.outcome.x
    return tuple(rotated), Chain(np.arange(size), origin, np.vstack(moves))


def _indices(analysis: Analysis, at: int, freed: list[int], added: Sequence[Parameter]) -> Array:
    """mi, epc, sepc_lv and sepc_all for these fixed rows of a block, then for rows added to it."""
    solved = analysis.solved
    block = solved.table.blocks[at]
    before, chain = _reported_cells(solved, block.group)
    old = before[block.level]
    block = replace(block, rows=(*block.rows, *added))
    candidates = np.append(freed, len(old.values) + np.arange(len(added))).astype(int)
    intercepts = [k for k, row in enumerate(block.rows) if row.op == "~1"]
    # A path into a fixed predictor would leave the predictors' moments to be estimated.
    reverses = any(row.op == "~" and row.lhs in block.variables.exogenous for row in added)
    copied = [k for k, row in enumerate(block.rows) if reverses and row.role is Role.SAMPLE]
    varying = np.unique(np.concatenate([old.varying, candidates, intercepts, copied]).astype(int))
    values = np.append(old.values, np.zeros(len(added)))
    layout = Layout(block, cells_of(block), old.units, values, varying)

    levels = (*before[: block.level], layout, *before[block.level + 1 :])
    discrepancy = solved.discrepancies[block.group]
    _, gradient, hessian = discrepancy.fisher(levels, np.concatenate([each.x for each in levels]))
    starts = np.cumsum([0, *(len(each.varying) for each in levels)])
    places = zip(starts, levels, before)
    free = np.concatenate([s + np.searchsorted(new.varying, was.varying) for s, new, was in places])

    # A candidate moves its own cell and, if it is a path, the centred intercept of its outcome.
    partner, weight = np.arange(len(values)), np.zeros(len(values))
    moved, paths, weights = layout.shifts
    partner[paths], weight[paths] = moved, weights
    own, other = (
        starts[block.level] + np.searchsorted(varying, rows)
        for rows in (candidates, partner[candidates])
    )
    half_share = discrepancy.group.size / solved.problem.size / 2
    inverse = analysis.sensitivity.expected.matrix[np.ix_(chain.columns, chain.columns)]
    # Where the free parameters can undo that move it is left out, as far from 0 it swamps the rest.
    released = starts[block.level] + np.searchsorted(varying, copied).astype(int)
    shifted, which = np.unique(other, return_inverse=True)
    own_information = half_share * hessian[shifted]
    curvatures = own_information[np.arange(len(shifted)), shifted]
    left = _information_left(curvatures, chain.pull(own_information[:, free]), inverse)
    undone = np.isnan(left) | np.isin(shifted, released)
    a, b = layout.factors[candidates], weight[candidates] * ~undone[which]
    pushed = half_share * (a[:, None] * hessian[own] + b[:, None] * hessian[other])
    each = np.arange(len(candidates))
    inverses = (  # the likelihood factors into the predictors' part and the rest
        inverse,
        np.linalg.pinv(half_share * hessian[np.ix_(released, released)], hermitian=True),
    )
    mi, epc = score_statistics(
        half_share * (a * gradient[own] + b * gradient[other]),
        a * pushed[each, own] + b * pushed[each, other],
        np.hstack([chain.pull(pushed[:, free]), pushed[:, released]]),
        block_diag(*inverses),
        solved.problem.size,
    )
    if not analysis.inference.likelihood:  # lavaan's convention for least squares
        mi, epc = np.array([mi, epc]) * solved.problem.size / analysis.sample.nobs
    standardized = [epc * multipliers(layout, kind)[candidates] for kind in ("std.lv", "std.all")]
    return np.vstack([mi, epc, *standardized])


def score_test(analysis: Analysis) -> pd.DataFrame:
    """Each equality released alone. One that others imply, or that only identifies, has df 0."""
    analysis.require_convergence("score tests")
    solved, table = analysis.solved, analysis.solved.problem.structure.table
    written = [c for c in table.constraints if c.op == "=="]
    if not table.ties and not written:
        raise ModelError("The model has no equalities to release. See modification_indices().")
    loose = replace(table, ties=(), constraints=())
    structure = build_structure(loose, solved.fitted_layouts, linear_equalities(loose))
    problem = Problem(structure, solved.discrepancies)
    point = problem.point(problem.fisher_kernels(), np.zeros(structure.size))
    information = dense(point.hessian) / 2

    def slopes(rows: Sequence[int] | Array) -> Array:
        return slopes_of_rows(loose, structure.slopes, np.array(rows, dtype=int), structure.size)

    values = structure.values(np.zeros(structure.size))
    functions = Functions(table, written)
    ties = slopes([a for a, _ in table.ties]) - slopes([b for _, b in table.ties])
    held = np.vstack([functions.at(values[functions.rows])[1] @ slopes(functions.rows), ties])
    count = len(held)
    if conditions := solved.problem.conditions:  # inequalities that bind stay in force
        gradients = conditions.at(values[conditions.rows], slopes(conditions.rows))[1]
        held = np.vstack([held, gradients[solved.binding & conditions.inequality]])
    held /= np.maximum(np.linalg.norm(held, axis=1, keepdims=True), 1e-300)
    directions = np.linalg.pinv(held, rtol=1e-9).T[:count]  # each breaks one equality alone
    releasable = np.abs(np.einsum("ij,ij->i", directions, held[:count]) - 1) < 1e-6
    cross = directions @ information
    chisq = score_statistics(
        directions @ point.gradient / 2,
        np.einsum("ij,ij->i", cross, directions),
        cross,
        invert(information, held).matrix,
        problem.size,
    )[0]
    df = releasable & ~np.isnan(chisq)
    sides = [(c.lhs_text, c.rhs_text) for c in written]
    sides += [(table.names[a], table.names[b]) for a, b in table.ties]
    named = {position_label(i): name for i, name in enumerate(table.names)}
    lhs, rhs = ([named.get(side, side) for side in column] for column in zip(*sides))
    tests = {"chisq": np.where(df, chisq, 0.0), "df": df.astype(int)}
    tests["pvalue"] = np.where(df, chdtrc(1, chisq), np.nan)
    found = pd.DataFrame({"lhs": lhs, "op": "==", "rhs": rhs, **tests})
    # Exploratory loadings are tied before rotation, so their tests are not of what is reported.
    shown = [True] * len(written) + [not table.rows[a].efa for a, _ in table.ties]
    if not any(shown):
        raise ModelError("Exploratory loadings have no score tests. Use anova() on two fits.")
    return found[shown]
