"""Kaplan-Meier and Cox against statsmodels, and what their ops let out of a site."""

import itertools
import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from matplotlib.figure import Figure
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

import insitu
from approval_support import APPROVED, Operator
from cli_support import results, to
from foreign_ops import record
from insitu.stats import cox, kaplan_meier
from small_models import run_locally
from support import PUBLIC, ROOT, merge_sites, split, write_sites

LUNG = ROOT.parent / "shared/data/survival/lung.csv"
LENGTHS = {"east": 150, "empty": 0, "north": 200, "south": None}
POLICIES = {
    "public": PUBLIC,
    "guarded": {},
    "secure": {"secure_aggregation": True},
    "timed": {"allow": ["event_times"]},
    "timed_secure": {"allow": ["event_times"], "secure_aggregation": True},
    "approved": APPROVED,
}
TERMS = "age + C(arm, levels=['a', 'b', 'c']) + age:dose"
GRID = np.arange(4.0, 41, 4)
# More than one partition.
LONG_ROWS = 150_000


def cohort(count, seed):
    random = np.random.default_rng(seed)
    made = pd.DataFrame(
        {
            "id": np.arange(count),
            "age": random.normal(60, 10, count).round(),
            "dose": random.normal(size=count).round(3),
            "arm": random.choice(["a", "b", "c"], count),
        }
    )
    risk = np.exp(0.03 * (made["age"] - 60) + 0.5 * (made["arm"] == "b"))
    death, leaving = random.exponential(20 / risk), random.uniform(0, 60, count)
    return made.assign(time=np.ceil(np.minimum(death, leaving)), died=(death < leaving) * 1)


@pytest.fixture(scope="module")
def frame():
    made = cohort(600, 3)
    made["site"] = np.repeat([0, 1, 2], [150, 200, 250])
    made.loc[7::50, "dose"] = np.nan
    made.loc[9::70, "time"] = np.nan
    return made


@pytest.fixture(scope="module")
def cluster(frame, tmp_path_factory):
    """The same rows under each policy, and `long` at east."""
    folder = tmp_path_factory.mktemp("survival")
    frames = split(frame, LENGTHS)
    frames["north"] = frames["north"].iloc[::-1, ::-1]
    sites = {
        site: {name: {"path": own["rows"], "policy": policy} for name, policy in POLICIES.items()}
        for site, own in write_sites(folder, "rows", frames).items()
    }
    long = write_sites(folder, "long", {"east": cohort(LONG_ROWS, 4)}, ".parquet")
    with insitu.local_cluster(merge_sites(sites, long), pool=1, pool_threshold_kb=0) as started:
        yield started


@pytest.fixture
def session(cluster):
    with cluster.connect() as opened:
        yield opened


def reference_model(terms, rows, event="died", strata="site"):
    rows = rows.dropna(subset=["time", event])
    x = patsy.dmatrix(terms, rows, return_type="dataframe").iloc[:, 1:]
    rows = rows.loc[x.index]
    strata = None if strata is None else rows[strata].to_numpy()
    return PHReg(rows["time"], x, rows[event].to_numpy(), strata=strata, ties="efron")


def assert_fits(fit, model):
    expected = model.fit(tol=1e-12)
    assert list(fit.params.index) == model.exog_names
    assert (fit.nobs, fit.events) == (len(model.endog), model.status.sum())
    ratio = 2 * (expected.llf - model.loglike(0 * expected.params))
    for actual, wanted in [
        (fit.params, expected.params),
        (fit.bse, expected.bse),
        (fit.pvalues, expected.pvalues),
        (fit.cov_params(), expected.cov_params()),
        (fit.conf_int(0.1), expected.conf_int(0.1)),
        (fit.hazard_ratios, np.exp(np.column_stack([expected.params, expected.conf_int()]))),
        ([fit.llf, fit.llr], [expected.llf, ratio]),
        (fit.llr_pvalue, stats.chi2.sf(ratio, len(expected.params))),
    ]:
        np.testing.assert_allclose(actual, wanted, rtol=1e-6)


@pytest.mark.skipif(not LUNG.exists(), reason="../shared/data is absent")
def test_lung_cancer_with_institutions_as_sites_equals_statsmodels(tmp_path):
    lung = pd.read_csv(LUNG).dropna(subset="inst")
    frames = {f"inst{number:.0f}": rows for number, rows in lung.groupby("inst")}
    sites = write_sites(tmp_path, "lung", frames)
    lung["died"] = (lung["status"] == 2) * 1
    with insitu.local_cluster(sites, policy=PUBLIC, threads=1) as started, started.connect() as s:
        t = s.table("lung")
        t = t.assign(died=t["status"] == 2)
        for terms in ("age + sex + Q('ph.ecog')", "C(sex) + Q('wt.loss') + np.log(Q('meal.cal'))"):
            fit = cox(f"time ~ {terms}", t, event="died")
            assert_fits(fit, reference_model(terms, lung, strata="inst"))
            assert len(fit.sites) == 18
        grid = np.unique(lung["time"])
        assert_curves(kaplan_meier(t, "time", "died", grid=grid, by="sex"), lung, grid, "sex")
        with pytest.raises(insitu.DataError, match="`status` holds a value other than 1"):
            cox("time ~ age", t, event="status")


@pytest.mark.parametrize("dataset", ["public", "guarded", "secure"])
def test_cox_equals_statsmodels_in_a_round_for_each_iteration(session, frame, dataset):
    fit = cox(f"time ~ {TERMS}", session.table(dataset), event="died")
    assert_fits(fit, reference_model(TERMS, frame))
    assert fit.dropped == len(frame) - fit.nobs > 0
    assert fit.run.total_rows == fit.nobs
    # The other one counts the rows before any is dropped.
    assert fit.run.rounds == fit.iterations + 1 <= 8


def test_the_time_and_the_event_may_be_lazy(session, frame):
    t = session.table("public")
    # A comparison with a missing dose is no censoring.
    rows = frame.dropna().assign(died=1 * (frame["dose"] > 0))
    assert_fits(cox("time ~ age", t, event=t["dose"] > 0), reference_model("age", rows))
    curves = kaplan_meier(t, t["time"] / 2, t["dose"] > 0, grid=GRID, by="arm")
    assert_curves(curves, rows.assign(time=rows["time"] / 2), GRID, "arm")
    with pytest.raises(insitu.PlanError, match="`by` cannot be lazy; assign"):
        kaplan_meier(t, "time", "died", grid=GRID, by=t["arm"])


def test_a_dot_leaves_out_the_event_and_a_fit_can_be_pickled(session, frame):
    fit = cox("time ~ .", session.table("public")[["time", "died", "age"]], event="died")
    assert_fits(pickle.loads(pickle.dumps(fit)), reference_model("age", frame))


def test_cox_refuses_a_term_whose_variance_would_overflow(session):
    with pytest.raises(insitu.DataError, match=r"age\)` is too small to square"):
        cox("time ~ I(1e-158 * age)", session.table("public"), event="died")


def test_cox_with_one_site_and_with_sites_that_have_no_rows_or_no_events(session, frame):
    t = session.table("guarded")
    north = reference_model("age", frame[frame["site"] == 1])
    assert_fits(cox("time ~ age", session.table("guarded", sites=["north"]), event="died"), north)
    assert_fits(cox("time ~ age", t[t["site"] == 1], event="died"), north)
    fit = cox("time ~ age", t.assign(died=t["died"] * (t["site"] == 1)), event="died")
    np.testing.assert_allclose(fit.params, north.fit().params, rtol=1e-6)


def test_a_site_of_many_partitions_is_one_stratum_and_so_is_the_pool(session):
    rows = cohort(LONG_ROWS, 4)
    model, beta = reference_model("age + dose", rows, strata=None), np.array([0.02, -0.1])
    expected = [model.loglike(beta), model.score(beta), -model.hessian(beta)]
    names = ["age", "dose", "time", "died"]
    for x in (session.table("long")[names].to_array(), session.scatter(rows[names].to_numpy())):
        sums = cox_sums(session, x[:, :2], x[:, :2] @ beta, x[:, 2], x[:, 3])
        for actual, wanted in zip(sums[:3], expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-8)


def cox_sums(session, *inputs):
    return insitu.compute(*record(session, "survival.cox", *inputs, domain="insitu", outputs=5))


def test_cox_is_not_hurt_by_a_far_origin_a_wide_scale_or_an_outlier(session, frame):
    t = session.table("public")
    plain = cox("time ~ age + dose", t, event="died")
    moved = cox("time ~ I(age + 1e9) + I(dose * 1e-30)", t, event="died")
    np.testing.assert_allclose(moved.params * [1, 1e-30], plain.params, rtol=1e-6)
    np.testing.assert_allclose(moved.bse * [1, 1e-30], plain.bse, rtol=1e-6)
    # The only row of its site's first time, so in the end it adds nothing.
    odd = t["id"] == frame.query("died == 1")["id"].iloc[0]
    wild = t.assign(age=np.where(odd, 1e7, t["age"]), time=np.where(odd, 0, t["time"]))
    fit, without = (cox("time ~ age", rows, event="died") for rows in (wild, t[~odd]))
    np.testing.assert_allclose([fit.params, fit.bse], [without.params, without.bse], rtol=1e-6)


def test_cox_halves_a_step_that_overshoots(session, frame):
    terms = "I(np.exp(-time / 2) * (2 + np.sin(id)) ** 4)"
    fit = cox(f"time ~ {terms}", session.table("public"), event="died")
    model = reference_model(terms, frame)
    first_step = -model.score(np.zeros(1)) / model.hessian(np.zeros(1))[0]
    assert model.loglike(first_step) < model.loglike(np.zeros(1))
    assert abs(model.score(fit.params.to_numpy())[0] * fit.bse.iloc[0]) < 1e-6


def test_a_rare_level_that_dies_first_has_an_estimate_only_if_another_row_dies_among_it(session):
    t = session.table("long")
    t = t[t["id"] < 5000]
    t = t.assign(time=np.where(t["id"] < 20, t["id"] / 20, t["time"]))
    t = t.assign(died=np.where(t["id"] < 20, 1, t["died"]))
    with pytest.raises(insitu.DataError, match=r"monotone likelihood.* along `rare`, so"):
        cox("time ~ age + rare", t.assign(rare=(t["id"] < 20) * 1), event="died")
    fit = cox(
        "time ~ age + rare", t.assign(rare=(t["id"] < 20) * (t["id"] != 18) * 1), event="died"
    )
    rows = cohort(LONG_ROWS, 4)[:5000].eval("rare = (id < 20 and id != 18) * 1")
    rows = rows.assign(time=rows["time"].mask(rows["id"] < 20, rows["id"] / 20))
    rows.loc[:19, "died"] = 1
    model = reference_model("age + rare", rows, strata=None)
    np.testing.assert_allclose(model.score(fit.params.to_numpy()) * fit.bse, 0, atol=1e-6)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (
            "age + dose + I(2 * age + site)",
            r"`I\(2 \* age \+ site\)` is collinear with `age` within",
        ),
        ("age + I(site / 10)", r"`I\(site / 10\)` does not vary"),
        ("C(arm, levels=['a', 'b', 'c', 'd'])", r"T\.d\]` does not vary"),
        (
            "age + I((died == 0) * (id % 3 == 0) * 1)",
            r"monotone likelihood.* along `I\(\(died[^,]*, so",
        ),
        ("age + I(time + 0)", r"monotone likelihood.*`I\(time \+ 0\)`"),
        ("dose + np.log(age - 60)", r"`np.log\(age - 60\)` holds a value that is not finite"),
        ("I(age * 1e200)", "too large"),
    ],
)
def test_cox_names_the_column_that_has_no_estimate(session, terms, message):
    with pytest.raises(insitu.DataError, match=message):
        cox(f"time ~ {terms}", session.table("public"), event="died")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda t: t.assign(died=t["died"] + 1), insitu.DataError, "`died` holds a value other"),
        (lambda t: t.assign(time=t["time"] - 2), insitu.DataError, "`time` holds a time that"),
        (lambda t: t.assign(died=t["arm"]), insitu.PlanError, "`died` holds text"),
        (lambda t: t[t["age"] < 0], insitu.DataError, "no row has"),
        (lambda t: t[["time", "age"]], insitu.DataError, "died"),
    ],
)
def test_bad_follow_up_is_named(session, change, error, message):
    t = change(session.table("guarded"))
    with pytest.raises(error, match=message):
        cox("time ~ age", t, event="died")
    with pytest.raises(error, match=message):
        kaplan_meier(t, "time", "died", grid=GRID)


def test_bad_options_are_named(session):
    t = session.table("public")
    for grid in ([], [2, 1], [1, 1], [-1], [np.inf], [np.nan], "a", range(20_001)):
        with pytest.raises(insitu.PlanError, match="grid"):
            kaplan_meier(t, "time", "died", grid=grid)
    for formula, message in [("~ age", "left side"), ("time ~ 1", "at least one term")]:
        with pytest.raises(insitu.PlanError, match=message):
            cox(formula, t, event="died")
    with pytest.raises(insitu.DataError, match=r"did not converge in 2 .*`age`"):
        cox("time ~ age", t, event="died", maxiter=2)
    with pytest.raises(insitu.DataError, match="no row has an event"):
        cox("time ~ age", t[t["died"] == 0], event="died")


def first_ids(frame, count, query="died == 1"):
    return frame.dropna().query(query)["id"].iloc[:count].tolist()


def among(t, ids):
    return sum((t["id"] == each) * 1.0 for each in ids)


@pytest.mark.parametrize(
    ("change", "rule", "message"),
    [
        (lambda t, ids: {"event": among(t, ids[:2])}, "min_cell", "fewer than 3 events"),
        (lambda t, ids: {"x": among(t, ids[:1])}, "min_cell", "sets apart fewer than 3"),
        (lambda t, ids: {"x": 5 - among(t, ids[:2])}, "min_cell", "sets apart fewer than 3"),
        # Every other row that has the term leaves before the first event.
        (
            lambda t, ids: {
                "x": among(t, ids[:1]) + 1 - t["died"],
                "time": t["time"] * t["died"],
            },
            "min_cell",
            "sets apart fewer than 3",
        ),
        (lambda t, ids: {"event": among(t, ids), "time": among(t, ids)}, "min_rows", "at risk"),
        # The last row, or two chosen rows, outweigh all others in every risk set.
        (lambda t, _: {"eta": 50 * t["id"], "time": t["id"]}, "min_cell", "in effect"),
        (
            lambda t, ids: {"eta": 1 + 9 * among(t, ids[:2]), "time": 1 + among(t, ids[:2])},
            "min_cell",
            "in effect",
        ),
        # All but one of the rows that a column sets apart have no weight.
        (
            lambda t, _: {
                "x": t["age"] * (t["id"] < 7),
                "eta": -1000.0 * ((t["id"] > 0) & (t["id"] < 7)),
                "time": np.where(t["id"] < 7, 30, t["time"]),
                "event": t["died"] * (t["id"] >= 7),
            },
            "min_cell",
            "sets apart",
        ),
        # One row outweighs the others while it is at risk, which is for only part of the events.
        (
            lambda t, _: {
                "eta": 1 + 30 * (t["id"] == 0),
                "time": np.where(t["id"] == 0, 4, t["time"]),
            },
            "min_cell",
            "in effect",
        ),
        # Each event outweighs its own risk set, but for one close rival.
        (
            lambda t, ids: {
                "eta": -50 * (t["id"] + 0.99 * among(t, ids[:1])),
                "time": t["id"],
                "event": t["died"] * 0 + 1,
            },
            "min_cell",
            "in effect",
        ),
    ],
)
def test_a_site_refuses_cox_sums_that_rest_on_few_rows(session, frame, change, rule, message):
    def run(dataset):
        t = session.table(dataset, sites=["east"]).dropna(["time"])
        given = {"x": t["age"], "eta": 0 * t["age"], "time": t["time"], "event": t["died"]}
        x, *others = (given | change(t, first_ids(frame, 5))).values()
        return cox_sums(session, x[:, None], *others)

    assert np.isfinite(run("public")[1]).all()
    with pytest.raises(insitu.PolicyError, match=message) as caught:
        run("guarded")
    assert caught.value.rule == rule


def test_a_step_that_a_site_refuses_is_halved(session, frame):
    # The level's rows die first, but for one, on which a long step puts all the risk.
    def with_level(t):
        rare = t["id"] < 16
        time = np.where(rare, np.where(t["id"] == 0, 3, 0), t["time"])
        return t.assign(rare=rare * 1.0, time=time, died=np.where(rare, 1, t["died"]))

    model = reference_model("rare", with_level(frame))
    first_step = -model.score(np.zeros(1))[0] / model.hessian(np.zeros(1))[0, 0]
    t = with_level(session.table("guarded")).dropna(["time"])
    with pytest.raises(insitu.PolicyError, match="in effect"):
        cox_sums(session, t["rare"][:, None], first_step * t["rare"], t["time"], t["died"])
    fit = cox("time ~ rare", t, event="died")
    assert abs(model.score(fit.params.to_numpy())[0] * fit.bse.iloc[0]) < 1e-6


def test_cox_refusals_name_the_term_and_count_the_width_at_risk(session):
    t = session.table("guarded", sites=["east"])
    with pytest.raises(insitu.PolicyError, match=r"east refused .*`I\(id != 3\)\[T.True\]` sets"):
        cox("time ~ age + I(id != 3)", t, event="died")
    late = t.assign(time=(t["id"] < 11) * 1.0, died=t["id"] < 11)
    with pytest.raises(insitu.PolicyError, match="at risk") as caught:
        cox("time ~ " + "+".join(f"np.sin({k} * id)" for k in range(1, 7)), late, event="died")
    assert caught.value.rule == "width"


def reference_curve(times, events, grid):
    """Survival, Greenwood's error and log-log limits of the times, rounded up to the grid."""
    rounded = np.append(grid, 1e9)[np.searchsorted(grid, times)]
    with np.errstate(all="ignore"):
        fit = SurvfuncRight(rounded, np.asarray(events))
        last = np.searchsorted(fit.surv_times, grid, side="right")
        survival, error = np.append(1, fit.surv_prob)[last], np.append(0, fit.surv_prob_se)[last]
        spread = stats.norm.ppf(0.975) * error / (survival * np.log(survival))
        inside = (survival > 0) & (survival < 1)
        low, high = (np.where(inside, survival ** np.exp(x), survival) for x in (-spread, spread))
    curve = pd.DataFrame({"survival": survival, "std_error": error, "low": low, "high": high}, grid)
    curve.loc[(grid > rounded.max()) & (survival > 0)] = np.nan
    return curve.assign(
        at_risk=[(rounded >= time).sum() for time in grid],
        events=[np.asarray(events)[rounded == time].sum() for time in grid],
    )


def first_half(curve):
    return min(curve.index[curve <= 0.5 + 1e-12], default=np.inf)


def assert_curves(result, rows, grid, by):
    assert not result.partial
    for group, own in rows.dropna(subset="time").groupby(by):
        actual, median = result.curves.loc[str(group)], result.medians.loc[str(group)]
        expected = reference_curve(own["time"], own["died"], grid)
        for name in ("survival", "std_error", "low", "high"):
            np.testing.assert_allclose(actual[name], expected[name], rtol=1e-10)
        for name, end in itertools.product(("at_risk", "events"), ("min", "max")):
            assert actual[f"{name}_{end}"].tolist() == expected[name].tolist()
        wanted = [first_half(expected[name]) for name in ("survival", "low", "high")]
        assert median[["median", "low", "high"]].tolist() == wanted


@pytest.mark.parametrize("dataset", ["public", "timed", "timed_secure"])
def test_kaplan_meier_equals_statsmodels_where_sites_withhold_nothing(session, frame, dataset):
    t = session.table(dataset).categorize("arm", ["c", "a", "b"])
    for grid in (GRID, np.arange(0.0, 70)):
        result = kaplan_meier(t, "time", "died", grid=grid, by="arm")
        assert_curves(result, frame, grid, "arm")
        assert list(result.medians.index) == ["c", "a", "b"]
        assert result.run.total_rows == frame["time"].count()
        assert not result.run.warnings


@pytest.mark.parametrize("dataset", ["guarded", "secure"])
def test_withheld_counts_give_flagged_bounds_that_hold_the_curve(session, frame, dataset):
    t, grid = session.table(dataset).categorize("arm", ["a", "b", "c"]), GRID[1::2]
    with pytest.warns(UserWarning, match="withheld"):
        result = kaplan_meier(t, "time", "died", grid=grid, by="arm")
    assert result.partial
    assert "withheld" in repr(result)
    assert "Dropped" not in repr(result)
    for arm, own in frame.dropna(subset="time").groupby("arm"):
        curve, median = result.curves.loc[arm], result.medians.loc[arm]
        truth = reference_curve(own["time"], own["died"], grid)
        assert curve["survival"].isna().tolist() == curve["partial"].tolist()
        for name in ("survival", "at_risk", "events"):
            assert (
                truth[name]
                .between(curve[f"{name}_min"] - 1e-12, curve[f"{name}_max"] + 1e-12)
                .all()
            )
        assert median["median_min"] <= first_half(truth["survival"]) <= median["median_max"]
        assert (curve["survival_max"] - curve["survival_min"]).max() < 0.1


@pytest.mark.parametrize(("site", "step"), [("east", 8), ("north", 11)])
@pytest.mark.filterwarnings("ignore:Sites withheld")
def test_the_bounds_are_the_extremes_over_all_counts_that_could_be(session, site, step):
    t, grid = session.table("guarded", sites=[site]), np.arange(1.0, 5) * step
    result = kaplan_meier(t[t["id"] % 4 == 0], "time", "died", grid=grid)
    curve = result.curves

    def bounds(end):
        within = [*curve[f"events_{end}"], *curve[f"censored_{end}"]]
        return [*within, curve[f"at_risk_{end}"].iloc[0] - sum(within)]

    choices = [range(low, high + 1) for low, high in zip(bounds("min"), bounds("max"), strict=True)]
    times, events = [*grid, *grid, 99], [1] * 4 + [0] * 5
    curves = [
        reference_curve(np.repeat(times, counts), np.repeat(events, counts), grid)
        for counts in itertools.product(*choices)
    ]
    assert len(curves) >= 8
    every = pd.concat(curves).groupby(level=0)
    np.testing.assert_allclose(curve["survival_min"], every.min()["survival"])
    np.testing.assert_allclose(curve["survival_max"], every.max()["survival"])
    assert (every.min()["low"] - curve["low"]).between(-1e-12, 0.2).all()
    assert (curve["high"] - every.max()["high"]).between(-1e-12, 0.2).all()


def test_a_fine_grid_needs_the_permission(session):
    t = session.table("guarded")
    with pytest.raises(insitu.PolicyError, match=r"coarser `grid`.*event_times"):
        kaplan_meier(t.assign(time=t["id"]), "time", "died", grid=range(600))
    [counts] = record(session, "survival.count", t["died"], domain="insitu", cells=2)
    with pytest.raises(insitu.PolicyError) as caught:
        counts.compute()
    assert caught.value.rule == "event_times"


def test_approving_a_dry_run_lets_every_iteration_run(cluster, session, frame):
    t = session.table("approved", sites=["east"])
    calls = [
        (cox, ("time ~ age", t), {"event": "died"}),
        (kaplan_meier, (t, "time", "died"), {"grid": [10, 20]}),
    ]
    for procedure, arguments, options in calls:
        with pytest.raises(insitu.PolicyError, match="approv"):
            procedure(*arguments, **options)
        Operator(cluster, "east").run(*procedure.dry_run(*arguments, **options).hashes)
        assert procedure(*arguments, **options).rows == {"east": frame["time"][:150].count()}
    assert not Operator(cluster, "east").pending()


def test_files_on_the_pool_are_one_stratum(session, frame, tmp_path):
    write_sites(tmp_path, "part", split(frame, {"a": 200, "b": None}), ".parquet")
    t = session.read_parquet(tmp_path / "*.parquet")
    fit = cox(f"time ~ {TERMS}", t, event="died")
    assert_fits(fit, reference_model(TERMS, frame, strata=None))
    assert "one stratum" in repr(fit)
    assert_curves(kaplan_meier(t, "time", "died", grid=GRID, by="arm"), frame, GRID, "arm")
    with pytest.raises(insitu.DataError, match=r"other than 1.*`age`"):
        cox("time ~ dose", t, event="age")


def test_the_command_line_takes_plain_options(cluster, frame):
    def run(procedure, *settings):
        words = [
            word for each in ("time=time", "event=died", *settings) for word in ("--set", each)
        ]
        return results("stats", procedure, *to(cluster), "--dataset", "timed", *words)

    def column(table, name):
        return next(each for each in table["columns"] if each["name"] == name)["data"]

    estimates = column(run("cox", 'terms=["age", "dose"]')["coefficients"], "estimate")
    expected = reference_model("age + dose", frame)
    np.testing.assert_allclose(estimates, expected.fit().params, rtol=1e-6)
    rows = frame.dropna(subset="time")
    curve = reference_curve(rows["time"], rows["died"], np.array([5.0, 9]))
    np.testing.assert_allclose(
        column(run("kaplan_meier", "grid=[5, 9]")["curves"], "survival"), curve["survival"]
    )


@pytest.mark.filterwarnings("ignore:Sites withheld")
def test_reports_plots_and_predictions(session, frame):
    t = session.table("guarded")
    fit = cox("time ~ age + arm", t, event="died")
    assert f"{fit.hazard_ratios.loc['arm[T.b]', 'high']:.7g}" in str(fit.summary())
    assert "stratified by site" in fit._repr_html_()
    ax = fit.plot(Figure().subplots())
    assert ax.get_lines()[-1].get_xdata().tolist() == np.exp(fit.params).tolist()
    eta = patsy.dmatrix("age + arm", frame, return_type="dataframe").iloc[:, 1:] @ fit.params
    np.testing.assert_allclose(fit.predict(t).sum().compute(), np.exp(eta).sum())
    scores = run_locally(
        fit.to_onnx(), age=frame["age"].to_numpy(), arm=frame["arm"].to_numpy(object)
    )
    np.testing.assert_allclose(scores[0].ravel(), np.exp(eta))

    for dataset, hatched in (("public", 0), ("guarded", 3)):
        result = kaplan_meier(session.table(dataset), "time", "died", grid=GRID[1::2], by="arm")
        ax = result.plot(Figure().subplots())
        drawn = ax.get_lines()[1].get_ydata()
        np.testing.assert_array_equal(drawn, [1, *result.curves.loc["b", "survival"]])
        assert sum(bool(band.get_hatch()) for band in ax.collections) == hatched


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("survival.cox", [np.ones(3)] * 4, {}),
        ("survival.cox", [np.ones((3, 0)), *[np.ones(3)] * 3], {}),
        ("survival.cox", [np.ones((3, 1)), np.ones(2), np.ones(3), np.ones(3)], {}),
        ("survival.cox", [np.ones((3, 1)), 1.0, np.ones(3), np.ones(3)], {}),
        ("survival.cox", [np.ones((3, 1)), np.full(3, np.nan), np.ones(3), np.ones(3)], {}),
        ("survival.cells", [np.ones(3), np.ones(3), np.ones(2)], {}),
        ("survival.cells", [np.ones(3), np.ones(3), np.ones(0)], {}),
        ("survival.cells", [1.0, 1.0, np.ones(1)], {}),
        ("survival.count", [np.ones(3)], {"cells": 1}),
        ("survival.count", [np.ones(3)], {"cells": 2**40}),
        ("survival.count", [np.full(3, np.nan)], {"cells": 2}),
    ],
)
def test_the_ops_reject_what_they_cannot_run(cluster, op, inputs, attributes):
    rejected = pytest.raises((insitu.PlanError, insitu.DataError))
    with cluster.workers["east"].connect() as worker, rejected:
        worker.execute(op, *inputs, **attributes)
