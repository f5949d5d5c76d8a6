"""AUC, calibration and Brier score, against scikit-learn on the pooled rows."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from matplotlib.path import Path
from skl2onnx import to_onnx
from sklearn.calibration import calibration_curve
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve

import insitu
from approval_support import Operator
from cli_support import cli, to
from insitu.stats import glm, validate
from study_support import COHORT_ROWS, cohort_sites_under, make_cohort
from support import PUBLIC, ROOT, raises_at_next_line

pytestmark = pytest.mark.filterwarnings("ignore:.*withheld")

HEART = ROOT.parent / "shared/data/heart"
FORMULA = "event ~ center(age) + np.log(dose) + C(arm, levels=['a', 'b', 'c']) + bmi"


@pytest.fixture(scope="module")
def cohort():
    return make_cohort()


@pytest.fixture(scope="module")
def cluster(cohort, tmp_path_factory):
    """Has the same rows as `cohort` under the default policy, and under these."""
    policies = {
        "open": PUBLIC,
        "approved": {"mode": "approved"},
        "strict": {"min_cell": 11, "allow": ["models"]},
    }
    sites = cohort_sites_under(policies, cohort, tmp_path_factory.mktemp("cohort"))
    with insitu.local_cluster(sites) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def session(cluster):
    with cluster.connect() as session:
        yield session


def assert_exact(result, y, p, rtol=1e-12):
    assert result.exact
    assert (result.nobs, result.events) == (len(y), y.sum())
    assert result.auc_bounds == (result.auc, result.auc)
    assert result.auc == pytest.approx(roc_auc_score(y, p), rel=rtol)
    assert result.brier == pytest.approx(brier_score_loss(y, p), rel=rtol)


def assert_bounded(result, y, p):
    """Every interval holds what the pooled rows give."""
    y, p = np.asarray(y), np.asarray(p)
    low, high = result.auc_bounds
    assert not result.exact
    assert low - 1e-12 <= roc_auc_score(y, p) <= high + 1e-12
    assert low <= result.auc <= high
    assert result.brier == pytest.approx(brier_score_loss(y, p), rel=1e-6)
    for row in result.roc.itertuples():
        assert row.tpr_low - 1e-12 <= np.mean(p[y == 1] >= row.threshold) <= row.tpr_high + 1e-12
        assert row.fpr_low - 1e-12 <= np.mean(p[y == 0] >= row.threshold) <= row.fpr_high + 1e-12
    bins = result.calibration
    for (_, row), ys in zip(
        bins.iterrows(),
        (y[((p > a) | (a == 0)) & (p <= b)] for a, b in bins[["from", "to"]].values),
        strict=True,
    ):
        assert row["count_low"] <= len(ys) <= row["count_high"]
        if len(ys) > 0:
            assert row["observed_low"] <= ys.mean() <= row["observed_high"]
            assert row["observed"] == ys.mean() or (np.isnan(row["observed"]) and row["partial"])


@pytest.mark.parametrize("decimals", [15, 1])
def test_public_sites_give_scikit_learns_figures(session, cohort, decimals):
    t = session.table("open")
    result = validate(np.round(t["risk"], decimals), t, "event")
    y, p = cohort["event"].to_numpy(), cohort["risk"].round(decimals).to_numpy()
    assert_exact(result, y, p)
    assert result.rows == COHORT_ROWS
    assert result.expected == pytest.approx(p.sum())
    curve = result.roc[["fpr", "tpr", "threshold"]].to_numpy().T
    np.testing.assert_allclose(curve, roc_curve(y, p, drop_intermediate=False))
    calibration = result.calibration[["observed", "predicted"]].to_numpy().T
    np.testing.assert_allclose(calibration, calibration_curve(y, p, n_bins=10))
    # DeLong's variance, from every pair.
    wins = (1 + np.sign(p[y == 1, None] - p[y == 0])) / 2
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    assert result.auc_std_error == pytest.approx(np.sqrt(variance))


@pytest.mark.parametrize("dataset", ["cohort", "strict", "open"])
@pytest.mark.parametrize(
    "shape",
    [
        lambda p: p,
        lambda p: p / 1000,
        lambda p: 1 - p**4,
        lambda p: np.round(p),
        lambda p: 0 * p + 0.3,
    ],
    ids=["plain", "rare", "reversed", "hard", "constant"],
)
def test_bounds_hold_the_pooled_figures(session, cohort, dataset, shape):
    t = session.table(dataset)
    result = validate(shape(t["risk"]), t, "event", bins=7 if dataset == "open" else None)
    assert_bounded(result, cohort["event"], shape(cohort["risk"]))


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_bounds_are_narrow_wherever_the_predictions_lie(session, cohort, scale):
    t = session.table("cohort")
    result = validate(t["risk"] * scale, t, "event")
    assert np.ptp(result.auc_bounds) < 0.12
    assert result.auc == pytest.approx(roc_auc_score(cohort["event"], cohort["risk"]), abs=0.01)
    assert result.rows == COHORT_ROWS


@pytest.mark.parametrize("outliers", [0, 1, 2, 3])
def test_the_total_less_the_bins_is_never_the_prediction_of_a_few_rows(session, cohort, outliers):
    def derive(t):
        p = np.where(t["risk"] > 0.4, 0.5, 0.3) + t["risk"] / 20
        for rank, risk in enumerate(cohort["risk"].nlargest(outliers)):
            p = np.where(abs(t["risk"] - risk) < 1e-12, 0.987 - rank / 10, p)
        return t.assign(p=p)

    result, rows = validate("p", derive(session.table("cohort")), "event"), derive(cohort)
    bins = result.calibration
    assert bins["partial"].sum() == outliers
    assert result.expected == pytest.approx(rows["p"].sum())
    shown = bins.dropna(subset="predicted")
    assert len(shown) == (1 if outliers in (1, 2) else 2)
    hidden = len(rows) - shown["count_low"].sum()
    assert hidden == 0 or hidden >= 3
    for low, high, predicted in shown[["from", "to", "predicted"]].to_numpy():
        assert predicted == pytest.approx(rows["p"][rows["p"].between(low, high)].mean())


def test_small_and_empty_sites_get_fewer_bins(session, cohort):
    t = session.table("cohort")
    chosen = cohort[(cohort["grade"] == 4) & (cohort["smoker"])]
    t = t[(t["grade"] == 4) & (t["smoker"] == 1)]
    result = validate("risk", t, "event")
    assert_bounded(result, chosen["event"], chosen["risk"])
    assert result.rows["east"] == 0
    with raises_at_next_line(insitu.PolicyError, "`bins` must be lower", "(cells)"):
        validate("risk", t, "event", bins=100)


@pytest.mark.parametrize("dataset", ["cohort", "open"])
def test_secure_aggregation_bins(cluster, cohort, dataset):
    with insitu.connect(cluster.address, secure_aggregation=True) as session:
        result = validate("risk", session.table(dataset), "event")
    assert result.run.secure_aggregation
    assert_bounded(result, cohort["event"], cohort["risk"])


def test_a_fit_is_validated_on_another_site(session, cohort):
    fit = glm(FORMULA, session.table("open", exclude=["east"]), family="binomial")
    east = cohort[: COHORT_ROWS["east"]].dropna(subset="bmi")
    p = smf.logit(FORMULA, cohort[COHORT_ROWS["east"] :]).fit(disp=0).predict(east)
    t = session.table("open", sites=["east"])
    for result in validate(fit, t), validate(session.load_model(fit.to_onnx()), t, "event"):
        assert_exact(result, east["event"], p, rtol=1e-7)
        assert result.rows == {"east": len(east)}
        assert result.dropped == COHORT_ROWS["east"] - len(east) > 0
    with pytest.raises(insitu.DataError, match="at east is not a probability"):
        validate(fit, t.assign(dose=t["dose"] - 2))


def test_one_approval_serves_any_coefficients(cluster, session):
    t, approved = session.table("open"), session.table("approved")
    first, second = (glm(FORMULA, t[t["age"] > age], family="binomial") for age in (0, 40))
    with pytest.raises(insitu.PolicyError, match="approval"):
        validate(first, approved)
    for site in cluster.workers:
        assert set(Operator(cluster, site).approve_all()) == set(
            validate.dry_run(first, approved).hashes
        )
    assert validate(second, approved).auc == validate(second, session.table("cohort")).auc


@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), RandomForestClassifier(8, max_depth=3, random_state=0)]
)
def test_a_scikit_learn_model(session, cohort, classifier):
    features, rows = ["dose", "age", "bmi"], cohort.dropna(subset="bmi")
    x = rows[features].to_numpy(np.float32)
    p = classifier.fit(x, rows["event"]).predict_proba(x)[:, 1]
    model = session.load_model(to_onnx(classifier, x[:1]))
    result = validate(model, session.table("open"), "event", features=features)
    assert_exact(result, rows["event"], p, rtol=1e-4)
    result = validate(model, session.table("strict"), "event", features=features)
    assert_bounded(result, rows["event"], p)
    with pytest.raises(insitu.PolicyError, match="models"):
        validate(model, session.table("cohort"), "event", features=features)
    with raises_at_next_line(insitu.PlanError, "`X`", "features="):
        validate(model, session.table("open"), "event")


def test_the_command_line_validates_coefficients(cluster, cohort):
    fit = smf.logit("event ~ age * arm", cohort).fit(disp=0)
    command = ["stats", "validate", *to(cluster), "--dataset", "open", "--set", "outcome=event"]
    command += ["--set", f"coefficients={fit.params.to_json(double_precision=15)}"]
    arm = {"column": "arm", "levels": ["a", "b", "c"]}
    text = cli(*command, "--set", f"terms={json.dumps(['age', arm, ['age', arm]])}", "--json")
    columns = json.loads(text)["outputs"][0]["value"]["columns"]
    figures = {column["name"]: column["data"][0] for column in columns}
    assert figures["auc"] == pytest.approx(roc_auc_score(cohort["event"], fit.predict()))
    assert figures["brier"] == pytest.approx(brier_score_loss(cohort["event"], fit.predict()))
    assert "needs the `levels`" in cli(*command, "--set", 'terms=["age", "arm"]', code=1)
    assert "does not exist" in cli(*command, "--set", 'terms=["age"]', code=1)


def test_rows_on_the_pool(cohort, tmp_path):
    cohort.to_parquet(tmp_path / "cohort.parquet")
    with (
        insitu.local_cluster({}, pool=1, pool_roots=[tmp_path]) as cluster,
        cluster.connect() as session,
    ):
        t = session.read_parquet(tmp_path / "cohort.parquet")
        fit = glm(FORMULA, t, family="binomial")
        expected = smf.logit(FORMULA, cohort).fit(disp=0)
        assert_exact(validate(fit, t), expected.model.endog, expected.predict(), rtol=1e-7)


def test_a_comparison_with_a_missing_cell_is_no_outcome(session, cohort):
    t, rows = session.table("open"), cohort.dropna(subset="bmi")
    assert_exact(validate("risk", t, t["bmi"] > 27), rows["bmi"] > 27, rows["risk"])


def test_bad_input_is_named(session):
    t = session.table("cohort")
    with raises_at_next_line(insitu.DataError, "`grade` holds a value other than 0 and 1"):
        validate("risk", t, "grade")
    with raises_at_next_line(insitu.DataError, "not a probability"):
        validate("dose", t, "event")
    with raises_at_next_line(insitu.PlanError, "`arm` holds text"):
        validate("risk", t, "arm")
    with raises_at_next_line(insitu.DataError, "`event` is the same in every row"):
        validate("risk", t[t["event"] == 1], "event")
    with raises_at_next_line(insitu.DataError, "no row"):
        validate("risk", t[t["age"] < 0], "event")
    with raises_at_next_line(insitu.PlanError, "`bins`"):
        validate("risk", t, "event", bins=0)
    with raises_at_next_line(insitu.PlanError, "binomial"):
        validate(glm("event ~ age", t), t)
    with raises_at_next_line(insitu.PlanError, "`outcome`"):
        validate("risk", t)
    with raises_at_next_line(insitu.PolicyError, "`outcome` covers fewer than 3 rows"):
        validate("risk", t, t["risk"] > 0.97)


@pytest.mark.skipif(not HEART.is_dir(), reason="../shared/data is absent")
def test_the_heart_study_under_the_default_policy():
    names = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num".split()
    paths = {path.name.split(".")[1]: path for path in HEART.glob("*.data")}
    sites = {
        site: {"heart": {"path": path, "columns": names, "missing": ["?"]}}
        for site, path in paths.items()
    }
    formula = "I(1 * (num > 0)) ~ age + sex + C(cp) + trestbps + thalach + exang + oldpeak"
    rows = pd.concat(
        [pd.read_csv(path, names=names, na_values="?") for path in paths.values()],
        ignore_index=True,
    )
    expected = smf.logit(formula, rows.query("age >= 30 and trestbps > 0")).fit(disp=0)
    with insitu.local_cluster(sites) as cluster, cluster.connect() as session:
        t = session.table("heart")
        t = t[(t["age"] >= 30) & (t["trestbps"] > 0)]
        result = validate(glm(formula, t, family="binomial"), t)
    assert_bounded(result, expected.model.endog, expected.predict())
    assert result.nobs == result.run.total_rows == 849
    assert result.auc_bounds == pytest.approx((0.863, 0.909), abs=1e-3)


def test_the_plotted_band_holds_the_pooled_curve(session, cohort):
    with pytest.warns(UserWarning, match="withheld"):
        result = validate("risk", session.table("cohort"), "event")
    ax = result.plot_roc(Figure().subplots())
    band = Path(ax.patches[0].get_xy())
    pooled = np.column_stack(roc_curve(cohort["event"], cohort["risk"])[:2])
    assert (
        band.contains_points(pooled, radius=1e-6) | band.contains_points(pooled, radius=-1e-6)
    ).all()
    assert not band.contains_point((0.5, 0.5))
    ax = result.plot_calibration(Figure().subplots())
    assert (
        len(ax.collections[0].get_segments()) == pd.isna(result.calibration["observed"]).sum() > 0
    )
    assert "no confidence interval" in repr(result)
