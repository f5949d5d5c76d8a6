"""describe, cov, corr and quantile against pandas, NumPy and NIST's certified values."""

import re

import numpy as np
import pandas as pd
import pytest

import insitu
from approval_support import APPROVED, Operator
from cli_support import cli, to
from insitu import stats
from support import PUBLIC, ROOT, merge_sites, split, write_sites

NIST = ROOT.parent / "shared/data/nist"
UNIVARIATE = ["Mavro", "Michelso", "NumAcc1", "NumAcc2", "NumAcc3", "NumAcc4", "PiDigits"]
LENGTHS = {"east": 60, "north": 80, "south": 101}
POLICIES = {
    "open": PUBLIC,
    "guarded": {},
    "ranked": {"allow": ["quantiles"]},
    "lenient": {"allow": ["quantiles", "extremes"]},
    "gated": APPROVED | {"allow": ["quantiles"]},
}
NUMBERS = ["age", "bmi", "apart"]
METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]


def make_patients():
    random = np.random.default_rng(3)
    count = sum(LENGTHS.values())
    site = np.repeat([0, 1, 2], list(LENGTHS.values()))
    frame = pd.DataFrame(
        {
            "name": [f"p{i}" for i in range(count)],
            "arm": np.resize(["drug", "placebo"], count),
            "age": random.integers(18, 90, count),
            "bmi": random.normal(27, 5, count),
            # The sites' ranges are disjoint.
            "apart": random.random(count) * 10.0 ** (3 * site) + np.array([-5, 10, 5000])[site],
            "stage": np.resize([1, 2, 3], count),
            "smoker": random.random(count) < 0.5,
            "dose": 0.0,
            "ward": np.resize(["eye", "eye", "lung", "lung"], count),
            "site": site,
        }
    )
    frame.loc[5::7, "bmi"] = np.nan
    frame.loc[[0, 2, 4, 6, 60], "dose"] = [1, 2, 3, 4, 777]
    # Two rows at east and five at south; and one that no site releases.
    frame.loc[[0, 2, *range(150, 160, 2)], "ward"] = "burns"
    frame.loc[70, "ward"] = "secret"
    return frame


PATIENTS = make_patients()
AWKWARD = pd.DataFrame(
    {
        "wide": [-1e308, -1e-310, -0.0, 0.0, 5e-324, 1 - 2**-53, 1, 1 + 2**-52, 1e308],
        "endless": [-np.inf, 1, 2, 3, 4, 5, 6, 7, np.inf],
        "tied": [2.0, 2, 1, 1, 2, 2, 1, 2, 2],
        "constant": 0.1,
        "lone": [np.nan] * 8 + [4],
        "none": np.nan,
    }
)


def read_nist(name):
    text = (NIST / f"{name}.dat").read_text()
    certified = (float(re.search(rf" {key}:\s+(\S+)", text)[1]) for key in ("ybar", "s"))
    return np.array(" ".join(text.splitlines()[60:]).split(), float), *certified


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("summaries")

    def dataset(name, frames, policy):
        files = write_sites(folder, name, frames, ".parquet")
        return {site: {name: {"path": own[name], "policy": policy}} for site, own in files.items()}

    def thirds(frame):
        return split(frame, {"east": len(frame) // 3, "north": len(frame) // 3, "south": None})

    frames = split(PATIENTS, LENGTHS)
    frames["north"] = frames["north"].iloc[:, ::-1]
    datasets = [dataset(name, frames, policy) for name, policy in POLICIES.items()]
    datasets.append(dataset("awkward", thirds(AWKWARD), PUBLIC))
    datasets.append(dataset("hiding", frames, {}))
    datasets[-1]["north"]["hiding"]["policy"] = {"hidden_columns": ["bmi"]}
    for name in UNIVARIATE if NIST.is_dir() else []:
        datasets.append(dataset(name, thirds(pd.DataFrame({"y": read_nist(name)[0]})), PUBLIC))
    with insitu.local_cluster(merge_sites(*datasets), pool=1) as started:
        yield started


@pytest.fixture
def session(cluster):
    with cluster.connect() as connected:
        yield connected


def assert_close(actual, expected, rtol=1e-12):
    np.testing.assert_allclose(np.asarray(actual, float), np.asarray(expected, float), rtol=rtol)


@pytest.mark.parametrize(("dataset", "secure"), [("open", 0), ("lenient", 0), ("lenient", 1)])
def test_describe_equals_pandas(cluster, dataset, secure):
    with cluster.connect(secure_aggregation=bool(secure)) as session:
        table = session.table(dataset).categorize("arm", ["placebo", "drug"])
        table = table.categorize("stage", [3, 2, 1, 9])
        found = stats.describe(table, [*NUMBERS, "stage", "smoker"], by="arm")
    assert list(found.table.columns) == ["Overall", "placebo", "drug"]
    for group, rows in [("Overall", PATIENTS), *PATIENTS.groupby("arm")]:
        assert found.groups.loc[group].tolist() == [len(rows)] * 2
        for column in NUMBERS:
            line = found.statistics.loc[column, "", group]
            names = ["count_low", "mean", "std", "min", "q25", "median", "q75", "max"]
            expected = rows[column].describe()
            if secure:
                expected[["min", "max"]] = np.nan
            assert_close(line[names], expected)
            assert line["missing_low"] == line["missing_high"] == rows[column].isna().sum()
        for column, level in [("stage", 1), ("stage", 9), ("smoker", True)]:
            line = found.statistics.loc[column, str(level), group]
            assert line["count_low"] == line["count_high"] == (rows[column] == level).sum()
            assert_close(line["percent_high"], 100 * (rows[column] == level).mean())
    assert not found.statistics["partial"].any()
    assert found.omitted["what"].tolist() == ["extremes"] * secure
    age = PATIENTS["age"]
    assert found.table.loc[("age", "mean (SD)"), "Overall"] == f"{age.mean():.1f} ({age.std():.1f})"


def test_describe_leaves_out_and_marks_what_the_policy_forbids(session):
    found = stats.describe(session.table("guarded"), by="arm", categorical="stage")
    omitted = found.omitted.set_index(["column", "what"])["reason"]
    assert sorted(omitted.index) == [("", "extremes"), ("", "quartiles"), ("name", "column")]
    assert "(cells)" in omitted["name", "column"]
    assert found.statistics[["min", "q25", "median", "q75", "max"]].isna().all(axis=None)
    assert_close(found.statistics.loc[("bmi", "", "Overall"), "std"], PATIENTS["bmi"].std())
    assert found.statistics.loc[("stage", "2", "Overall"), "count_low"] == 80
    assert found.rows == LENGTHS

    burns = found.statistics.loc["ward", "burns", "drug"]
    assert burns["partial"]
    assert burns["count_low"] < 7 <= burns["count_high"]
    assert burns["percent_low"] < 100 * 7 / 121 <= burns["percent_high"]
    other = found.statistics.loc["ward", "(other)", "drug"]
    assert other["count_low"] <= 1 < other["count_high"]
    text = found.summary().as_text()
    assert "secret" not in text
    assert "Left out `name`" in text
    assert "6-7 (" in text


def test_describe_gives_no_total_from_which_a_withheld_value_follows(session):
    table = session.table("guarded")
    found = stats.describe(table, ["age", "dose"], by="ward")
    released = PATIENTS.drop([0, 2, 70])
    for group, rows in [("Overall", released), ("burns", released[released["ward"] == "burns"])]:
        line = found.statistics.loc["age", "", group]
        assert line["partial"]
        assert_close(line[["mean", "std"]], [rows["age"].mean(), rows["age"].std()])
        assert found.table.loc[("age", "mean (SD)"), group].endswith("*")
    # One row at north is not zero, so none of north's count.
    dose = stats.describe(table, "dose").statistics.iloc[0]
    others = PATIENTS.loc[PATIENTS["site"] != 1, "dose"]
    assert dose["partial"]
    assert_close(dose[["mean", "std"]], [others.mean(), others.std()])


def test_describe_goes_on_without_a_column_that_one_site_refuses_or_hides(session):
    table = session.table("guarded")
    table = table.assign(decile=table["age"]).categorize("decile", list(range(18, 90)))
    found = stats.describe(table, ["decile", "age"])
    assert found.omitted.set_index("column").loc["decile", "what"] == "column"
    assert_close(found.statistics.loc[("age", "", "Overall"), "mean"], PATIENTS["age"].mean())
    hidden = stats.describe(session.table("hiding"))
    assert "north" in hidden.omitted.set_index("column").loc["bmi", "reason"]
    assert hidden.table.loc["bmi"].to_numpy().tolist() == [["left out"]]
    with pytest.raises(insitu.DataError, match="bmi"):
        stats.describe(session.table("hiding"), ["bmi"])
    ungrouped = stats.describe(table, "age", by="name")
    assert list(ungrouped.table.columns) == ["Overall"]
    assert "Left out the groups by `name`" in repr(ungrouped)


def test_describe_names_a_site_that_is_too_small(session):
    table = session.table("guarded")
    found = stats.describe(table[(table["site"] > 0) | (table["dose"] > 0)], "age")
    assert found.statistics.empty
    assert re.search(r"Left out everything: east refused .*min_rows", repr(found))


def test_describe_does_not_swallow_an_undeclared_level(session):
    table = session.table("guarded").categorize("stage", [1, 2])
    with pytest.raises(insitu.DataError, match="stage"):
        stats.describe(table, ["age", "stage"])


def test_describe_under_secure_aggregation_needs_declared_levels(cluster):
    with cluster.connect(secure_aggregation=True) as session:
        found = stats.describe(session.table("guarded"), ["age", "ward"])
    assert "categorize()" in found.omitted.set_index("column").loc["ward", "reason"]
    assert found.run.secure_aggregation


@pytest.mark.parametrize("secure", [False, True])
def test_cov_and_corr_equal_pandas_on_the_complete_rows(cluster, secure):
    complete = PATIENTS[NUMBERS].dropna()
    with cluster.connect(secure_aggregation=secure) as session:
        table = session.table("guarded")
        found = stats.cov(table, NUMBERS)
        pd.testing.assert_frame_equal(found.matrix, complete.cov(), rtol=1e-12)
        pd.testing.assert_frame_equal(
            stats.corr(table, NUMBERS).matrix, complete.corr(), rtol=1e-12
        )
        assert_close(stats.cov(table[NUMBERS].to_array(), ddof=0).matrix, complete.cov(ddof=0))
    assert_close(found.mean, complete.mean())
    assert (found.nobs, found.run.total_rows, found.run.rounds) == (len(complete), len(complete), 2)


def test_cov_keeps_its_digits_beside_a_large_mean(session):
    table = session.table("guarded")
    far = table.assign(age=table["age"] + 2.0**50, stage=table["stage"] - 1e14)
    assert_close(stats.cov(far, ["age", "stage"]).matrix, PATIENTS[["age", "stage"]].cov())


@pytest.mark.skipif(not NIST.is_dir(), reason="../shared/data is absent")
@pytest.mark.parametrize("name", UNIVARIATE)
def test_moments_are_as_near_to_nists_as_numpys(session, name):
    values, mean, deviation = read_nist(name)
    found = stats.cov(session.table(name))
    described = stats.describe(session.table(name)).statistics.iloc[0]
    allowed = max(2 * abs(values.std(ddof=1) / deviation - 1), 1e-14)
    assert_close([found.mean["y"], described["mean"]], [mean] * 2, rtol=1e-14)
    assert_close(found.matrix.iloc[0, 0] ** 0.5, deviation, rtol=allowed)
    # One pass over the rows is as exact as the values' own last digits.
    assert_close(described["std"], deviation, rtol=1e-15 * max(mean / deviation, 10))


def test_a_constant_column_has_no_correlations(session):
    with pytest.warns(UserWarning, match="`constant` is constant"):
        found = stats.corr(session.table("awkward"), ["tied", "constant"])
    assert_close(found.matrix, [[1, np.nan], [np.nan, np.nan]])


@pytest.mark.parametrize("method", METHODS)
def test_quantiles_equal_numpys_bit_for_bit(session, method):
    q = [0, 0.001, 0.1, 0.25, 1 / 3, 0.5, 0.9, 0.999, 1]
    found = stats.quantile(session.table("lenient"), q, NUMBERS, method=method)
    np.testing.assert_array_equal(
        found.table, np.nanquantile(PATIENTS[NUMBERS], q, 0, method=method)
    )
    assert found.table.index.tolist() == q
    assert found.count.tolist() == PATIENTS[NUMBERS].count().tolist()
    assert found.run.rounds == 8


def test_quantiles_of_awkward_values(session):
    found = stats.quantile(session.table("awkward"), np.arange(9) / 8, list(AWKWARD)).table
    expected = AWKWARD.apply(np.sort).assign(lone=4.0)
    np.testing.assert_array_equal(found, expected)


def test_many_quantiles_take_more_rounds(cluster):
    q = np.linspace(0.01, 0.99, 1500)
    with cluster.connect() as session:
        found = stats.quantile(session.table("ranked")["apart"], q)
    np.testing.assert_array_equal(found.table["0"], np.quantile(PATIENTS["apart"], q))
    assert found.run.rounds > 8


def test_quantiles_need_their_permissions_and_enough_values(session):
    few = session.table("ranked")
    few = few.assign(dose=np.where(few["dose"] > 0, few["dose"], np.nan))
    for table, q, rule in [
        (session.table("guarded"), 0.5, "quantiles"),
        (session.table("ranked"), [0.5, 1], "extremes"),
        (few, 0.5, "min_rows"),
    ]:
        with pytest.raises(insitu.PolicyError) as caught:
            stats.quantile(table, q, "dose")
        assert caught.value.rule == rule


def test_a_rare_column_is_refused_by_name(session):
    with pytest.raises(insitu.PolicyError, match=r"north refused .*`dose`"):
        stats.cov(session.table("guarded"), ["age", "dose"])


@pytest.mark.parametrize("where", ["one site", "an empty site", "the pool"])
def test_other_placements_of_the_rows(session, where):
    rows = PATIENTS.loc[PATIENTS["site"] >= (2 if where == "one site" else 1), NUMBERS]
    table = session.table("lenient", sites=["south"] if where == "one site" else None)
    data = table[table["site"] > 0][NUMBERS]
    if where == "the pool":
        data = session.scatter(rows.to_numpy())
    else:
        described = stats.describe(data).statistics
        assert_close(described[["mean", "max"]].T, [rows.mean(), rows.max()])
    assert_close(stats.cov(data).matrix, rows.dropna().cov())
    assert_close(stats.quantile(data, 0.3).table, rows.quantile([0.3]))


def test_a_dry_run_lists_all_that_must_be_approved(cluster, session):
    table = session.table("gated").categorize("arm", ["drug", "placebo"])
    calls = [
        (stats.describe, {"columns": ["age", "smoker"], "by": "arm"}),
        (stats.corr, {"columns": NUMBERS}),
        (stats.quantile, {"columns": NUMBERS}),
    ]
    hashes = set()
    for procedure, options in calls:
        hashes.update(procedure.dry_run(table, **options).hashes)
        with pytest.raises(insitu.PolicyError) as caught:
            procedure(table, **options)
        assert caught.value.rule == "approval"
    for site in LENGTHS:
        assert set(Operator(cluster, site).approve_all()) == hashes
    for procedure, options in calls:
        assert procedure(table, **options).sites == list(LENGTHS)


def test_the_command_line_takes_plain_options(cluster):
    words = ("--dataset", "ranked", "--set", "columns=age", "--set", "q=0.5")
    output = cli("stats", "quantile", *to(cluster), *words)
    assert f"{PATIENTS['age'].median():g}" in str(output)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda t: stats.cov(t, ["tied", "endless"]), insitu.DataError, "`endless` holds an inf"),
        (lambda t: stats.cov(t, ["tied", "lone"]), insitu.DataError, "at least 2 row"),
        (lambda t: stats.cov(t, ["tied", "tied"]), insitu.PlanError, "`tied` twice"),
        (lambda t: stats.cov(t, []), insitu.PlanError, "from 1 to"),
        (lambda t: stats.quantile(t, 50), insitu.PlanError, "`q`"),
        (lambda t: stats.describe(t, by="tide"), insitu.DataError, "tide"),
    ],
)
def test_a_wrong_call_names_its_cause(session, call, error, words):
    with pytest.raises(error, match=rf"test_summaries.py:\d+.*{words}"):
        call(session.table("awkward"))


def test_the_op_counts_up_to_each_threshold(cluster):
    x = np.array([[1, 5], [np.nan, -np.inf], [3, 5]])
    with cluster.workers["east"].connect() as worker:
        [counts] = worker.execute("quantile.count", x, np.array([[0, 1, np.inf], [-1, 5, 5]]))
        assert counts.tolist() == [[0, 1, 2], [1, 3, 3]]
        for wrong in ([[1.0, 0], [0, 1]], [[np.nan], [0]], [[0.0]], np.empty((2, 0))):
            with pytest.raises(insitu.PlanError, match="thresholds"):
                worker.execute("quantile.count", x, np.array(wrong))


def test_describe_does_not_swallow_a_dead_site(cluster, session):
    table = session.table("guarded")
    too_few_at_east = table[(table["site"] > 0) | (table["dose"] > 0)]
    cluster.workers["south"].kill()
    try:
        for rows in (table, too_few_at_east):
            with pytest.raises(insitu.UnavailableError, match="south"):
                stats.describe(rows, "age", timeout=1)
    finally:
        cluster.workers["south"].restart()
