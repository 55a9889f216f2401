"""A predictor far from zero, where it reaches the means through a fixed intercept."""

import numpy as np
import pytest

import semlite as sl

DATA = sl.datasets.holzinger_swineford()
MODEL = "f =~ x4 + a*x5 + x6; f ~ b*x1 + x2; x5 ~ c*1"


@pytest.mark.parametrize("options", [{}, {"estimator": "MLR", "missing": "ml"}, {"std_lv": True}])
def test_a_shift_moves_the_intercepts_and_nothing_else(options):
    near = sl.sem(f"{MODEL}; moved := c - 1e6*a*b", DATA, **options)
    far = sl.sem(MODEL, DATA.eval("x1 = x1 + 1e6"), **options)
    one, other = (fit.parameter_estimates(standardized=True) for fit in (near, far))
    same = (other.op != "~1").to_numpy().nonzero()[0]
    columns = ["est", "se", "std_all"]
    np.testing.assert_allclose(one[columns].iloc[same], other[columns].iloc[same], rtol=1e-6)
    expected, got = one.query("label == 'moved'"), other.query("label == 'c'")
    np.testing.assert_allclose(expected[["est", "se"]], got[["est", "se"]], rtol=1e-6)
    np.testing.assert_allclose(
        far.implied().mean - near.implied().mean, [0, 0, 0, 1e6, 0], atol=1e-6
    )
    assert far.iterations == near.iterations


def test_the_bootstrap_follows_the_intercepts():
    near, far = (
        sl.sem(MODEL, data).bootstrap(10, seed=1, n_jobs=1).draws
        for data in (DATA, DATA.eval("x1 = x1 + 1000"))
    )
    np.testing.assert_allclose(far["c"], near["c"] - 1000 * near["a"] * near["b"], rtol=1e-3)


def test_restricted_intercepts_are_fitted_where_the_data_lie():
    data = DATA.eval("x1 = x1 + 20")
    fit = sl.sem(f"{MODEL}; x6 ~ c*1", data)
    assert fit.parameter_estimates().query("label == 'c'").est.nunique() == 1
    assert fit.fit_measures()["df"] == sl.sem(MODEL, data).fit_measures()["df"] + 1
