"""Formulas, predictions and ONNX exports, against statsmodels on the pooled rows."""

from os import remove

import formulaic
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import insitu
from approval_support import Operator
from insitu.stats import glm
from study_support import cohort_sites_under, in_site_order, make_cohort
from support import PUBLIC, raises_at_next_line

LIMIT = 50


def hinge(x, knot):
    return np.maximum(x - knot, 0)


def then(x, actions):
    """Takes the next action while the formula is evaluated."""
    if actions:
        actions.pop()()
    return x


@pytest.fixture(scope="module")
def cohort():
    return in_site_order(make_cohort())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Has the same rows as `cohort` under the default policy, as `open`, and as `approved`."""
    policies = {"open": PUBLIC, "approved": {"mode": "approved"}}
    sites = cohort_sites_under(policies, make_cohort(), tmp_path_factory.mktemp("cohort"))
    with insitu.local_cluster(sites) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def session(cluster):
    with cluster.connect() as session:
        yield session


@pytest.fixture
def t(session):
    return session.table("open")


def assert_same_fit(fit, expected):
    assert list(fit.params.index) == list(expected.params.index)
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-7, atol=1e-9)
    assert fit.nobs == expected.nobs


def run_export(fit, frame):
    model = fit.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    runner = onnxruntime.InferenceSession(model.SerializeToString())
    inputs = {
        each.name: frame[each.name].fillna("").to_numpy(object)
        if each.type == "tensor(string)"
        else frame[each.name].to_numpy(float)
        for each in runner.get_inputs()
    }
    return runner.run(None, inputs)[0]


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ age + C(grade) + arm + smoker + bmi + ward",
        "y ~ 0 + arm + C(grade)",
        "y ~ dose:age + age + arm - 1",
        "y ~ arm * smoker",
        "y ~ arm:smoker",
        "y ~ 0 + arm:smoker:ward",
        "y ~ arm:smoker:ward + ward",
        "y ~ age:arm + dose + smoker",
        "y ~ age * arm * smoker",
        "y ~ (age + dose + arm + smoker) ** 2 - age:dose",
        "y ~ (arm + age) * (smoker + dose)",
        "y ~ arm / age",
        "y ~ C(arm, Treatment('c')) + C(grade, Treatment(reference=3))",
        "y ~ C(grade, levels=[10,4, 3, 2]) + C(smoker)",
        "np.log(dose) ~ I(age**2) + np.sqrt(age) + np.log(bmi):arm + I(-dose/2)",
        "y ~ I(age>LIMIT) + C(dose >= 2.5) + I((arm == 'a') & (age < 40))",
        "y ~ center(age) + I(center(age) ** 2) + standardize(np.log(dose)) * arm",
        "y ~ Q('blood pressure') + hinge(age, 60) + np.clip(dose, 1, 4) + np.expm1(dose / 4)",
        "y ~ bmi.fillna(25) + arm.isin(['a', 'b']) + C(np.where(age < 45, 'young', 'old'))",
        "y ~ bs(age, knots=[60, 40], lower_bound=20, upper_bound=89) * arm + dose",
        "y ~ 0 + bs(bmi, None, [25], 1, include_intercept=True, lower_bound=0, upper_bound=50)",
        "y ~ I(~smoker) + I(smoker & (age > 50)) + C(np.where(age > 70, '(70, 90]', '}'))",
        "y ~ C(grade.replace({10: 2})) + arm.map({'a': 1.5, 'b': 0, 'c': 4})",
    ],
)
def test_fits_predictions_and_exports_equal_statsmodels(t, cohort, formula):
    fit, expected = glm(formula, t), smf.ols(formula, cohort).fit()
    assert_same_fit(fit, expected)
    predictions = expected.fittedvalues.reindex(cohort.index)
    np.testing.assert_allclose(fit.predict(t).compute(), predictions, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(run_export(fit, cohort), predictions, rtol=1e-7, atol=1e-9)


def test_formulaics_own_syntax(t, cohort):
    fit = glm("y ~ `blood pressure` + {age + 1} + log(`blood pressure`) + scale(dose)", t)
    pressure, dose = cohort["blood pressure"], cohort["dose"]
    columns = [pressure, cohort["age"] + 1, np.log(pressure), (dose - dose.mean()) / dose.std()]
    expected = sm.OLS(cohort["y"], sm.add_constant(np.column_stack(columns))).fit()
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-6)
    everything = glm("y ~ .", t[["y", "age", "arm"]])
    assert_same_fit(everything, smf.ols("y ~ age + arm", cohort).fit())


@pytest.mark.parametrize("term", ["poly(bmi, 3)", "poly(age, degree=2, raw=True)"])
def test_polynomials_equal_formulaics(t, cohort, term):
    fit = glm(f"y ~ {term}", t)
    expected = sm.OLS(*formulaic.model_matrix(f"y ~ {term}", cohort)).fit()
    assert_same_fit(fit, expected)
    np.testing.assert_allclose(run_export(fit, cohort), expected.fittedvalues.reindex(cohort.index))


@pytest.mark.parametrize("options", ["", ", right=False", ", labels=['z', 'b', 'k']"])
def test_a_cut_keeps_its_levels_in_order(t, cohort, options):
    call = f"cut(age, [25, 40, 70, 100]{options})"
    fit, expected = glm(f"y ~ {call}", t), smf.ols(f"y ~ pd.{call}", cohort).fit()
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-9)
    assert fit.nobs == expected.nobs < len(cohort)
    np.testing.assert_allclose(run_export(fit, cohort), expected.fittedvalues.reindex(cohort.index))


def test_declared_levels_and_their_reference_code_the_term(t, cohort):
    fit = glm("y ~ grade", t.categorize("grade", [4, 3, 10, 2], reference=3))
    cohort = cohort.assign(grade=pd.Categorical(cohort["grade"], [3, 4, 10, 2]))
    assert_same_fit(fit, smf.ols("y ~ grade", cohort).fit())


def test_a_level_that_a_site_lacks_passes_the_default_policy(session, cohort):
    formula = "y ~ C(grade) + arm * center(age)"
    assert_same_fit(glm(formula, session.table("cohort")), smf.ols(formula, cohort).fit())


def test_an_undeclared_level_is_an_error_that_holds_no_value(t):
    with raises_at_next_line(insitu.DataError, "`ward`", "levels") as caught:
        glm("y ~ C(ward, levels=['eye', 'größe'])", t)
    assert "lung" not in str(caught.value)
    fit = glm("y ~ arm", t[t["arm"] != "b"])
    with pytest.raises(insitu.DataError, match="`arm`"):
        fit.predict(t).compute()
    assert np.isnan(run_export(fit, pd.DataFrame({"arm": ["b", "a"]}))).tolist() == [True, False]


def test_a_value_too_rare_to_release_never_passes_for_the_reference(session, cohort):
    t = session.table("cohort")
    t = t.assign(kind=np.where(t["dose"] == cohort["dose"].max(), 7, t["event"]))
    with pytest.raises(insitu.DataError, match="`kind`"):
        glm("y ~ C(kind)", t)
    with pytest.raises(insitu.PolicyError, match=r"`C\(kind, levels=\[0, 1, 7\]\)\[T.7\]` covers"):
        glm("y ~ C(kind, levels=[0, 1, 7])", t)


@pytest.mark.filterwarnings("ignore:.*Gram matrix")
def test_secure_aggregation_needs_declared_levels(cluster, cohort):
    with insitu.connect(cluster.address, secure_aggregation=True) as session:
        t = session.table("cohort")
        with pytest.raises(insitu.PlanError, match=r"levels of `arm`.*Declare them"):
            glm("y ~ arm", t)
        formula = "y ~ C(arm, levels=['a', 'b', 'c']) + standardize(age) + smoker"
        assert_same_fit(glm(formula, t), smf.ols(formula, cohort).fit())


def test_a_dry_run_lists_the_moments_and_computes_none(cluster, session, cohort):
    formula, t = "y ~ standardize(age) + center(dose)", session.table("approved")
    hashes = glm.dry_run(formula, t).hashes
    for site in cluster.workers:
        operator = Operator(cluster, site)
        assert not operator.pending()
        operator.run(*hashes)
    assert_same_fit(glm(formula, t), smf.ols(formula, cohort).fit())


def test_other_rows_are_predicted_with_the_moments_of_the_fit(t, cohort):
    formula = "event ~ standardize(age) * arm + np.log(dose)"
    fit = glm(formula, t[t["age"] < 60], family="binomial")
    expected = smf.glm(formula, cohort[cohort["age"] < 60], family=sm.families.Binomial()).fit()
    predictions = fit.predict(t[t["age"] >= 60]).compute()
    np.testing.assert_allclose(predictions, expected.predict(cohort[cohort["age"] >= 60]), 1e-6)


def test_a_file_that_changes_after_the_moments_starts_the_fit_over(cohort, tmp_path):
    path, rows = tmp_path / "rows.csv", cohort[["y", "age", "dose"]].copy()

    def grow_older():
        rows["age"] *= 10
        rows.to_csv(path, index=False)

    grow_older()
    formula = "y ~ center(age) + then(dose, changes)"
    with insitu.local_cluster({"east": {"rows": path}}) as cluster, cluster.connect() as session:
        changes = [grow_older] * 2
        assert_same_fit(glm(formula, session.table("rows")), smf.ols(formula, rows).fit())
        changes += [grow_older] * 3
        with raises_at_next_line(insitu.DataError, "the data at east kept changing"):
            glm(formula, session.table("rows"))


def test_a_comparison_with_a_missing_cell_drops_the_row(t, cohort):
    formula = "y ~ I(bmi > 27) + I(ward == 'eye')"
    assert_same_fit(glm(formula, t), smf.ols(formula, cohort.dropna()).fit())


def test_an_undefined_transform_is_an_error_and_no_missing_cell(t):
    with pytest.raises(insitu.DataError, match=r"np.log\(age - 30.5\)"):
        glm("y ~ dose + np.log(age - 30.5)", t)
    with pytest.raises(insitu.DataError, match=r"scale.* no finite pooled moments"):
        glm("y ~ scale(np.sqrt(age - 30))", t)
    with pytest.raises(insitu.DataError, match=r"bs\(age"):
        glm("y ~ bs(age, knots=[50], lower_bound=30, upper_bound=90)", t)


def test_an_export_scores_the_rows_at_the_sites(session, t, cohort):
    formula = "event ~ center(age) + ward + C(grade) + np.log(bmi)"
    fit = glm(formula, t, family="binomial", offset=t["dose"] / 10)
    family = sm.families.Binomial()
    expected = smf.glm(formula, cohort, family=family, offset=cohort["dose"] / 10).fit(tol=1e-13)
    model = session.load_model(fit.to_onnx())
    scores = model({each.name: t[each.name] for each in model.inputs}).compute()
    np.testing.assert_allclose(scores, expected.fittedvalues.reindex(cohort.index), rtol=1e-6)


def test_a_transform_that_onnx_lacks_is_refused(t):
    fit = glm("y ~ np.arctan(dose)", t)
    with raises_at_next_line(insitu.PlanError, "`arctan`", "assign()"):
        fit.to_onnx()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ age +", "cannot read"),
        ("y ~ (age", "cannot read"),
        ("y + dose ~ age", "one column"),
        ("y ~ age | dose", "parts"),
        ("y ~ 0", "at least one term"),
        ("y ~ (age + dose) ** 40", "at most 8"),
        ("y ~ bs(age, df=4)", "`bs` needs knots"),
        ("y ~ cr(age, df=4)", "`cr` is not supported"),
        ("y ~ C(arm, Sum)", "treatment"),
        ("y ~ C(arm, Treatment('z'))", "reference `z`"),
        ("y ~ I(age - age.mean())", "use center"),
        ("y ~ I(age / np.std(age))", "use center"),
        ("y ~ I(20 < age < 30)", "write it with &"),
        ("y ~ I(3)", "must be computed from"),
        ("y ~ I(9 ** 9 ** 9 ** 9 * age)", "OverflowError"),
    ],
)
def test_a_bad_formula_gets_a_reason(t, formula, words):
    with raises_at_next_line(insitu.PlanError, words):
        glm(formula, t)


@pytest.mark.parametrize("formula", ["y ~ agee", "y ~ np.log(agee)"])
def test_a_misspelt_column_is_named(t, formula):
    with raises_at_next_line(insitu.DataError, "no column `agee`"):
        glm(formula, t)


@pytest.mark.parametrize(
    "code",
    [
        "open(path, 'w')",
        "remove(path)",
        "__import__('os').remove(path)",
        "np.savetxt(path, [1])",
        "file.unlink()",
        "age.write_parquet(path)",
        "age.compute()",
        "age.__class__",
        "hinge.__globals__",
        "(lambda: age)()",
        "[x for x in [age]][0]",
        "erase(path)",
    ],
)
def test_a_formula_runs_no_other_python(t, tmp_path, code):
    file = tmp_path / "kept"
    file.write_text("kept")
    path = str(file)  # noqa: F841
    with pytest.raises((insitu.PlanError, insitu.DataError), match=r"formula|no column"):
        glm(f"y ~ I({code})", t)
    assert file.read_text() == "kept"


def erase(path):
    remove(path)
