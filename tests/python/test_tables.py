"""Tables keep their columns' types and missing cells, and agree with pandas."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import insitu
from support import PUBLIC, assert_same, raises_at_next_line, write_sites


def assert_same_frame(actual, pooled):
    """Integer and text columns come back in pandas' nullable types."""
    nullable = {"i": "Int64", "b": "boolean", "O": "string", "f": "float64"}
    dtypes = {name: nullable[dtype.kind] for name, dtype in pooled.dtypes.items()}
    expected = pooled.reset_index(drop=True).astype(dtypes)
    pd.testing.assert_frame_equal(actual, expected)


def test_a_public_table_comes_back_in_order_of_site_name(public, visits):
    table = public.table("visits")
    assert table.columns == list(visits.columns)
    assert "age" in table
    assert_same_frame(table.compute(), visits)


def test_a_string_filter(guarded, visits):
    table = guarded.table("visits")
    for ward in ("heart", "größe"):
        chosen = table[table["ward"] == ward]
        assert chosen["age"].sum().compute() == visits[visits["ward"] == ward]["age"].sum()
    assert table[table["ward"] == "none"].count() == 0


def test_missing_text_equals_nothing(public, visits):
    ward = public.table("visits")["ward"]
    assert ward.dtype == object
    masks = [
        ward.isna(),
        ward.notna(),
        ward != "eye",
        ward.isin(["eye", "lung"]),
        ward.isin([None]),
    ]
    cells = visits["ward"].to_numpy(object, na_value=None)
    missing = visits["ward"].isna().to_numpy()
    expected = [missing, ~missing, cells != "eye", np.isin(cells, ["eye", "lung"]), missing]
    for actual, wanted in zip(insitu.compute(*masks), expected, strict=True):
        assert_same(actual, wanted)
    assert ward.compute().tolist() == cells.tolist()


def test_a_nullable_integer_is_nan_in_arrays(guarded, visits):
    table = guarded.table("visits")
    children = table["children"]
    assert children.dtype == np.float64
    assert np.isnan(children.sum().compute())
    assert np.nansum(children).compute() == visits["children"].sum()
    assert table.dropna("children").count() == visits["children"].count()


def test_select_filter_dropna_and_assign_chain_as_in_pandas(public, visits):
    def study(table):
        table = table.dropna(subset=["bmi", "ward"])
        table = table[(table["age"] >= 40) & (table["event"] == 1)]
        table = table.assign(obese=table["bmi"] >= 30, one=1, bmi=lambda t: t["bmi"] * 2)
        return table[["ward", "obese", "children", "bmi", "one"]]

    assert_same_frame(study(public.table("visits")).compute(), study(visits))


def test_dropna_looks_at_every_column_unless_told(public, visits):
    table = public.table("visits")
    assert table.dropna().count() == len(visits.dropna())
    assert table.dropna([]).count() == len(visits)
    assert type(table.count()) is int


def test_to_array_follows_the_order_of_the_names(public, visits):
    names = ["children", "age", "bmi"]
    array = public.table("visits")[names].to_array()
    assert (array.shape, array.ndim, array.dtype) == ((None, 3), 2, np.float64)
    assert_same(array.compute(), visits[names].to_numpy(float, na_value=np.nan), ulps=0)


def test_sites_can_be_chosen_or_excluded(guarded, visits):
    counts = visits["site"].value_counts()
    assert (
        guarded.table("visits", sites=["south", "east"]).count() == counts.sum() - counts["north"]
    )
    assert guarded.last_run.sites == ["east", "south"]
    assert guarded.table("visits", exclude="east").count() == counts.sum() - counts["east"]
    assert guarded.last_run.rows == {"north": counts["north"], "south": counts["south"]}


@pytest.mark.parametrize(
    "choice", [{"sites": ["nowhere"]}, {"exclude": ["nowhere"]}, {"sites": []}]
)
def test_an_unknown_site_or_no_site_is_an_error(guarded, choice):
    with raises_at_next_line((insitu.PlanError, insitu.DataError), *next(iter(choice.values()))):
        guarded.table("visits", **choice).count()


@pytest.mark.parametrize("keys", ["ward", ["event", "site"]])
def test_group_sums_equal_pandas(guarded, visits, keys):
    sums = guarded.table("visits").groupby(keys)[["children", "bmi"]].sum().compute()
    groups = visits.groupby(keys)
    expected = groups[["children", "bmi"]].sum()
    assert list(sums.columns) == ["children", "bmi", "count_low", "count_high", "partial"]
    assert sums.index.tolist() == expected.index.tolist()
    assert sums.index.names == expected.index.names
    assert sums["children"].dtype == "Int64"
    assert sums["children"].tolist() == expected["children"].tolist()
    np.testing.assert_allclose(sums["bmi"], expected["bmi"], rtol=1e-13)
    assert sums["count_low"].tolist() == sums["count_high"].tolist() == groups.size().tolist()
    assert not sums["partial"].any()


def test_groupby_sums_every_other_column_unless_told(public, visits):
    sums = public.table("visits")[["event", "age"]].groupby("event").sum().compute()
    assert sums["age"].tolist() == visits.groupby("event")["age"].sum().tolist()


def test_a_withheld_cell_makes_the_count_an_interval_and_warns(tmp_path):
    frames = {
        "north": pd.DataFrame({"key": ["a"] * 10 + ["b"] * 2 + ["secret"], "x": 1}),
        "south": pd.DataFrame({"key": ["a"] * 6 + ["b"] * 5, "x": 10}),
    }
    with insitu.local_cluster(write_sites(tmp_path, "t", frames)) as cluster:
        grouped = cluster.connect().table("t").groupby("key")["x"].sum()
        with pytest.warns(UserWarning, match="north") as caught:
            sums = grouped.compute()
    assert caught[0].filename == __file__
    assert sums.index.tolist() == ["a", "b"]
    assert sums.loc["a"].tolist() == [70, 16, 16, False]
    assert sums.loc["b"].tolist() == [50, 5, 7, True]


def test_parquet_types_survive_the_trip(tmp_path):
    large = 2**53 + 1
    columns = {
        "integer": pa.array([large, None, large]),
        "small": pa.array([1, 2, None], pa.int8()),
        "flag": pa.array([True, None, False]),
        "text": pa.array(["", None, "é"]),
        "day": pa.array([datetime.date(1961, 4, 12), None, datetime.date(2400, 1, 1)]),
        "moment": pa.array([None, 1, 86_400_000_001], pa.timestamp("us")),
        "real": pa.array([0.5, None, -1], pa.float32()),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    with insitu.local_cluster({"a": {"t": tmp_path / "t.parquet"}}, policy=PUBLIC) as cluster:
        table = cluster.connect().table("t")
        frame = table.compute()
        sums = table.assign(key=0).groupby("key")["integer"].sum().compute()
        assert table[table["flag"]].count() == 1
    expected = {
        "integer": pd.array([large, None, large], "Int64"),
        "small": pd.array([1, 2, None], "Int64"),
        "flag": pd.array([True, None, False], "boolean"),
        "text": pd.array(["", None, "é"], "string"),
        "day": np.array(["1961-04-12", "NaT", "2400-01-01"], "datetime64[s]"),
        "moment": np.array(["NaT", 1, 86_400_000_001], "datetime64[us]"),
        "real": [0.5, np.nan, -1],
    }
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected))
    assert sums["integer"].tolist() == [2 * large]


def test_dataset_options_and_relative_paths(tmp_path, monkeypatch):
    (tmp_path / "north.csv").write_text("chol,age\n200,50\n0,60\n")
    (tmp_path / "südlich 🏥.data").write_text("70,?\n0,0\n")
    monkeypatch.chdir(tmp_path)
    south = {"path": "südlich 🏥.data", "columns": ["age", "chol"]}
    south["missing"] = {"chol": [0], "*": ["?"]}
    sites = {"north": {"t": "north.csv"}, "south": {"t": south}, "idle": {}}
    with insitu.local_cluster(sites, policy=PUBLIC) as cluster:
        values = cluster.connect().table("t")[["age", "chol"]].to_array().compute()
    assert_same(values, np.array([[50, 200], [60, 0], [70, np.nan], [0, np.nan]]))


def test_datasets_lists_schemas_and_policies(guarded, worker):
    datasets = guarded.datasets()
    assert [(d.site, d.name) for d in datasets] == [
        (s, "visits") for s in ("east", "north", "south")
    ]
    first = datasets[0]
    kinds = [first.columns[name] for name in ("age", "bmi", "children", "ward")]
    assert kinds == ["integer", "float", "integer", "string"]
    assert first.policy == {"mode": "aggregate", "min_rows": 10, "min_cell": 3, "allow": []}
    assert first.problem is None
    assert [(d.name, d.columns) for d in worker.datasets()] == [("visits", first.columns)]


def test_wrong_uses_of_a_table_are_clear(public):
    table = public.table("visits")
    with raises_at_next_line(insitu.PlanError, "mask"):
        table[np.ones(5, bool)]
    with raises_at_next_line(insitu.PlanError, "index"):
        table[:10]
    with raises_at_next_line(insitu.PlanError, "assign"):
        table["x"] = 1
    with raises_at_next_line(insitu.PlanError, "table.count()"):
        len(table)
    with raises_at_next_line(insitu.PlanError, "compare a column"):
        table[table == 0]
    with raises_at_next_line(insitu.PlanError):
        table[table["age"]].count()
    with raises_at_next_line((insitu.PlanError, insitu.DataError), "ward"):
        table.to_array().sum().compute()


def test_pooled_and_single_site_results_share_a_job(guarded, visits):
    pooled, north, others = insitu.compute(
        guarded.table("visits")["age"].mean(),
        guarded.table("visits", sites=["north"])["age"].mean(),
        guarded.table("visits", exclude=["north"])["age"].mean(),
    )
    is_north = visits["site"] == "north"
    assert_same(pooled, visits["age"].mean())
    assert_same(north, visits["age"][is_north].mean())
    assert_same(others, visits["age"][~is_north].mean())
    assert guarded.last_run.rounds == 1


def test_a_key_beyond_int64_does_not_wrap(public):
    table = public.table("visits")
    keyed = table.assign(key=(table["event"] * 1e19).astype(np.uint64))
    with pytest.raises(insitu.PlanError, match="out of bounds for int64"):
        keyed.groupby("key")["age"].sum().compute()


def test_times_with_and_without_a_zone_are_not_pooled(tmp_path):
    frames = {
        "a": pd.DataFrame({"at": ["2020-01-01T10:00:00"], "x": [1]}),
        "b": pd.DataFrame({"at": ["2020-01-01T10:00:00+02:00"], "x": [2]}),
    }
    with insitu.local_cluster(write_sites(tmp_path, "t", frames), policy=PUBLIC) as cluster:
        table = cluster.connect().table("t")
        assert table.columns == ["at", "x"]
        assert table["x"].sum().compute() == 3
        with pytest.raises(insitu.DataError, match="at a but timestamps with a time zone at b"):
            table.groupby("at").sum().compute()
