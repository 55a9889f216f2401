"""What a fit says of single rows: factor scores and log-likelihoods."""

from collections.abc import Callable, Iterator

import numpy as np

from semlite.errors import ModelError
from semlite.estimators.complete import fixed_predictors
from semlite.estimators.ml import LOG_2PI
from semlite.inference.analysis import Analysis
from semlite.model.layout import Layout
from semlite.runtime import Array

Scorer = Callable[[Analysis, int, Array, str], Array]  # group, rows, method ↦ rows × factors


def _centred(analysis: Analysis, group: int, rows: Array) -> tuple[Layout, Array]:
    """The rows less their implied means (the sample's, if none are modelled), standardized."""
    if analysis.table.nlevels > 1:
        raise ModelError("A two-level fit has no factor scores or log-likelihoods by row.")
    layout = analysis.solved.layouts[group]
    mean = analysis.solved.discrepancies[group].unrestricted[0].mean
    scale = layout.units.scale[: layout.nobserved]
    gap = layout.standardize(layout.observed_moments._replace(mean=mean)).mean
    return layout, (rows - mean) / scale + gap - layout.observed_moments.mean


def _by_pattern(cov: Array, rows: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Pieces of the rows, each row's pattern, the patterns, and Σ⁻¹ of what each one observes."""
    step = len(rows) if not np.isnan(rows).any() else 2**21 // cov.size
    for start in range(0, len(rows), max(step, 1)):
        piece = slice(start, start + max(step, 1))
        seen = ~np.isnan(rows[piece])
        if seen.all():
            patterns, which = seen[:1], np.zeros(len(seen), int)
        else:
            patterns, which = np.unique(seen, axis=0, return_inverse=True)
        both = patterns[:, :, None] & patterns[:, None, :]
        yield piece, which, patterns, np.linalg.inv(np.where(both, cov, np.eye(len(cov)))) * both


def _apply(matrices: Array, which: Array, rows: Array) -> Array:
    """Each row, with 0 for what is missing, times its pattern's matrix."""
    rows = np.nan_to_num(rows)
    if len(matrices) == 1:
        return rows @ matrices[0].T
    return np.einsum("nij,nj->ni", matrices[which], rows)


def linear_scores(analysis: Analysis, group: int, rows: Array, method: str) -> Array:
    """Regression scores E(η | y), or Bartlett's, which are unbiased given η."""
    layout, centred = _centred(analysis, group, rows)
    p, (mean, cov) = layout.nobserved, layout.all_moments
    scores = np.empty((len(rows), len(mean) - p - 1))
    for piece, which, _, inverses in _by_pattern(cov[:p, :p], centred):
        weights = cov[p + 1 :, :p] @ inverses
        if method == "bartlett":
            weights = _bartlett_weights(layout, inverses, weights)
        scores[piece] = _apply(weights, which, centred[piece])
    centre, scale = layout.units
    return centre[p + 1 :] + scale[p + 1 :] * (mean[p + 1 :] + scores)


def _bartlett_weights(layout: Layout, inverses: Array, regression: Array) -> Array:
    """(Λ'Σ⁻¹Λ)⁻¹Λ'Σ⁻¹, which needs no inverse of Θ.

    Λ has a column for each factor with observed indicators, and for each observed variable in a
    regression. A higher-order factor has none, and keeps its regression score.
    """
    p, cov, variables = layout.nobserved, layout.all_moments.cov, layout.block.variables
    row, col, path, half = layout.cells
    measured = np.unique(col[path & (half > 0) & (row < p) & (col > p) & _loadings(layout)])
    structural = variables.outcomes | variables.predictors
    sources = np.append(measured, [i for i, n in enumerate(variables.observed) if n in structural])
    sources = sources.astype(int)
    loadings = cov[:p, sources] @ np.linalg.pinv(cov[np.ix_(sources, sources)], hermitian=True)
    information = loadings.T @ inverses @ loadings
    inverse = np.linalg.pinv(information, rtol=1e-10, hermitian=True)
    # A factor none of whose indicators is observed has no unbiased score.
    known = np.abs(np.einsum("jab,jba->ja", inverse, information) - 1) < 1e-6
    unbiased = np.where(known[:, :, None], inverse @ loadings.T @ inverses, np.nan)
    weights = regression.copy()
    weights[:, measured - p - 1] = unbiased[:, : len(measured)]
    return weights


def _loadings(layout: Layout) -> Array:
    return np.array([row.op == "=~" for row in layout.block.rows])


def casewise_loglik(analysis: Analysis, group: int) -> Array:
    """Of each row's observed values, given its fixed predictors, times any sampling weight."""
    if not analysis.inference.likelihood:
        raise ModelError('This estimator has no likelihood. Fit with estimator="ML" or "MLR".')
    data = analysis.sample.groups[group]
    layout, centred = _centred(analysis, group, data.values)
    cov, scale = layout.observed_moments.cov, layout.units.scale[: layout.nobserved]
    x = fixed_predictors(layout.block)
    loglik = _normal_logliks(cov, centred, scale)
    if len(x):
        loglik -= _normal_logliks(cov[np.ix_(x, x)], centred[:, x], scale[x])
    return loglik if data.weights is None else loglik * data.weights


def _normal_logliks(cov: Array, centred: Array, scale: Array) -> Array:
    loglik = np.empty(len(centred))
    for piece, which, patterns, inverses in _by_pattern(cov, centred):
        logdets = -np.linalg.slogdet(inverses + ~patterns[:, :, None] * np.eye(len(cov)))[1]
        constants = logdets + patterns @ (LOG_2PI + 2 * np.log(scale))
        distances = np.nansum(_apply(inverses, which, centred[piece]) * centred[piece], axis=1)
        loglik[piece] = -(constants[which] + distances) / 2
    return loglik
