"""Fits whose minimum lies beyond an infinite parameter, or is not the nearest one."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import eigh

import semlite as sl

pytestmark = pytest.mark.filterwarnings("ignore::semlite.SemliteWarning")
DATA = sl.datasets.holzinger_swineford()


def fitted(model, cov, **options):
    names = [f"x{i + 1}" for i in range(len(cov))]
    cov = pd.DataFrame(cov, names, names)
    return sl.sem(model, sample_cov=cov, sample_nobs=200, sample_cov_rescale=False, **options)


@pytest.mark.parametrize("marker", [0.05, -0.05, 0.002, -0.002])
def test_a_weak_marker_of_either_sign(marker):
    loadings = np.array([marker, 0.8, 0.7, 0.6])
    cov = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    fit = fitted("f =~ x1 + start(1)*x2 + start(1)*x3 + start(1)*x4", cov)
    assert fit.parameter_estimates()["est"][:4].tolist() == pytest.approx(loadings / marker, 1e-4)


def test_a_weak_marker_with_loadings_tied_across_groups():
    options = {"group": "school", "group_equal": ["loadings", "intercepts"]}
    weak = sl.cfa("f =~ agemo + start(9)*x4 + start(9)*x5 + start(9)*x6", DATA, **options)
    strong = sl.cfa("f =~ x4 + agemo + x5 + x6", DATA, **options)
    assert weak.converged and weak.trace[-1] == pytest.approx(strong.trace[-1], abs=1e-9)
    assert weak.parameter_estimates().query("op == '=~' and rhs == 'agemo'")["est"].eq(1).all()


def test_a_minimum_on_the_far_side_of_infinity():
    fit = fitted("f =~ x1 + x2 + x3", [[1, 0.5, 0.5], [0.5, 1, -0.05], [0.5, -0.05, 1]])
    assert fit.converged and not fit.admissible
    assert fit.parameter_estimates()["est"].iloc[-1] == pytest.approx(0.5 * 0.5 / -0.05)


@pytest.mark.parametrize("order", ["x1 + x2 + x3 + x4 + x5 + x6", "x6 + x5 + x4 + x3 + x2 + x1"])
def test_the_lowest_of_two_minima(order):
    """Principal axes favour four loose items; the likelihood favours two tight ones."""
    cov = np.full((6, 6), 0.05)
    cov[:4, :4], cov[4:, 4:] = 0.45, 0.9
    np.fill_diagonal(cov, 1)
    fit = fitted(f"f =~ {order}", cov, std_lv=True)
    loadings = fit.parameter_estimates()[:6].set_index("rhs")["est"]
    assert loadings["x5"] > 0.9 and loadings["x1"] < 0.1


@pytest.mark.parametrize("seed", range(6))
def test_weak_instruments_give_the_liml_slope(seed):
    rng = np.random.default_rng(seed)
    z, common = rng.normal(size=(100, 2)), rng.normal(size=100)
    x = z @ [0.05, 0.05] + common + rng.normal(size=100)
    cov = np.cov([0.3 * x + common + rng.normal(size=100), x, *z.T])
    explained = cov[:2, 2:] @ np.linalg.solve(cov[2:, 2:], cov[2:, :2])
    weights = eigh(explained, cov[:2, :2])[1][:, 0]
    fit = fitted("x1 ~ x2\nx2 ~ x3 + x4\nx1 ~~ x2", cov)
    slope, se = fit.parameter_estimates().loc[0, ["est", "se"]]
    assert fit.converged and slope == pytest.approx(-weights[1] / weights[0], abs=1e-4 * se)


def test_a_close_rival_is_mentioned():
    cov = np.kron([[0.6, 0.05], [0.05, 0.605]], np.ones((3, 3)))
    np.fill_diagonal(cov, 1)
    fit = fitted("f =~ x1 + x2 + x3 + x4 + x5 + x6", cov, std_lv=True)
    assert [note.code for note in fit.diagnostics] == ["several_minima"]
