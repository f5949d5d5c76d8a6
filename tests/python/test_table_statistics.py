"""Recoding, dates, groups, crosstabs and histograms equal pandas, or say what was withheld."""

import datetime

import numpy as np
import pandas as pd
import pytest

import insitu
import manual_support
from support import PUBLIC, merge_sites, raises_at_next_line, split, write_sites

ignore_withheld = pytest.mark.filterwarnings("ignore:.*withheld small cells")
WARDS = ["lung", "absent", "eye", "größe", "heart"]
# By site, the rows of each key. `c` is too rare everywhere, and `z` is nowhere.
KEYS = {"a": "a" * 12 + "bb" + "c", "b": "a" * 9 + "b" * 5, "c": "a" * 8 + "b" * 4 + "cc"}


@pytest.fixture(scope="module")
def stays():
    random = np.random.default_rng(3)
    start = pd.Timestamp("1969-11-01") + pd.to_timedelta(random.integers(0, 900, 60), "D")
    end = start + pd.to_timedelta(random.integers(-50, 900, 60), "h")
    frame = pd.DataFrame({"start": start, "end": end}).astype("datetime64[us]")
    frame.loc[3::7, "start"] = frame.loc[5::9, "end"] = pd.NaT
    return frame.assign(id=range(60))


@pytest.fixture(scope="module")
def sparse():
    frames = {site: pd.DataFrame({"key": list(keys)}) for site, keys in KEYS.items()}
    for site, frame in frames.items():
        frame["x"] = np.arange(len(frame)) + 1.0
        frame["odd"] = frame["x"] % 2
        # In the group `a`, non-zero in one row at site a, and in three elsewhere.
        frame["rare"] = 5.0 * (frame["x"] <= (1 if site == "a" else 3))
    return frames


@pytest.fixture(scope="module")
def cluster(stays, sparse, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    dated = write_sites(folder, "stays", split(stays, {"a": 25, "b": None}))
    for datasets in dated.values():
        datasets["stays"] = {"path": datasets["stays"], "policy": PUBLIC}
    with insitu.local_cluster(merge_sites(dated, write_sites(folder, "t", sparse)), pool=1) as made:
        yield made


@pytest.fixture
def session(cluster):
    with cluster.connect() as opened:
        yield opened


@pytest.fixture(params=[False, True], ids=["plain", "masked"])
def declared(cluster, request):
    with insitu.connect(cluster.address, secure_aggregation=request.param) as opened:
        yield opened.table("t").categorize("key", ["z", "c", "b", "a"])


@pytest.fixture(scope="module")
def pooled(visits):
    """With NumPy's types, whose missing cells compare as ours do."""
    return visits.astype({"children": float, "ward": object, "site": object}).replace({pd.NA: None})


def cells(values):
    return [None if pd.isna(value) else value for value in values]


def assert_same_statistics(actual, expected):
    assert actual.index.tolist() == expected.index.tolist()
    assert actual.index.names == expected.index.names
    assert actual.columns[:-3].tolist() == expected.columns.tolist()
    found, wanted = (x.to_numpy(float, na_value=np.nan) for x in (actual.iloc[:, :-3], expected))
    np.testing.assert_allclose(found, wanted, rtol=1e-12)


RECODINGS = {
    "fill number": lambda t, _: t["bmi"].fillna(0),
    "fill mean": lambda t, _: t["children"].fillna(np.nanmax(t["children"]) + 1),
    "fill text": lambda t, _: t["ward"].fillna("unknown"),
    "members": lambda t, _: t["ward"].isin(["eye", None, pd.NA]),
    "drop": lambda t, _: t["ward"].dropna(),
    "replace one": lambda t, _: t["children"].replace(1, np.nan),
    "replace at once": lambda t, _: t["children"].replace({1: 2, 2: 1, np.nan: -1}),
    "replace lists": lambda t, _: t["ward"].replace(["eye", "lung"], ["a", None]),
    "replace several": lambda t, _: t["ward"].replace(["eye", "lung"], "other"),
    "replace with numbers": lambda t, _: t["site"].replace({"east": 1, "north": 2, "south": 2}),
    "map to text": lambda t, _: t["children"].map({1: "one", 2: "two"}),
    "map to booleans": lambda t, _: t["ward"].map({"eye": True, "lung": False}),
    "cut": lambda t, m: m.cut(t["age"], [20, 40, 60], labels=["low", "high"]),
    "cut left": lambda t, m: m.cut(t["age"], [20, 40, np.inf], right=False, labels=[5, 2]),
    "cut codes": lambda t, m: m.cut(t["children"], [1, 2, 3], labels=False, include_lowest=True),
    "table fill": lambda t, _: t.fillna({"ward": "?", "children": 9})["children"],
    "table fill all": lambda t, _: t[["bmi", "children"]].fillna(0.5)["children"],
    "table replace": lambda t, _: t.replace({"event": {0: 7}, "age": {1: 2}})["event"],
    "table replace value": lambda t, _: t.replace({"event": 1}, np.nan)["event"],
    "table replace all": lambda t, _: t.replace(1, -1)["children"],
    "swap names": lambda t, _: t.rename(columns={"age": "bmi", "bmi": "age"}).dropna()["age"],
    "drop column": lambda t, _: t.drop(columns=["bmi", "ward"]).dropna()["id"],
}


@pytest.mark.parametrize("name", RECODINGS)
def test_recoding_equals_pandas(public, pooled, name):
    actual = RECODINGS[name](public.table("visits"), insitu).compute()
    assert cells(actual) == cells(RECODINGS[name](pooled, pd))


def test_cut_names_its_intervals_and_declares_them(public, pooled):
    edges = [0, 10, 40, 65, 100]
    t = public.table("visits")
    t = t.assign(band=insitu.cut(t["age"], edges))
    expected = pd.cut(pooled["age"], edges).value_counts(sort=False)
    counts = t[t["id"] > 0]["band"].value_counts(sort=False).compute().counts
    assert counts.to_dict() == {str(band): rows for band, rows in expected.items()}
    assert counts.index.tolist() == list(map(str, expected.index))


DATE_EXPRESSIONS = {
    "days": lambda t: (t["end"] - t["start"]).dt.days,
    "seconds": lambda t: (t["end"] - t["start"]).dt.total_seconds(),
    "weeks": lambda t: (t["end"] - pd.Timestamp("1970-03-01 12:00")) / pd.Timedelta(weeks=1),
    "reflected": lambda t: (np.datetime64("1975-01-01") - t["start"]).dt.days,
    "calendar": lambda t: t["end"].dt.year * 10000 + t["end"].dt.month * 100 + t["end"].dt.day,
    "text": lambda t: t["start"] >= "1970-06-01",
    "datetime": lambda t: t["end"] < datetime.datetime(1971, 1, 1),
    "shifted": lambda t: t["start"] + datetime.timedelta(days=10) < t["end"],
    "dates": lambda t: t["end"].fillna(t["start"]),
    "latest": lambda t: t.dropna()["start"].max() - t["start"] > np.timedelta64(400, "D"),
    "assigned": lambda t: t.assign(stay=t["end"] - t["start"]).dropna()["stay"].dt.days,
    "filtered": lambda t: t[t["start"].notna()]["end"],
}


@pytest.mark.parametrize("name", DATE_EXPRESSIONS)
def test_dates_equal_pandas(session, stays, name):
    lazy, expected = DATE_EXPRESSIONS[name](session.table("stays")), DATE_EXPRESSIONS[name](stays)
    np.testing.assert_array_equal(actual := lazy.compute(), expected.to_numpy())
    assert (lazy.shape, lazy.dtype) == ((None,), actual.dtype)


def test_dates_are_scalars_members_and_keys(session, stays):
    t, frame = session.table("stays").dropna(), stays.dropna()
    assert t["start"].min().compute() == frame["start"].min()
    days = [day.date() for day in frame["start"][:3]]
    assert t[t["start"].isin(days)].count() == frame["start"].dt.date.isin(days).sum()
    zoned = frame["end"].iloc[0].tz_localize("UTC").tz_convert("+02:00")
    assert t[t["end"] == zoned].count() == 1
    actual = t.groupby("start")[["id"]].mean().compute()
    assert_same_statistics(actual, frame.groupby("start")[["id"]].mean())


def test_a_time_is_no_number(session):
    t = session.table("stays")
    with raises_at_next_line(insitu.PlanError, ".dt.days"):
        (t["end"] - t["start"]).mean().compute()
    with raises_at_next_line(insitu.PlanError, "not a number"):
        (t["start"] > 1970).compute()
    with raises_at_next_line(insitu.PlanError, "2020-12-31"):
        (t["start"] > "01/02/1970").compute()
    with raises_at_next_line(insitu.PlanError, "fixed length"):
        t["start"] + np.timedelta64(1, "M")


AGGREGATIONS = {
    "name": lambda g: g[["bmi", "children"]].agg("mean"),
    "list": lambda g: g[["bmi", "age"]].agg(["sum", "std", "size"]),
    "list of one column": lambda g: g["bmi"].agg(["count", "var", "sem"]),
    "mapping": lambda g: g.agg({"bmi": "mean", "site": "count"}),
    "mapping of lists": lambda g: g.agg({"bmi": ["mean", "var"], "children": "sum"}),
    "named": lambda g: g.agg(n=("age", "size"), m=pd.NamedAgg("children", "mean")),
    "sum": lambda g: g[["bmi", "children"]].sum(),
}


@pytest.mark.parametrize("name", AGGREGATIONS)
@pytest.mark.parametrize("keys", [["ward"], ["ward", "event"], ["old", "ward"]])
@pytest.mark.parametrize("has_levels", [False, True])
def test_groups_equal_pandas(public, pooled, name, keys, has_levels):
    t, frame = (x.assign(old=x["age"] > 50) for x in (public.table("visits"), pooled))
    if has_levels:
        t = t.categorize("ward", WARDS)
        frame = frame.assign(ward=pd.Categorical(frame["ward"], WARDS))
    actual = AGGREGATIONS[name](t.groupby(keys)).compute()
    groups = frame.groupby(keys, observed="event" in keys)
    assert_same_statistics(actual, AGGREGATIONS[name](groups))
    assert actual["count_low"].tolist() == actual["count_high"].tolist() == groups.size().tolist()
    assert not actual["partial"].any()
    assert actual.attrs["rows"] == frame.dropna(subset="ward")["site"].value_counts().to_dict()
    assert public.last_run.rounds == 1


@pytest.mark.parametrize("has_levels", [False, True])
def test_a_groups_variance_keeps_its_digits_far_from_zero(guarded, pooled, has_levels):
    t = guarded.table("visits").assign(far=lambda t: t["age"] + 1e9)
    t = t.categorize("event", [0, 1]) if has_levels else t
    actual = t.groupby("event")["far"].var().compute()["far"]
    np.testing.assert_allclose(actual, pooled.groupby("event")["age"].var(), rtol=1e-7)


def test_counts_equal_pandas(public, pooled):
    t = public.table("visits")
    children, pairs, flags, bins = insitu.compute(
        t["children"].value_counts(),
        insitu.crosstab(t["ward"], t["age"], margins=True),
        insitu.crosstab(t["age"] > 50, t["children"].categorize([4, 3, 2, 1, 0])),
        insitu.histogram(t["bmi"], 10, (20, 30)),
    )
    assert children.counts.to_dict() == pooled["children"].value_counts().to_dict()
    assert children.low.is_monotonic_decreasing
    options = {"check_index_type": False, "check_column_type": False}
    expected = pd.crosstab(pooled["ward"], pooled["age"], margins=True)
    pd.testing.assert_frame_equal(pairs.low, expected, **options)
    pd.testing.assert_frame_equal(pairs.high, expected, **options)
    expected = pd.crosstab(pooled["age"] > 50, pooled["children"].astype("Int64"))
    expected = expected.reindex(columns=pd.Index([4, 3, 2, 1, 0], name="children"), fill_value=0)
    pd.testing.assert_frame_equal(flags.low, expected, **options)
    counts, edges = np.histogram(pooled["bmi"].dropna(), 10, (20, 30))
    assert (bins.counts.tolist(), bins.edges.tolist()) == (counts.tolist(), edges.tolist())
    assert np.histogram(t["bmi"], edges)[0].compute().counts.tolist() == counts.tolist()


def test_no_rows_give_empty_results(guarded):
    t = guarded.table("visits")
    t = t[t["age"] < 0]
    assert t.groupby("ward")["age"].mean().compute().empty
    assert insitu.crosstab(t["ward"], t["event"], margins=True).compute().low.shape == (1, 1)
    assert "0 rows" in repr(t["ward"].value_counts().compute())
    assert insitu.histogram(t["age"], [0, 1]).compute().counts.tolist() == [0]


def test_groups_of_the_pool_equal_pandas(session):
    values = np.random.default_rng(5).integers(0, 4, (200, 2))
    x = session.scatter(values)
    pairs, bins = insitu.compute(
        insitu.crosstab(x[:, 0], x[:, 1].categorize(range(4))), insitu.histogram(x[:, 0], [0, 2, 3])
    )
    assert pairs.low.to_numpy().tolist() == pd.crosstab(*values.T).to_numpy().tolist()
    assert bins.low.tolist() == np.histogram(values[:, 0], [0, 2, 3])[0].tolist()


def test_a_withheld_count_is_an_interval(declared):
    with pytest.warns(UserWarning, match="withheld small cells") as caught:
        counts = declared["key"].value_counts(sort=False).compute()
    assert counts.low.to_dict() == {"z": 0, "c": 2, "b": 10, "a": 29}
    assert counts.high.tolist() == [0, 4, 11, 29]
    assert cells(counts.counts) == [0, None, None, 29]
    assert "10 to 11" in repr(counts)
    assert "10 to 11" in counts._repr_html_()
    # The exact total would give the withheld cells away.
    assert counts.run.total_rows == 29 + 9
    is_masked = counts.run.secure_aggregation
    assert counts.rows == (dict.fromkeys("abc") if is_masked else {"a": 12, "b": 14, "c": 12})
    assert ("One or more sites" if is_masked else "a, c withheld") in str(caught[0].message)


@ignore_withheld
def test_partial_statistics_are_those_of_the_released_rows(declared, sparse):
    groups = declared.groupby("key")
    actual, sums = insitu.compute(
        groups.agg({"x": ["size", "count", "sum", "mean", "var"], "rare": "mean"}),
        groups["x"].sum(),
    )
    released = pd.concat([sparse["b"], sparse["c"]]).groupby("key")
    wanted = released["x"].agg(["sum", "mean", "var"]).loc["b"]
    np.testing.assert_allclose(actual["x"].loc["b", wanted.index].astype(float), wanted)
    assert cells(actual["x"].loc["c"]) == [None] * 5
    assert cells(actual["x", "size"]) == cells(actual["x", "count"]) == [0, None, None, 29]
    assert actual.loc["a", ("rare", "mean")] == pytest.approx(released["rare"].mean()["a"])
    assert actual["partial"].tolist() == [False, True, True, True]
    assert cells(sums["x"]) == cells(actual["x", "sum"]) == [0, None, wanted["sum"], 78 + 45 + 36]


@ignore_withheld
@pytest.mark.parametrize("has_levels", [False, True])
def test_a_count_stays_exact_beside_a_withheld_sum(session, has_levels):
    t = session.table("t")
    t = t.assign(key="a", some=lambda t: np.where(t["x"] > 1, 1, np.nan), zero=0)
    t = t.categorize("key", ["a"]) if has_levels else t
    actual = t.groupby("key").agg({"some": "count", "zero": "sum", "rare": "sum"}).compute()
    assert actual.loc["a"].tolist() == [40, 0, 30, 43, 43, True]


@ignore_withheld
def test_without_levels_a_withheld_key_stays_at_its_site(session):
    t = session.table("t")
    counts, means = insitu.compute(t["key"].value_counts(), t.groupby("key")["rare"].mean())
    assert (counts.low.to_dict(), counts.high.tolist()) == ({"a": 29, "b": 9}, [29, 11])
    assert counts.unlisted == 4
    assert "not listed" in repr(counts)
    assert means["rare"].tolist() == pytest.approx([30 / 17, 0])
    assert means["partial"].all()


@ignore_withheld
@pytest.mark.parametrize("levels", [{}, {"key": "abc"}, {"key": "abc", "odd": [0, 1]}])
def test_a_crosstabs_intervals_hold_the_pooled_counts(session, sparse, levels):
    t = session.table("t")
    for name, names in levels.items():
        t = t.categorize(name, list(names))
    table = insitu.crosstab(t["key"], t["odd"], margins=True).compute()
    frame = pd.concat(sparse.values(), ignore_index=True)
    true = pd.crosstab(frame["key"], frame["odd"], margins=True)
    assert table.low.index.tolist() == [*("abc" if levels else "ab"), "All"]
    true = true.loc[table.low.index].to_numpy()
    low, high, partial = (x.to_numpy() for x in (table.low, table.high, table.partial))
    assert ((low <= true) & (true <= high)).all()
    assert (low == true)[~partial].all()
    assert partial[1:].all()
    assert not partial[0, :2].any()


@ignore_withheld
def test_a_fine_grid_does_not_show_where_the_withheld_rows_are(session):
    t = session.table("t", sites=["a"])
    x = np.where(t["key"] == "a", 0, t["x"])
    coarse, fine = insitu.compute(*(insitu.histogram(x, bins, (0, 100)) for bins in (10, 100)))
    assert coarse.high.tolist() == [12, 3] + [0] * 8
    assert (fine.low.tolist(), fine.high.tolist()) == ([12] + [0] * 99, [12] + [2] * 99)


def test_mostly_small_cells_are_refused(guarded):
    t = guarded.table("visits")
    for lazy in (
        insitu.histogram(t["id"], 500, (1000, 1500)),
        t["id"].value_counts(),
        t.groupby("id")["age"].mean(),
    ):
        with pytest.raises(insitu.PolicyError) as caught:
            lazy.compute()
        assert caught.value.rule == "cells"
    with pytest.raises(insitu.PolicyError, match="min_rows"):
        insitu.histogram(t["id"], [1000, 1004]).compute()


def test_secure_aggregation_asks_for_levels(cluster):
    with (
        insitu.connect(cluster.address, secure_aggregation=True) as masked,
        pytest.raises(insitu.PolicyError, match="declared levels"),
    ):
        masked.table("t")["key"].value_counts().compute()


@ignore_withheld
def test_a_histogram_hatches_what_was_withheld(session):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    bins = insitu.histogram(session.table("t")["x"], [1, 7, 13, 19]).compute()
    ax = bins.plot(figure.subplots())
    bars = [(bar.get_x(), bar.get_y(), bar.get_height(), bar.get_hatch()) for bar in ax.patches]
    assert bars == [(1, 0, 18, None), (7, 0, 18, None), (13, 0, 5, None), (13, 5, 2, "///")]
    assert ax.get_xlabel() == "x"


@pytest.mark.parametrize(
    "use",
    [
        lambda t: t["key"].value_counts(),
        lambda t: t["key"].dropna().value_counts(),
        lambda t: insitu.crosstab(t["odd"], t["key"]),
        lambda t: t.groupby("key")["x"].sum(),
        lambda t: t.groupby(["odd", "key"])["x"].sum(),
        lambda t: t.groupby(["key", "odd"]).size(),
    ],
)
def test_an_undeclared_level_is_an_error_without_the_value(session, use):
    t = session.table("t").replace({"key": {"c": "secret"}}).categorize("key", ["a", "b"])
    with pytest.raises(insitu.DataError, match=r"`key`.*not among the levels") as caught:
        use(t).compute()
    assert "secret" not in str(caught.value)


def test_a_table_shows_its_columns_and_levels_in_a_notebook(session):
    t = session.table("t").categorize("key", ["a", "<b>"], reference="<b>")
    shown = t.rename(columns={"key": "k"})._repr_html_()
    assert "<td>k</td><td>string</td><td>a, &lt;b&gt; (reference)</td>" in shown
    assert "no_such" in session.table("no_such")._repr_html_()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda t: t.categorize("key", ["a", "a"]), "twice"),
        (lambda t: t.categorize("key", ["a"], reference="b"), "reference"),
        (lambda t: t.categorize("key", {"a", "b"}), "order"),
        (lambda t: t.categorize("key", ["a", None]), "None"),
        (lambda t: t.categorize("x", ["a"]), "`x`"),
        (lambda t: t.rename(columns={"x": "key"}), "two columns"),
        (lambda t: t["key"].replace(1, 2), "holds text"),
        (lambda t: t["key"].replace({"a": 1, "b": "c"}), "all numbers or all text"),
        (lambda t: t["x"].replace([1, 2], [3]), "one new value"),
        (lambda t: t["x"].map(str), "mapping"),
        (lambda t: t["x"].dt.year, "dates"),
        (lambda t: t["x"].dt.days, "difference of two dates"),
        (lambda t: insitu.crosstab(t["x"], "key"), "lazy columns"),
        (lambda t: insitu.cut(t["x"], 3), "edges"),
        (lambda t: insitu.cut(t["x"], [1, 1, 2]), "rise"),
        (lambda t: insitu.cut(t["x"], [1, 2], labels=["a", "b"]), "label"),
        (lambda t: insitu.histogram(t["x"]), "range"),
        (lambda t: insitu.histogram(t[["x"]].to_array(), [0, 1]), "vector"),
        (lambda t: insitu.crosstab(t["key"], t[t["x"] > 1]["odd"]), "rows"),
        (lambda t: t.groupby("key")["x"].agg("median"), "median"),
        (lambda t: t.groupby("key").agg(partial=("x", "sum")), "two columns"),
        (lambda t: t.groupby("odd")["key"].mean(), "`key`"),
    ],
)
def test_a_wrong_call_names_its_fault(session, call, words):
    with pytest.raises((insitu.PlanError, insitu.DataError), match=words):
        call(session.table("t")).compute()


@ignore_withheld
def test_the_manual_runs(guarded):
    pytest.importorskip("matplotlib").use("Agg")
    blocks = manual_support.blocks("docs/tables.md", "python")
    names = {"s": guarded}
    exec("\n".join(blocks), names)
    assert names["units"].counts["skin"] == 0


def test_a_habit_from_pandas_is_told_what_to_write(guarded):
    table = guarded.table("visits")
    with pytest.raises(AttributeError, match=r"'describe'; use insitu\.stats\.describe"):
        table.describe()
    with raises_at_next_line(insitu.PlanError, "insitu.stats.quantile"):
        np.median(table["age"])
    with raises_at_next_line(insitu.PlanError, "assign() the key"):
        table.groupby(table["age"] > 50)
    with raises_at_next_line(insitu.PlanError, "lazy value"):
        pd.cut(table["age"], [0, 50, 100])
