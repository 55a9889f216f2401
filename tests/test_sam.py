import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lavaan_answers import cases, differences
from sam_data import gappy, one_factor

import semlite as sl

DATA = sl.datasets.holzinger_swineford()
ITEMS = [f"x{i}" for i in range(1, 10)]
FACTORS = "A =~ x1 + x2 + x3; B =~ x4 + x5 + x6; C =~ x7 + x8 + x9; "
CHAIN = FACTORS + "B ~ A; C ~ B"
# Where docs/sam.md says that semlite departs from lavaan; the simulations below cover these.
DEPARTURES = {
    "std-lv": ("scal", "robust", " se:"),
    **dict.fromkeys(("invariant", "observed", "fiml"), ("scal", "robust")),
}


def values(frame, column="est"):
    return frame.set_index(frame["lhs"] + frame["op"] + frame["rhs"])[column]


@pytest.mark.parametrize("case", cases("sam"))
def test_agrees_with_lavaan(case, request):
    # The factors have no likelihood, and lavaan turns a negative RFI into 1.
    words = ("unrestricted_logl", "rfi", *DEPARTURES.get(request.node.callspec.id, ()))
    assert [text for text in differences(case) if not any(word in text for word in words)] == []


def test_the_first_step_is_each_factor_alone():
    ours = sl.sam(CHAIN, DATA).parameter_estimates(remove_step1=False)
    alone = sl.cfa("B =~ x4 + x5 + x6", DATA).parameter_estimates()
    for column in ("est", "se"):
        wanted = values(alone, column).drop("B~~B")
        assert values(ours, column)[wanted.index].to_numpy() == pytest.approx(wanted.to_numpy())


def test_one_block_under_saturated_paths_is_maximum_likelihood():
    model = CHAIN + "; C ~ A"
    ours = values(sl.sam(model, DATA, mm_list=[["A", "B", "C"]]).parameter_estimates())
    joint = values(sl.sem(model, DATA).parameter_estimates())
    assert ours.to_numpy() == pytest.approx(joint[ours.index].to_numpy(), rel=1e-5)


def test_the_factors_moments_are_those_of_bartlett_scores_less_their_error():
    fit = sl.sam(CHAIN, DATA)
    scores, moments = fit.factor_scores(method="bartlett").cov(ddof=0), fit.sample_statistics().cov
    assert moments.loc["A", "C"] == pytest.approx(scores.loc["A", "C"])
    assert fit.score_reliabilities().to_numpy() == pytest.approx(np.diag(moments / scores))


def test_means_change_no_path_and_a_factor_keeps_its_mean_of_zero():
    model = CHAIN + "; B ~ ageyr"
    plain, means = (
        sl.sam(model, DATA, meanstructure=m).parameter_estimates() for m in (False, True)
    )
    for column in ("est", "se"):
        wanted = values(plain, column)
        assert values(means, column)[wanted.index].to_numpy() == pytest.approx(wanted.to_numpy())
    assert values(means)["B~1"] == pytest.approx(-values(means)["B~ageyr"] * DATA["ageyr"].mean())


def population(rng, n):
    """A chain in which A correlates at 0.8 with a covariate z."""
    z = rng.normal(size=n)
    a = 0.8 * z + 0.6 * rng.normal(size=n)
    b = 0.4 * a + 0.9 * rng.normal(size=n)
    factors = np.column_stack([a, b, 0.3 * b + 0.9 * rng.normal(size=n)])
    items = np.repeat(factors, 3, axis=1) + 0.8 * rng.normal(size=(n, 9))
    return pd.DataFrame(items, columns=ITEMS).assign(z=z + 5, half=np.arange(n) % 2)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (CHAIN + "; B ~ z", {}),
        (CHAIN, {"std_lv": True, "missing": "ml"}),
        (CHAIN, {"group": "half", "group_equal": ["loadings", "intercepts", "regressions"]}),
    ],
)
def test_errors_and_the_scaled_test_are_calibrated(model, options):
    rng, found = np.random.default_rng(3), []
    for _ in range(100):
        data = population(rng, 600)
        if "missing" in options:
            data["x2"] = data["x2"].mask(data["x4"] > 0.8)
        fit = sl.sam(model, data, **options)
        path, test = fit.parameter_estimates().iloc[0], fit._analysis.test
        found.append((path["est"], path["se"], test.scaled.statistic / test.df))
    est, se, ratio = np.transpose(found)
    assert se.mean() == pytest.approx(est.std(), rel=0.17)
    assert ratio.mean() == pytest.approx(1, abs=0.3)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["listwise", "ml"]))
def test_units_and_origins_do_not_matter(seed, missing):
    rng, data = np.random.default_rng(seed), gappy().dropna() if missing != "ml" else gappy()
    moved = data.copy()
    moved[ITEMS] = (data[ITEMS] + rng.uniform(-1e4, 1e4, 9)) * 10 ** rng.uniform(-5, 5, 9)
    fits = [sl.sam(CHAIN + "; C ~ ageyr", d, missing=missing) for d in (moved, data)]
    ours, plain = (fit.standardized_solution() for fit in fits)
    kept = ours["op"] != "~1", ["est_std", "se"]
    assert ours.loc[kept].to_numpy() == pytest.approx(plain.loc[kept].to_numpy(), abs=1e-6)
    ours, plain = (fit.fit_measures()["chisq_scaled"] for fit in fits)
    assert ours == pytest.approx(plain)


def test_moments_alone_give_the_test_of_normal_rows():
    data = population(np.random.default_rng(1), 40_000)[ITEMS]
    rows, moments = sl.sam(CHAIN, data), sl.sam(CHAIN, sample_cov=data.cov(), sample_nobs=len(data))
    pd.testing.assert_frame_equal(rows.parameter_estimates(), moments.parameter_estimates())
    ours, theirs = (fit.fit_measures()["chisq_scaling_factor"] for fit in (moments, rows))
    assert ours == pytest.approx(theirs, rel=0.04)


def test_the_bootstrap_repeats_both_steps():
    data = population(np.random.default_rng(2), 1000)
    boot = sl.sam(CHAIN, data, se="bootstrap", bootstrap=80, seed=1)
    ours, usual = (f.parameter_estimates(remove_step1=False) for f in (boot, sl.sam(CHAIN, data)))
    assert ours["se"].to_numpy() == pytest.approx(usual["se"].to_numpy(), rel=0.35)


def test_anova_tests_the_structural_step():
    chain = sl.sam(CHAIN, DATA)
    table = sl.anova(chain, sl.sam(CHAIN + "; C ~ A", DATA))
    assert table["chisq_diff"].iloc[1] == pytest.approx(chain.fit_measures()["chisq_scaled"])
    assert table["aic"].isna().all()
    for other in (sl.sem(CHAIN, DATA), sl.sam(CHAIN, DATA, mm_list=[["A", "B"]])):
        with pytest.raises(sl.ModelError, match="cannot be compared"):
            sl.anova(chain, other)


def test_reports_show_both_steps():
    fit = pickle.loads(pickle.dumps(sl.sam(CHAIN, DATA, mm_list=[["A", "B"]])))
    blocks, joint = fit.measurement_blocks(), sl.cfa(FACTORS.rsplit("C", 1)[0], DATA)
    assert blocks["factors"].tolist() == ["A, B", "C"]
    assert blocks.loc[1, "chisq"] == pytest.approx(joint.fit_measures()["chisq"])
    summary = str(fit.summary(fit_measures=True))
    assert f"{blocks.loc[1, 'chisq']:.3f}" in summary
    assert f"{fit.score_reliabilities()['C']:.3f}" in summary
    assert "x5" in fit.to_markdown()
    assert "fit <- sam(" in fit.to_r()
    assert list(fit.residuals().cov) == ["A", "B", "C"]
    for refused in (fit.score_test, fit.casewise_loglik, lambda: fit.residuals("standardized")):
        with pytest.raises(sl.SemliteError):
            refused()


@pytest.mark.parametrize(
    ("model", "data", "code"),
    [
        ("A =~ x1 + x2 + x3; B =~ x4 + x5 + x6; B ~ A", one_factor(), "factors_nearly_singular"),
        ("A =~ x8 + x7 + x1; B =~ x4 + x5 + x6; B ~ A", DATA, "at_bound"),
        (CHAIN + "; A ~ B", DATA, "not_identified"),
    ],
)
def test_diagnostics(model, data, code):
    with pytest.warns(sl.SemliteWarning):
        assert code in [note.code for note in sl.sam(model, data).diagnostics]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("x1 ~ x2", {}, "needs a factor"),
        ("A =~ x1 + x2; B =~ x4 + x5 + x6; B ~ A", {}, "not identified on its own"),
        (CHAIN + "; x1 ~ ageyr", {}, "through that factor alone"),
        (CHAIN + "; C ~ x1:x2", {}, "through that factor alone"),
        (CHAIN + "; A =~ k*x2; C ~ k*A", {}, "fitted apart"),
        (CHAIN + "; D <~ ageyr + agemo; C ~ D", {}, "composites"),
        (CHAIN + "; x1 ~~ x4", {"mm_list": ["A", "B"]}, "List them together"),
        (CHAIN, {"mm_list": [["A", "D"]]}, "no factor"),
        (CHAIN, {"mm_list": "A"}, "must list blocks"),
        (CHAIN, {"max_iterations": 1}, "did not converge"),
        (CHAIN, {"estimator": "GLS"}, "takes only"),
        (CHAIN, {"cluster": "agemo"}, "does not take"),
        (CHAIN, {"sam_method": "global"}, "sam_method cannot be"),
        (CHAIN, {"se": "standard"}, "se cannot be"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(sl.SemliteError, match=message):
        sl.sam(model, DATA, **options)
