"""Starting values from the data, and with them the units in which the model is solved."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dsyev

from semlite.data.moments import Moments
from semlite.model.constraints import LinearEqualities
from semlite.model.layout import Layout, Units, cells_of
from semlite.model.ram import Cells
from semlite.model.table import Block, ParameterTable, Role
from semlite.runtime import Array


def start_layouts(
    table: ParameterTable, moments: Sequence[Moments], linear: LinearEqualities
) -> list[Layout]:
    """Each block at its starting values, given its unrestricted moments. Tied rows start equal."""
    layouts = [_covariance_start(block, given) for block, given in zip(table.blocks, moments)]
    values = np.concatenate([layout.values for layout in layouts])
    source = tie_sources(table)
    if table.ties:
        weights = np.concatenate([layout.factors for layout in layouts]) ** 2
        values = (
            np.bincount(source, weights * values)[source] / np.bincount(source, weights)[source]
        )
    if not table.has_means:
        return [layout.at(values[span]) for layout, span in zip(layouts, table.spans)]
    return [
        _mean_start(layout, given.mean, span, values, source, linear)
        for layout, given, span in zip(layouts, moments, table.spans)
    ]


def tie_sources(table: ParameterTable) -> Array:
    """For each row, the first row that it is tied to, or itself."""
    source = np.arange(len(table.rows))
    for first, other in table.ties:
        source[other] = first
    return source


def sample_values(block: Block, cells: Cells, moments: Moments) -> tuple[Array, Array]:
    """The rows that are copied from the sample, and their values."""
    rows = np.flatnonzero([row.role is Role.SAMPLE for row in block.rows])
    i, j, is_mean = cells.row[rows], cells.col[rows], cells.path[rows]
    return rows, np.where(is_mean, moments.mean[i], moments.cov[i, np.where(is_mean, i, j)])


def _covariance_start(block: Block, moments: Moments) -> Layout:
    """Loadings, slopes and (co)variances, as if each factor had been observed through a proxy."""
    cells = cells_of(block)
    row, col, path, half = cells
    p, m = len(moments.mean), len(moments.mean) + 1 + len(block.variables.latent)
    given = np.array([parameter.value for parameter in block.rows])
    copied, sample = sample_values(block, cells, moments)
    given[copied] = sample
    scale = np.ones(m)
    scale[:p] = np.sqrt(moments.cov.diagonal())
    cor = np.eye(m)
    cor[:p, :p] = moments.cov / (scale[:p, None] * scale[:p])
    arrow = path & (half > 0) & (col != p)
    loading = arrow & np.array([parameter.op == "=~" for parameter in block.rows], dtype=bool)
    unmeasured = (np.bincount(col[loading], minlength=m) == 0) & (np.arange(m) > p)
    loading |= arrow & unmeasured[col]  # what a phantom predicts serves to measure it
    start = np.zeros(len(given))  # in standardized units
    _measure_factors(cells, loading, given, cor, scale, start, p)

    layout = Layout(block, cells, Units(np.zeros(m), scale), given, np.arange(0))
    known = ~np.isnan(given)
    start[known] = (given * layout.factors)[known]
    paths = np.zeros((m, m))
    paths[row[arrow], col[arrow]] = start[arrow]
    slopes = arrow & ~loading & ~known
    for outcome in np.unique(row[slopes]):
        rows = np.flatnonzero(slopes & (row == outcome))
        among = cor[col[rows]]
        ridge = 1e-12 if (col[rows] < p).all() else 0.05  # the proxies' correlations are rough
        left = among[:, outcome] - among @ paths[outcome]
        start[rows] = np.linalg.solve(among[:, col[rows]] + ridge * np.eye(len(rows)), left)
        paths[outcome, col[rows]] = start[rows]

    rest = np.eye(m) - paths
    residual = rest @ cor @ rest.T
    caused = paths.any(axis=1)
    floor = np.where(paths[:, p + 1 :].any(axis=1) | (np.arange(m) > p), 0.1, 1e-8)
    variances = np.clip(residual.diagonal(), floor, 1.0)
    # Only covariances that the data show directly start away from zero.
    covariances = np.where(caused[:, None] | caused, 0.0, cor)
    np.fill_diagonal(covariances, variances)
    wanted = ~path & (half > 0) & ~known
    start[wanted] = covariances[row[wanted], col[wanted]]
    _make_definite(cells, start, wanted, m)
    return layout.at(np.where(known, given, start / layout.factors))


def _measure_factors(
    cells: Cells, loading: Array, given: Array, cor: Array, scale: Array, start: Array, p: int
) -> None:
    """Fill in each factor's loadings, its scale and its row of `cor`, lower orders first."""
    row, col, path, half = cells
    shares = np.bincount(row[loading], minlength=len(cor))
    variance = np.full(len(cor), np.nan)
    on_diagonal = ~path & (half == 0.5)
    variance[row[on_diagonal]] = given[on_diagonal]
    waiting = {
        factor: np.flatnonzero(loading & (col == factor)) for factor in range(p + 1, len(cor))
    }
    measured_by: dict[int, set[int]] = {}
    while waiting:
        ready = (f for f, rows in waiting.items() if waiting.keys().isdisjoint(row[rows].tolist()))
        factor = next(ready, min(waiting))
        rows = waiting.pop(factor)
        items = row[rows]
        if not len(items):
            scale[factor] = np.sqrt(variance[factor]) if variance[factor] > 0 else 1.0
            continue
        among = cor[items]
        loadings = _one_factor(among[:, items])
        if len(items) == 1 and variance[items[0]] == 0:
            loadings = np.ones(1)
        weights = loadings / np.maximum(1 - loadings**2, 0.1)
        proxy = np.clip(weights @ among / (weights @ loadings), -0.9, 0.9)
        measured_by[factor] = set(items.tolist())
        for other, indicators in measured_by.items():  # shared items say nothing of a correlation
            proxy[other] *= indicators.isdisjoint(measured_by[factor])
        proxy[items] = loadings = loadings / np.sqrt(shares[items])
        size = _factor_size(loadings, given[rows] / scale[items], scale[items], variance[factor])
        scale[factor], start[rows] = abs(size), np.sign(size) * loadings
        cor[factor] = cor[:, factor] = np.sign(size) * proxy
        cor[factor, factor] = 1.0


def _one_factor(cor: Array) -> Array:
    """Standardized loadings by principal axes, which no single weak indicator can spoil."""
    if len(cor) == 1:
        return np.array([0.8])
    reduced, diagonal = cor.copy(), np.diag_indices(len(cor))
    reduced[diagonal] = 0.0
    communalities = np.abs(reduced).max(axis=1)
    for _ in range(3):
        reduced[diagonal] = communalities
        values, vectors, _ = dsyev(reduced)
        communalities = np.minimum(vectors[:, -1] ** 2 * values[-1], 0.95)
    return np.copysign(np.sqrt(np.maximum(communalities, 1e-3)), vectors[:, -1])


def _factor_size(loadings: Array, fixed: Array, sd: Array, variance: float) -> float:
    """The factor's standard deviation in the user's units; negative where it must be reversed."""
    fixed = np.where(np.isnan(fixed), 0.0, fixed)
    if fixed.any():
        aligned = float(fixed @ loadings)
        return float(np.copysign(np.abs(fixed) @ np.abs(loadings), aligned) / (fixed @ fixed))
    if variance > 0:
        return float(np.copysign(np.sqrt(variance), loadings[0]))
    return float(np.mean(loadings * sd)) or 1.0  # as effect coding has it


def _make_definite(cells: Cells, start: Array, adjustable: Array, m: int) -> None:
    """Shrink the free covariances, and widen the free variances where covariances are fixed."""
    row, col, path, half = cells
    in_p = ~path & (half > 0)
    off, on = adjustable & (half == 1), adjustable & (half == 0.5)
    covariances = np.zeros((m, m))
    for attempt in range(40):
        covariances[row[in_p], col[in_p]] = covariances[col[in_p], row[in_p]] = start[in_p]
        linked = np.flatnonzero(np.count_nonzero(covariances, axis=1) > 1)
        among = covariances[linked[:, None], linked]
        if not len(linked) or dsyev(among, compute_v=0)[0][0] > 1e-9:
            return
        start[off] *= 0.7
        if attempt >= 3 or not off.any():
            if not (widened := on & np.isin(row, linked)).any():
                start[off] = 0.0
                return
            start[widened] *= 2


def _mean_start(
    layout: Layout, mean: Array, span: slice, values: Array, source: Array, linear: LinearEqualities
) -> Layout:
    """Intercepts that reproduce the means by least squares. Updates the block's part of `values`.

    An intercept that is tied to an earlier block keeps that block's value.
    """
    (row, col, path, half), scale, p = layout.cells, layout.units.scale, layout.nobserved
    own, sources = values[span], source[span]
    intercept = path & (col == p)
    own[intercept] = values[sources[intercept]]
    arrow = path & (half > 0) & ~intercept
    paths = np.zeros((len(scale),) * 2)
    paths[row[arrow], col[arrow]] = (own * layout.factors)[arrow]
    try:
        effects = np.linalg.inv(np.eye(len(scale)) - paths)
    except np.linalg.LinAlgError:
        effects = np.eye(len(scale))
    reach = effects[:, row[intercept]] * layout.factors[intercept]  # standardized means per unit
    is_open = np.array([r.free and np.isnan(r.value) for r in layout.block.rows])[intercept]
    is_open &= sources[intercept] >= span.start
    if is_open.any():
        unknowns = np.unique(sources[intercept][is_open])
        members = (sources[intercept][:, None] == unknowns) / layout.factors[unknowns - span.start]
        design, gap = reach[:p] @ members, mean / scale[:p] - reach[:p] @ own[intercept]
        # Linear constraints among the intercepts, such as effect coding, count as further data.
        weights = linear.matrix[:, span][:, intercept] @ members
        lengths = np.linalg.norm(weights, axis=1)
        on = lengths > 0
        design = np.vstack([design, weights[on] / lengths[on, None]])
        gap = np.append(gap, (linear.target - linear.matrix @ values)[on] / lengths[on])
        own[intercept] += members @ np.linalg.lstsq(design, gap)[0]
    centre = scale * (reach @ own[intercept])
    centre[:p], centre[p] = mean, 0.0
    return replace(layout, units=Units(centre, scale), values=own.copy())
