"""`glm` against statsmodels and scikit-learn on the pooled rows, and what it diagnoses."""

import copy
import pickle

import mpmath
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression, Ridge

import insitu
from cli_support import cli
from insitu.stats import glm
from support import PUBLIC, identity_of, raises_at_next_line, split, write_sites

LENGTHS = {"east": 90, "north": 140, "south": None}
TERMS = "x + z + C(ward)"
# Our family and link, the response, and statsmodels' family.
FAMILIES = {
    "gaussian": ("gaussian", None, "level", sm.families.Gaussian()),
    "binomial": ("binomial", None, "event", sm.families.Binomial()),
    "proportion": ("binomial", None, "share", sm.families.Binomial()),
    "poisson": ("poisson", None, "visits", sm.families.Poisson()),
    "gamma": ("gamma", None, "cost", sm.families.Gamma()),
    "gamma-log": ("gamma", "log", "cost", sm.families.Gamma(sm.families.links.Log())),
}
FIGURES = "nobs df_model df_resid deviance null_deviance pearson_chi2 scale llf aic".split()

pytestmark = pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.DomainWarning",
    "ignore::statsmodels.tools.sm_exceptions.SpecificationWarning",
    "ignore:.*Gram matrix in place of QR",
)


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(11)
    count = 400
    x, z = random.normal(size=count), random.normal(50, 10, count)
    ward = np.resize(["eye", "heart", "lung"], count)
    ward[: LENGTHS["east"]] = np.resize(["eye", "lung"], LENGTHS["east"])
    eta = 0.5 * x + 0.02 * (z - 50) + 0.4 * (ward == "lung")
    chance = 1 / (1 + np.exp(-eta))
    frame = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "ward": ward,
            "level": eta + random.normal(size=count),
            "event": random.binomial(1, chance),
            "share": random.binomial(5, chance) / 5,
            "visits": random.poisson(2 * np.exp(eta)),
            "cost": random.gamma(4, 0.25 / (2 + 0.5 * eta)),
            "shift": random.uniform(0, 0.3, count),
            "times": random.integers(0, 4, count),
            "precision": random.uniform(0.5, 2, count),
            "site": np.repeat([0, 1, 2], [90, 140, 170]),
        }
    )
    frame.loc[7::31, "x"] = np.nan
    return frame


@pytest.fixture(scope="module")
def complete(frame):
    return frame.dropna()


@pytest.fixture(scope="module")
def files(frame, tmp_path_factory):
    frames = split(frame, LENGTHS)
    frames["north"] = frames["north"].iloc[:, ::-1]
    return write_sites(tmp_path_factory.mktemp("glm"), "study", frames, ".parquet")


@pytest.fixture(scope="module")
def cluster(files):
    """`study` is under the default policy, and `open` is the same rows, public."""
    sites = {
        site: {**datasets, "open": {"path": datasets["study"], "policy": PUBLIC}}
        for site, datasets in files.items()
    }
    with insitu.local_cluster(sites, pool=1, pool_threshold_kb=0) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def session(cluster):
    with cluster.connect() as session:
        yield session


@pytest.fixture(scope="module")
def table(session):
    return session.table("study")


@pytest.fixture(scope="module")
def masked(cluster):
    with cluster.connect(secure_aggregation=True) as session:
        yield session.table("study")


def reference(formula, rows, family, cov_type="nonrobust", **columns):
    arrays = {role: rows[name].to_numpy() for role, name in columns.items()}
    model = smf.glm(formula, rows, family=family, **arrays)
    return model.fit(cov_type=cov_type, tol=1e-13, tol_criterion="params", maxiter=60)


def assert_equal_fits(fit, expected, figures=FIGURES):
    for name in ("params", "bse", "tvalues"):
        pd.testing.assert_series_equal(
            getattr(fit, name), getattr(expected, name), rtol=1e-7, atol=0
        )
    np.testing.assert_allclose(fit.pvalues, expected.pvalues, rtol=1e-6, atol=1e-12)
    pd.testing.assert_frame_equal(fit.conf_int(0.1), expected.conf_int(0.1), rtol=1e-6, atol=1e-9)
    pd.testing.assert_frame_equal(fit.cov_params(), expected.cov_params(), rtol=1e-6, atol=1e-11)
    for name in figures:
        assert getattr(fit, name) == pytest.approx(getattr(expected, name), rel=1e-7), name
    assert fit.converged


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"offset": "shift"},
        {"freq_weights": "times"},
        {"offset": "shift", "freq_weights": "times", "var_weights": "precision"},
    ],
    ids=lambda columns: "+".join(columns) or "plain",
)
@pytest.mark.parametrize("name", FAMILIES)
def test_a_fit_equals_statsmodels(table, complete, name, columns, cov_type):
    family, link, response, theirs = FAMILIES[name]
    formula = f"{response} ~ {TERMS}"
    fit = glm(formula, table, family, link=link, cov_type=cov_type, **columns)
    # statsmodels' sandwich divides by each frequency.
    rows = complete[complete["times"] > 0] if "freq_weights" in columns else complete
    assert_equal_fits(fit, reference(formula, rows, theirs, cov_type, **columns), FIGURES[1:])
    assert (fit.nobs, fit.dropped) == (len(complete), 400 - len(complete))
    assert list(fit.rows.values()) == complete.groupby("site").size().tolist()
    assert fit.method == ("qr" if family == "gaussian" else "cholesky")


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_may_be_statsmodels_own(table, complete, name):
    *_, response, theirs = FAMILIES[name]
    fit = glm(formula=f"{response} ~ x", data=table, family=theirs)
    assert_equal_fits(fit, reference(f"{response} ~ x", complete, theirs))


def test_true_is_the_event_of_a_boolean_response(table, complete):
    expected = reference("event ~ x", complete, sm.families.Binomial())
    assert_equal_fits(glm("y ~ x", table.assign(y=table["event"] == 1), "binomial"), expected)


def test_a_dot_leaves_out_the_offset_and_the_weights(table, complete):
    columns = {"offset": "shift", "var_weights": "precision"}
    fit = glm("visits ~ .", table[["visits", "x", *columns.values()]], "poisson", **columns)
    assert_equal_fits(fit, reference("visits ~ x", complete, sm.families.Poisson(), **columns))


def precise_row(family, y, eta):
    """The deviance, its first two derivatives over -2 and 2, and Pearson's square for gamma."""
    mean = mpmath.exp(eta)
    if family == "poisson":
        return 2 * (y * mpmath.log(y / mean or 1) - y + mean), y - mean, mean, 0
    return 2 * (y / mean - 1 - mpmath.log(y / mean)), y / mean - 1, y / mean, (y / mean - 1) ** 2


@mpmath.workdps(40)
def precise_fit(family, X, y, offset, start):
    """Estimates, standard errors and deviance with the log link, by Newton's method."""
    X, estimates = X.astype(object) * mpmath.mpf(1), start.astype(object)
    for _ in range(5):
        rows = [precise_row(family, *row) for row in zip(y, X @ estimates + offset, strict=True)]
        deviance, score, weight, pearson = np.array(rows).T
        inverse = np.array((mpmath.matrix((X.T * weight) @ X) ** -1).tolist())
        estimates = estimates + inverse @ (score @ X)
    if family == "gamma":
        scale = pearson.sum() / (len(y) - len(estimates))
        inverse = np.array((mpmath.matrix(X.T @ X) ** -1).tolist()) * scale
    return estimates.astype(float), inverse.diagonal().astype(float) ** 0.5, float(deviance.sum())


@pytest.mark.parametrize(("family", "response"), [("poisson", "visits"), ("gamma", "cost")])
def test_means_that_statsmodels_clips_equal_a_fit_in_40_digits(table, complete, family, response):
    def derive(t):
        is_far = (t["z"] > 55) & (t["visits"] < 1) if family == "poisson" else t["z"] > 60
        return t.assign(far=(-70.0 if family == "poisson" else 45.0) * is_far)

    fit = glm(f"{response} ~ x", derive(table), family, link="log", offset="far")
    rows = derive(complete)
    X, y, offset = sm.add_constant(rows[["x"]]).to_numpy(), rows[response].tolist(), rows["far"]
    start = fit.params.to_numpy() + 0.01
    estimates, errors, deviance = precise_fit(family, X, y, offset.to_numpy(), start)
    null_deviance = precise_fit(family, X[:, :1], y, offset.to_numpy(), start[:1])[2]
    np.testing.assert_allclose(fit.params, estimates, rtol=1e-9)
    np.testing.assert_allclose(fit.bse, errors, rtol=1e-7)
    np.testing.assert_allclose([fit.deviance, fit.null_deviance], [deviance, null_deviance], 1e-9)


@pytest.mark.parametrize(("unit", "response_unit"), [(1e-120, 1), (1e120, 1), (1e-120, 1e-120)])
def test_units_do_not_matter(table, complete, unit, response_unit):
    fit = glm("y ~ u", table.assign(u=table["x"] * unit, y=table["level"] * response_unit))
    expected = reference("level ~ x", complete, sm.families.Gaussian())
    np.testing.assert_allclose(fit.tvalues, expected.tvalues, rtol=1e-9)
    assert fit.params["u"] * unit / response_unit == pytest.approx(expected.params["x"], rel=1e-9)


def test_a_pickled_fit_keeps_its_figures(table):
    fit = glm("event ~ center(x) + C(ward)", table, "binomial")
    loaded = pickle.loads(pickle.dumps(fit))
    assert (repr(loaded), loaded.manifest()) == (repr(fit), fit.manifest())
    with raises_at_next_line(insitu.PlanError, "pickled", "to_onnx"):
        loaded.predict(table)
    assert copy.deepcopy(fit).to_onnx() == fit.to_onnx()


@pytest.mark.parametrize("formula", ["visits ~ 1", "visits ~ x - 1", "visits ~ 0 + C(ward) * x"])
def test_a_fit_without_terms_or_intercept_equals_statsmodels(table, frame, formula):
    expected = reference(formula, frame, sm.families.Poisson())
    assert_equal_fits(glm(formula, table, "poisson"), expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_iteration_takes_one_round_trip(table, name):
    family, link, response, _ = FAMILIES[name]
    fit = glm(f"{response} ~ x + z", table, family, link=link, offset="shift", cov_type="HC0")
    assert fit.run.rounds == fit.iterations + 1 <= 9


@pytest.mark.parametrize("most", [2, 3])
def test_too_few_iterations_are_reported(table, most):
    with pytest.warns(Warning, match="did not converge"):
        fit = glm("visits ~ x + z", table, "poisson", maxiter=most)
    assert (fit.converged, fit.run.rounds) == (False, most + 1)
    assert f"did not converge in {most} iterations" in str(fit.summary())


def test_a_wide_fit_equals_statsmodels(table, complete):
    formula = "event ~ " + " + ".join(f"np.sin({k} * z)" for k in range(1, 20))
    expected = reference(formula, complete, sm.families.Binomial())
    assert_equal_fits(glm(formula, table.dropna(), "binomial"), expected)


def test_a_ridge_equals_scikit_learn(table, complete):
    X = complete[["x", "z"]]
    logistic = LogisticRegression(C=1 / 30, solver="newton-cholesky", tol=1e-14)
    for family, response, peer in [
        ("binomial", "event", logistic),
        ("gaussian", "level", Ridge(alpha=30)),
    ]:
        peer.fit(X, complete[response], sample_weight=complete["precision"])
        fit = glm(f"{response} ~ x + z", table, family, ridge=30, var_weights="precision")
        np.testing.assert_allclose(fit.params, np.append(peer.intercept_, peer.coef_), rtol=1e-8)
    weighted = sm.add_constant(X).to_numpy() * np.sqrt(complete[["precision"]].to_numpy())
    inverse = np.linalg.inv(weighted.T @ weighted + np.diag([0, 30, 30]))
    np.testing.assert_allclose(fit.cov_params(), fit.scale * inverse, rtol=1e-9)
    assert fit.df_model + 1 == pytest.approx(np.trace(weighted @ inverse @ weighted.T))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize("name", ["binomial", "poisson", "gamma", "gamma-log"])
def test_nearly_dependent_columns_switch_to_qr(table, complete, name, cov_type):
    family, link, response, theirs = FAMILIES[name]
    # The shift changes only the intercept, and the Gram matrix would keep no digit of it.
    fit = glm(f"{response} ~ x + I(z + 1e9)", table, family, link=link, cov_type=cov_type)
    expected = reference(f"{response} ~ x + I(z + 1e9 - 1e9)", complete, theirs, cov_type)
    assert (fit.method, fit.converged) == ("qr", True)
    np.testing.assert_allclose(fit.params[1:], expected.params[1:], rtol=1e-6)
    np.testing.assert_allclose(fit.bse[1:], expected.bse[1:], rtol=1e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_secure_aggregation_gives_the_same_fit(masked, complete, name):
    family, link, response, theirs = FAMILIES[name]
    formula = f"{response} ~ x + z"
    fit = glm(formula, masked, family, link=link, offset="shift", cov_type="HC0")
    assert_equal_fits(fit, reference(formula, complete, theirs, "HC0", offset="shift"))
    assert fit.run.secure_aggregation
    assert fit.method == "cholesky"
    assert ("Gram matrix in place of QR" in str(fit.summary())) == (family == "gaussian")


def test_secure_aggregation_says_what_the_gram_matrix_costs(masked):
    fit = glm("event ~ I(z + 1e6)", masked, "binomial")
    assert "about 4 correct digits" in str(fit.summary())
    with pytest.raises(insitu.DataError, match="too nearly so for the Gram matrix"):
        glm("event ~ I(z + 1e9)", masked, "binomial")


@pytest.mark.parametrize("name", ["gaussian", "binomial"])
def test_empty_single_tiny_and_pooled_sites(session, table, complete, files, name):
    family, _, response, theirs = FAMILIES[name]
    formula = f"{response} ~ x + z"
    public = session.table("open")
    is_few = (complete["site"] > 0) | (complete["z"] > 70)
    assert 0 < (is_few & (complete["site"] == 0)).sum() < 4
    for data, rows in [
        (table[table["site"] != 1], complete["site"] != 1),
        (session.table("study", sites=["north"]), complete["site"] == 1),
        (public[(public["site"] > 0) | (public["z"] > 70)], is_few),
        (session.read_parquet(str(files["south"]["study"])), complete["site"] == 2),
    ]:
        assert_equal_fits(glm(formula, data, family), reference(formula, complete[rows], theirs))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_collinearity_names_the_columns(table, masked, family):
    for data in (table, masked):
        derived = data.assign(both=data["x"] - 0.1 * data["z"])
        with pytest.raises(insitu.DataError, match=r"`both` is a linear combination of `x`, `z`"):
            glm("event ~ x + level + z + both", derived, family)
        assert glm("event ~ x + z + both", derived, family, ridge=1).converged
    with pytest.raises(insitu.DataError, match=r"`I\(0 \* x\)` is 0 in every row"):
        glm("event ~ z + I(0 * x)", table, family)


@pytest.mark.parametrize(
    ("family", "response", "words"),
    [
        ("binomial", lambda t: t["x"] > 0.3, "all rows by `x`, so"),
        (
            "binomial",
            lambda t: t["event"] * (t["ward"] != "lung"),
            "some rows by `C(ward)[T.lung]`,",
        ),
        (
            "poisson",
            lambda t: t["visits"] * (t["ward"] != "lung"),
            "some rows by `C(ward)[T.lung]`,",
        ),
        (
            "binomial",
            lambda t: t["event"] * (t["ward"] != "eye"),
            "by `C(ward)[T.heart]`, `C(ward)[T.lung]`, so",
        ),
    ],
)
def test_separation_names_the_columns(table, masked, family, response, words):
    formula = "y ~ x + z + C(ward, levels=['eye', 'heart', 'lung'])"
    for data in (table, masked):
        separated = data.assign(y=response(data))
        with pytest.raises(insitu.DataError, match="separation: `y`") as caught:
            glm(formula, separated, family)
        assert words in str(caught.value).replace(", levels=['eye', 'heart', 'lung']", "")
        assert glm(formula, separated, family, ridge=0.1).converged


@pytest.mark.parametrize(("unit", "tol"), [(1e16, 1e-8), (1e6, 1e-4)])
def test_a_large_deviance_does_not_hide_separation(table, unit, tol):
    counts = table.assign(y=unit * table["visits"] * (table["ward"] != "lung"))
    with pytest.raises(insitu.DataError, match=r"separation: .* by `ward\[T.lung\]`"):
        glm("y ~ x + ward", counts, "poisson", tol=tol)


def test_an_outlier_or_a_steep_slope_is_not_separation(table, complete):
    def derive(t):
        far = np.where((t["z"] > 70) & (t["event"] == 1), 1e7, t["x"])
        return t.assign(far=far, steep=1.0 * (t["x"] + 0.03 * t["level"] > 0))

    for formula in ("event ~ far", "steep ~ x"):
        with np.errstate(over="ignore"):
            expected = reference(formula, derive(complete), sm.families.Binomial())
        fit = glm(formula, derive(table.dropna()), "binomial")
        np.testing.assert_allclose(fit.params, expected.params, rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("visits ~ x", {"family": "binomial"}, insitu.DataError, "`visits` must be from 0 to 1"),
        ("level ~ x", {"family": "poisson"}, insitu.DataError, "`level` must be finite and at"),
        ("visits ~ x", {"family": "gamma"}, insitu.DataError, "`visits` must be finite and above"),
        ("level ~ z + np.log(x)", {}, insitu.DataError, "`np.log(x)` is infinite or undefined"),
        ("np.log(x) ~ z", {}, insitu.DataError, "`np.log(x)` must be finite"),
        ("level ~ z", {"freq_weights": "x"}, insitu.DataError, "`x` must be finite and at least"),
        ("level ~ z", {"var_weights": "times"}, insitu.DataError, "`times` must be finite and"),
        ("I(0 * z) ~ x", {"family": "poisson"}, insitu.DataError, "is 0 in every row"),
        ("level ~ z", {"offset": "shfit"}, insitu.DataError, "shift"),
        ("ward ~ x", {}, insitu.PlanError, "`ward` holds text"),
        ("level ~ x", {"family": "normal"}, insitu.PlanError, "`family` must be gaussian,"),
        ("level ~ x", {"link": "log"}, insitu.PlanError, "`link` must be identity"),
        ("level ~ x", {"ridge": -1}, insitu.PlanError, "`ridge`"),
        ("level ~ x", {"offset": np.ones(400)}, insitu.PlanError, "`offset` must be a column's"),
        ("I(1e-170 * level) ~ x", {}, insitu.DataError, "level)` is too small to square"),
        ("I(1e200 * level) ~ x", {}, insitu.DataError, "level)` is too large to square"),
        ("level ~ I(1e-158 * x)", {}, insitu.DataError, "x)` is beyond the range of a float"),
        ("I(1e-99 * z) ~ I(1e99 * x)", {}, insitu.DataError, "x)` is beyond the range of a float"),
        ("event ~ I(1e-158 * x)", {"family": "binomial"}, insitu.DataError, "beyond the range"),
        ("visits ~ x", {"family": sm.families.Tweedie()}, insitu.PlanError, "`family` must be"),
        (
            "event ~ x",
            {"family": sm.families.Binomial(sm.families.links.Probit())},
            insitu.PlanError,
            "`link` must be logit",
        ),
        ("cost ~ x", {"family": sm.families.Gamma(), "link": "log"}, insitu.PlanError, "own link"),
        ("x + z", {}, insitu.PlanError, "needs a response"),
    ],
)
def test_bad_input_names_its_cause(table, formula, options, error, words):
    with raises_at_next_line(error, words):
        glm(formula, table, **options)


def test_no_rows_are_an_error(table):
    with pytest.raises(insitu.DataError, match="no row has a value"):
        glm("level ~ x", table[table["z"] < -1000])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_refusal_names_the_thin_column(table, family):
    rare = table.assign(rare=1.0 * (table["z"] > 70))
    with pytest.raises(insitu.PolicyError, match=r"east refused \S+ `rare` covers fewer than 3"):
        glm("visits ~ x + rare", rare, family)
    with pytest.raises(insitu.PolicyError, match=r"east refused .*`rare`.* covers fewer than 3"):
        glm("rare ~ x", rare, family)


def test_rows_without_weight_do_not_count_towards_a_cell(table):
    halves = table.assign(high=1.0 * (table["z"] > 50), kept=1.0 * (abs(table["z"] - 60) > 10))
    with pytest.raises(insitu.PolicyError, match=r"east refused .*`high`.* covers fewer than 3"):
        glm("visits ~ x + high", halves, "poisson", freq_weights="kept")


def test_the_stages_of_a_dry_run_are_all_that_a_fit_needs(files):
    policy = {"mode": "approved"}
    with insitu.local_cluster({"east": files["east"]}, policy=policy) as cluster:
        # It starts with the Gram matrix, and goes on by QR.
        call = ("event ~ x + I(z + 1e9)", cluster.connect().table("study"), "binomial")
        with pytest.raises(insitu.PolicyError, match="approv"):
            glm(*call)
        cli("approve", "--config", cluster.workers["east"].config, *glm.dry_run(*call).hashes)
        assert glm(*call).method == "qr"
        assert glm("event ~ x + I(z + 1e9)", *call[1:], ridge=2).converged


def test_predictions_and_the_onnx_model_equal_statsmodels(session, complete):
    table = session.table("open").dropna()
    formula = f"visits ~ {TERMS}"
    fit = glm(formula, table, "poisson", offset=np.log(table["precision"]))
    rows = complete.assign(offset=np.log(complete["precision"]))
    expected = reference(formula, rows, sm.families.Poisson(), offset="offset").fittedvalues
    older = table[table["z"] > 50]
    np.testing.assert_allclose(fit.predict(older).compute(), expected[rows["z"] > 50], rtol=1e-8)
    linear = fit.predict(table, linear=True).compute()
    np.testing.assert_allclose(linear, np.log(expected), atol=1e-8)
    runtime = onnxruntime.InferenceSession(fit.to_onnx().SerializeToString())
    inputs = {each.name: rows[each.name].to_numpy() for each in runtime.get_inputs()}
    np.testing.assert_allclose(runtime.run(None, inputs)[0], expected, rtol=1e-8)


def test_the_summary_and_the_forest_plot_show_the_estimates(table):
    from matplotlib.figure import Figure  # noqa: PLC0415

    fit = glm("event ~ x + z", table, "binomial")
    for words in ("GLM of event: binomial", f"{fit.params['x']:.7g}", f"{fit.aic:.7g}", "north ("):
        assert words in repr(fit)
    ax = fit.plot(ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x", "z"]
    assert ax.get_xlabel() == "Odds ratio (95% interval)"
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), np.exp(fit.params[1:]))


def test_the_command_line_takes_plain_options(cluster, frame):
    options = ("--coordinator", cluster.address, "--identity", identity_of(cluster))
    settings = ("--set", "response=visits", "--set", "family=poisson")
    printed = cli("stats", "glm", *options, "--dataset", "study", *settings)
    assert "Intercept" in printed
    assert f"{np.log(frame['visits'].mean()):.8f}"[:6] in printed
