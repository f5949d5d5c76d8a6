"""The pool's local files, with pyarrow as the oracle."""

import datetime
import decimal
import gzip
import os
import resource
import stat

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import insitu
from insitu import _pool_data
from pool_file_support import data_error, interrupt_a_write
from support import wait_until

MOMENT = datetime.datetime(1969, 12, 31, 23, 59, 58, 123000)
KEPT_TYPES = pa.table(
    {
        "bool": [True, None, False],
        **{
            name: pa.array([np.iinfo(name).min, None, min(np.iinfo(name).max, 2**63 - 1)], name)
            for name in [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
        },
        **{
            name: pa.array(np.array([0.1, 0, -np.inf], name), mask=np.array([False, True, False]))
            for name in ("float16", "float32", "float64")
        },
        "text": ["größe", None, ""],
        "large": pa.array(["a" * 999, None, "b"], pa.large_string()),
        "day": [MOMENT.date(), None, datetime.date(9999, 12, 31)],
        **{unit: pa.array([MOMENT, None, MOMENT], pa.timestamp(unit)) for unit in ("ms", "ns")},
        "zoned": pa.array([MOMENT, None, MOMENT], pa.timestamp("us", "Europe/Berlin")),
        "nothing": pa.nulls(3),
    }
)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return tmp_path_factory.mktemp("lake")


@pytest.fixture(scope="module")
def cluster(lake):
    options = {"pool_roots": [lake], "pool_threshold_kb": 0, "pool_memory_mb": 16, "threads": 1}
    with insitu.local_cluster({}, pool=2, **options) as running:
        yield running


@pytest.fixture
def s(cluster):
    with cluster.connect() as session:
        yield session


@pytest.fixture
def folder(lake, tmp_path):
    (lake / tmp_path.name).mkdir()
    return lake / tmp_path.name


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def read_arrow(session, path):
    """As insitu.spark has a partition read."""
    files = _pool_data.Files(path, _pool_data.file_options("arrow", None))
    return _pool_data.open_table(session._coordinator, files, None)


@pytest.mark.parametrize("stored_as", ["parquet", "arrow"])
def test_columns_are_written_with_the_types_they_were_read_with(s, folder, stored_as):
    price = pa.array([decimal.Decimal("-12.30"), None, decimal.Decimal("0.07")])
    table = KEPT_TYPES.append_column("price", price).append_column("list", [[[1], [], None]])
    if stored_as == "parquet":
        pq.write_table(table, folder / "in")
        t = s.read_parquet(folder / "in")
    else:
        with pa.ipc.new_file(folder / "in", table.schema) as writer:
            writer.write_table(table, max_chunksize=2)
        t = read_arrow(s, folder / "in")
    with data_error("`list`"):
        t.write_parquet(folder / "out")
    assert t[t.columns[:-1]].write_parquet(folder / "out") == 3
    expected = KEPT_TYPES.append_column("price", [[-12.3, None, 0.07]])
    assert pq.read_table(folder / "out").equals(expected)
    assert sorted(os.listdir(folder)) == ["in", "out"]
    assert sorted(os.listdir(folder / "out")) == ["_SUCCESS", "part-00000.parquet"]


def test_sparks_timestamps_are_written_in_a_unit_that_spark_reads(s, folder):
    table = pa.table({"until": [MOMENT, datetime.datetime(9999, 12, 31)]})
    pq.write_table(table, folder / "in", use_deprecated_int96_timestamps=True, store_schema=False)
    s.read_parquet(folder / "in").write_parquet(folder / "out")
    assert pq.read_table(folder / "out").equals(table)


def test_a_row_group_too_wide_to_keep_open_is_read_exactly(s, folder):
    values = np.random.default_rng(1).normal(size=(150_000, 24))
    values[::11, ::5] = np.nan
    pd.DataFrame(values).rename(columns=str).to_parquet(folder / "wide.parquet")
    np.testing.assert_array_equal(s.read_parquet(folder).to_array().compute(), values)


def test_folders_named_by_their_values_give_columns(s, folder):
    table = pa.table(
        {
            "x": [1.0, 2.0, 3.0, 4.0],
            "year": [2023, 2024, None, 2024],
            "_ward": ["a/b c", "7", "7", "größe"],
            "day": [datetime.date(2024, 2, day) for day in (1, 1, 2, 29)],
        }
    )
    pq.write_to_dataset(table, folder, partition_cols=["year", "_ward", "day"])
    s.read_parquet(folder).write_parquet(folder / ".out")
    assert pq.read_table(folder / ".out").sort_by("x").equals(table)
    assert np.nansum(s.read_parquet(folder / "**/*.parquet")["year"]).compute() == 6071
    assert s.read_parquet(folder / "year=2024").columns == ["x", "_ward", "day"]


def test_csv_files_may_differ_in_form_and_in_width(s, folder):
    (folder / "a.csv").write_text("x,note\n1,\n2,\n")
    (folder / "b.csv.gz").write_bytes(gzip.compress("note;x\r\nü;3,5\r\n".encode("utf-16")))
    (folder / "c.csv").write_text("x,note\n")
    frame = s.read_csv(folder).compute()
    assert frame["x"].tolist() == [1, 2, 3.5]
    assert frame["note"].fillna("none").tolist() == ["none", "none", "ü"]
    (folder / "d.csv").write_text("x,note\n1,a\n2,b\n3,c,d\n")
    with data_error(f"{folder}/d.csv:4", "ragged"):
        s.read_csv(folder)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["NA", "DE"], ["NA", "DE"]),
        (["12345", "01234"], ["12345", "01234"]),
        (["V27", "2.50", "true", "2020-01-01"], ["V27", "2.50", "true", "2020-01-01"]),
        (["true", "7"], ["true", "7"]),
        (["2020-01-01", "2020-01-01T10:00Z"], ["2020-01-01", "2020-01-01T10:00Z"]),
        (["NA", "1", "2.5"], [None, 1, 2.5]),
        (
            ["2020-01-01", "2020-01-02 10:00"],
            [datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 2, 10)],
        ),
    ],
)
def test_csv_files_are_typed_as_if_they_were_one(s, folder, cells, expected):
    for i, cell in enumerate(cells):
        (folder / f"{i}.csv").write_text(f"x,n\n{cell},1\n")
    s.read_csv(folder).write_parquet(folder / ".out")
    assert pq.read_table(folder / ".out")["x"].to_pylist() == expected


def test_csv_files_must_agree_on_the_decimal_mark(s, folder):
    (folder / "a.csv").write_text("x;y\n1.234;0,5\n")
    (folder / "b.csv").write_text("x,y\n1.234,1\n")
    with data_error(folder / "a.csv", folder / "b.csv", "`decimal`"):
        s.read_csv(folder)
    assert s.read_csv(folder, decimal=",").to_array().compute().tolist() == [[1234, 0.5], [1234, 1]]


def test_copies_in_a_folder_are_not_counted_twice(s, folder):
    for name in ("a.csv", "a.csv.bak", "a.csv~", "a.csv.ORIG"):
        (folder / name).write_text("x\n1\n")
    assert s.read_csv(folder).count() == 1
    (folder / "a.csv.gz").write_bytes(gzip.compress(b"x\n1\n"))
    with data_error(folder / "a.csv.gz", "copy"):
        s.read_csv(folder)
    assert s.read_csv([folder / "*.csv", folder / "*.gz"]).count() == 2


def test_numbered_files_are_read_in_order_of_number(s, folder):
    for i in range(12):
        put(folder / f"plain/part.{i}.parquet", x=[i])
        put(folder / f"zeros/part-{i:05}.parquet", x=[i])
    assert s.read_parquet(folder)["x"].compute().tolist() == 2 * list(range(12))


@pytest.mark.parametrize("missing", [[-99, "none"], {"y": [-99, "none"]}])
def test_missing_covers_the_columns_of_folders(s, folder, missing):
    for value in (-99, 1, "none"):
        put(folder / f"y={value}/a.parquet", x=[5])
    put(folder / "y=2/a.parquet", x=[5, 5], y=[-99, 2])
    y = s.read_parquet(folder, missing=missing)["y"].compute()
    np.testing.assert_array_equal(y, [np.nan, 1, np.nan, 2, np.nan])


def test_folders_that_spell_a_number_differently_stay_apart(s, folder):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "z": ["01", "1", "+1", "007"]})
    frame.to_parquet(folder, partition_cols=["z"])
    read = s.read_parquet(folder).compute().sort_values("x")
    assert read.to_dict("list") == frame.to_dict("list")


def test_the_row_labels_of_pandas_are_not_data(s, folder):
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0, 4.0]})
    frame.iloc[[0, 2, 3]].to_parquet(folder / "a.parquet")
    frame.to_parquet(folder / "b.parquet")
    np.testing.assert_array_equal(
        s.read_parquet(folder).to_array().compute(), pd.read_parquet(folder)
    )
    frame.set_axis(pd.Index([7, 5, 9, 1], name="id")).to_parquet(folder / "named")
    assert s.read_parquet(folder / "named").columns == ["x", "id"]


def test_a_pattern_without_a_match_is_named(s, folder):
    put(folder / "a.parquet", x=[1])
    with data_error(folder / "*.pq", "no file matches"):
        s.read_parquet([folder / "a.parquet", folder / "*.pq"])


def test_paths_outside_the_roots_are_refused(s, lake, folder):
    sibling = lake.with_name(lake.name + "-private")
    put(sibling / "a.parquet", x=[1])
    (folder / "link").symlink_to(sibling)
    for path in (sibling, f"../{sibling.name}", folder / "link"):
        with data_error(path, "outside the pool's roots", lake):
            s.read_parquet(f"{path}/a.parquet")
        with data_error(path, "outside the pool's roots"):
            s.scatter(np.ones(3)).write_parquet(path, overwrite=True)
    assert os.listdir(sibling) == ["a.parquet"]


@pytest.mark.parametrize("other", [{"x": ["one"]}, {"y": [1]}, {"x": [1], "y": [1]}])
def test_files_whose_schemas_differ_are_named(s, folder, other):
    with data_error(put(folder / "a.parquet", x=[1]), put(folder / "b.parquet", **other), "differ"):
        s.read_parquet(folder)


def test_files_of_several_widths_are_written_in_the_widest(s, folder):
    put(folder / "in/a.parquet", x=pa.array([1], "int8"), y=pa.array([0.5], "float32"))
    put(folder / "in/b.parquet", x=[2**40], y=[0.1])
    s.read_parquet(folder / "in").write_parquet(folder / "out")
    assert pq.read_table(folder / "out").to_pydict() == {"x": [1, 2**40], "y": [0.5, 0.1]}


def test_a_damaged_file_is_named_and_nothing_is_written(s, folder):
    put(folder / "in/a.parquet", x=np.arange(9999.0))
    bad = put(folder / "in/b.parquet", x=np.arange(9999.0))
    good = bad.read_bytes()
    for damaged, reason in [(good[:-9], "truncated"), (b"", "empty")]:
        bad.write_bytes(damaged)
        with data_error(bad, reason):
            s.read_parquet(folder / "in")
    bad.write_bytes(good[:4] + b"\xff" * 99 + good[103:])
    t = s.read_parquet(folder / "in")
    with data_error(bad, "corrupt"):
        t.write_parquet(folder / "out")
    wait_until(lambda: os.listdir(folder) == ["in"])


def test_a_file_that_changes_after_opening_is_named(s, folder):
    t = s.read_parquet(put(folder / "a.parquet", x=[1.0, 2.0]))
    assert t["x"].sum().compute() == 3
    with data_error(put(folder / "a.parquet", x=[1.0, 2.0, 4.0]), "changed"):
        t.write_parquet(folder / "out")
    wait_until(lambda: os.listdir(folder) == ["a.parquet"])
    assert s.read_parquet(folder)["x"].sum().compute() == 7


def test_a_folder_is_overwritten_with_what_is_read_from_it(s, folder):
    for i in range(12):
        put(folder / f"part.{i}.parquet", x=[i, i + 100])
    t = s.read_parquet(folder)
    with data_error(folder, "exists", "overwrite"):
        t.write_parquet(folder)
    t[t["x"] < 11].write_parquet(folder, overwrite=True)
    assert pq.read_table(folder)["x"].to_pylist() == list(range(11))
    assert s.read_parquet(folder)["x"].compute().tolist() == list(range(11))


@pytest.mark.parametrize("name", ["customers.parquet", "part.parquet", "partners.parquet"])
def test_a_folder_of_separate_tables_is_not_overwritten(s, folder, name):
    with data_error(put(folder / name, x=[1]).name, "table of its own"):
        s.scatter(np.ones(3)).write_parquet(folder, overwrite=True)
    assert os.listdir(folder) == [name]
    (folder / "_SUCCESS").touch()
    assert s.scatter(np.ones(3)).write_parquet(folder, overwrite=True) == 3


def test_a_folder_is_not_overwritten_through_a_link_to_it(s, folder):
    old = put(folder / "v1/part-0.parquet", x=[1])
    (folder / "latest").symlink_to("v1")
    with data_error(folder / "latest", "link", folder / "v1"):
        s.scatter(np.ones(3)).write_parquet(folder / "latest", overwrite=True)
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("mode", [0o700, 0o2770])
def test_an_overwritten_folder_keeps_its_mode_and_group(s, folder, mode):
    out = put(folder / "out/part-0.parquet", x=[1]).parent
    group = 4321 if os.getuid() == 0 else max([os.getgid(), *os.getgroups()])
    os.chown(out, -1, group)
    out.chmod(mode)
    s.scatter(np.ones(3)).write_parquet(out, overwrite=True)
    assert (stat.S_IMODE(out.stat().st_mode), out.stat().st_gid) == (mode, group)


def test_a_write_under_a_read_only_root_names_the_writable_ones(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    roots = [{"path": str(first)}, {"path": str(second), "write": True}]
    with (
        insitu.local_cluster({}, pool=1, pool_roots=roots) as cluster,
        cluster.connect() as s,
        data_error(first / "out", "read-only", f"writable roots are {second}"),
    ):
        s.scatter(np.ones(3)).write_parquet("out")


def test_a_full_disk_is_named_and_the_old_folder_stays(cluster, s, folder):
    put(folder / "out/part-7.parquet", x=[1])
    rows = s.random((100_000, 4), seed=1)
    pids = [worker.pid for worker in cluster.workers.values()]
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (100_000, usual[1]))
        with data_error(folder / "out", "File too large"):
            rows.write_parquet(folder / "out", overwrite=True)
    finally:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    wait_until(lambda: os.listdir(folder) == ["out"])
    assert os.listdir(folder / "out") == ["part-7.parquet"]
    assert rows.write_parquet(folder / "out", overwrite=True) == 100_000


def test_a_cancelled_write_leaves_nothing(s, folder):
    interrupt_a_write(s, folder / "out", lambda: any(folder.glob(".insitu-*/file-*")))
    wait_until(lambda: os.listdir(folder) == [])
