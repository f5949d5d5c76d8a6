"""Sites' files in every format and under harmonising settings, against pandas and pyarrow."""

import gzip
import json
import os
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

import insitu
from cli_support import assert_fails, cli, cli_json
from support import PUBLIC, ROOT

SHARED = ROOT.parent / "shared/data"
SPECTRUM = SHARED / "csv/csv-spectrum"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is absent")

ROWS = 60
_random = np.random.default_rng(3)
CLEAN = pd.DataFrame(
    {
        "age": _random.integers(18, 90, ROWS),
        "body_mass": np.where(np.arange(ROWS) % 7 == 3, np.nan, _random.normal(80, 9, ROWS)),
        "ward": _random.choice(["eye", "größe", "lung, upper"], ROWS),
        "seen": pd.to_datetime(19_000 + _random.integers(0, 900, ROWS), unit="D").date,
        "year": np.repeat([2023, 2024], ROWS // 2),
    }
)
TABLE = pa.Table.from_pandas(CLEAN)


def write_csv(path, frame=CLEAN, above="", codec="utf-8", **options):
    data = (above + frame.to_csv(index=False, **options)).encode(codec)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def write_stream(path, table):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=25)
    return path


def write_parts(folder, *tables):
    folder.mkdir()
    for number, table in zip([2, 10], tables, strict=False):
        pq.write_table(table, folder / f"part-{number}.parquet")
    return folder


def saved_forms(folder):
    """By name, the options of datasets that all hold CLEAN."""
    coded = pa.Table.from_pandas(CLEAN.astype({"ward": "category"}))
    feather.write_feather(coded, folder / "t.feather", chunksize=25)
    for form in ["parquet", "arrow"]:
        ds.write_dataset(
            TABLE, folder / form, format=form, partitioning=["year"], partitioning_flavor="hive"
        )
    narrow = pa.Table.from_pandas(CLEAN[CLEAN.columns[::-1]].astype({"age": "int8"}))
    parts = write_parts(folder / "parts", narrow[:20], coded[20:])
    (parts / "_SUCCESS").touch()
    (parts / "README.md").write_text("An export")
    units = pd.concat([pd.DataFrame([{"age": "years", "body_mass": "kg"}]), CLEAN.astype(object)])

    local = pd.DataFrame(
        {
            "Datum": [f"{day:%d.%m.%Y}" for day in CLEAN.seen],
            "Station": CLEAN.ward.map({"eye": 1, "größe": 2, "lung, upper": 3}),
            "Gewicht (g)": (CLEAN.body_mass * 1000).fillna(-99),
            "year": CLEAN.year - 2000,
            "age": [f"{age:03}" for age in CLEAN.age],
        }
    )
    local.to_parquet(folder / "local.parquet")
    CLEAN.to_csv(folder / "indexed.csv")
    harmonising = {
        "rename": {"Datum": "seen", "Station": "ward", "Gewicht (g)": "body_mass"},
        "missing": {"body_mass": [-99]},
        "codes": {"ward": {np.int64(1): "eye", 2: "größe", 3: "lung, upper", 9: np.nan}},
        "dates": {"seen": "%d.%m.%Y"},
        "types": {"age": "integer"},
        "units": {"body_mass": {"scale": 0.001}, "year": {"offset": 2000}},
    }
    return {
        "semicolons": write_csv(folder / "a.csv", sep=";", decimal=",", lineterminator="\r\n"),
        "utf16": write_csv(folder / "b.txt", codec="utf-16", sep="\t", na_rep="#N/A"),
        "windows": {"path": write_csv(folder / "c.csv", codec="cp1252"), "encoding": "cp1252"},
        "titled": write_csv(folder / "d.csv.gz", above="Export,,,,\nWard:,all,,,\n\n"),
        "capitals": write_csv(
            folder / "e.csv", header=[" AGE", "Body Mass", "Ward", "SEEN", "Year"]
        ),
        "indexed": folder / "indexed.csv",
        "reordered": write_csv(folder / "f.csv", CLEAN[CLEAN.columns[::-1]], codec="utf-8-sig"),
        "units": {"path": write_csv(folder / "g.csv", units), "unit_rows": 1},
        "feather": folder / "t.feather",
        "stream": write_stream(folder / "t.arrows", coded),
        "parquet_folder": folder / "parquet",
        "arrow_folder": folder / "arrow",
        "parts": parts,
        "harmonised_csv": {
            "path": write_csv(folder / "h.csv", local, sep=";", decimal=","),
            **harmonising,
        },
        "harmonised_parquet": {"path": folder / "local.parquet", **harmonising},
        "harmonised_folder": {
            "path": write_parts(folder / "local", *(pa.table(local)[i : i + 30] for i in [0, 30])),
            **harmonising,
        },
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("site_files")


@pytest.fixture(scope="module")
def forms(folder):
    return saved_forms(folder)


@pytest.fixture(scope="module")
def session(folder, forms):
    north = dict.fromkeys(forms, write_csv(folder / "clean.csv"))
    south = dict(forms)
    north["cases"] = write_csv(folder / "t.csv", pd.DataFrame({"t": [1], "T": [2]}))
    south["cases"] = write_csv(folder / "u.csv", pd.DataFrame({"t": [3]}))
    south["undeclared"] = write_csv(
        folder / "v.csv", pd.DataFrame({"seen": ["01/02/2024", "03/04/2024"], "n": [1, 2]})
    )
    south["unlisted"] = {"path": folder / "clean.csv", "codes": {"ward": {"eye": 1}}}
    south["growing"] = write_parts(folder / "growing", TABLE)
    for path in [*SPECTRUM.glob("csvs/*.csv"), *SHARED.glob("parquet/*.parquet")]:
        south[path.name] = path
    for path in SPECTRUM.glob("json/*.json"):
        names = json.loads(path.read_text())[0]
        south[f"{path.stem}.csv"] = {
            "path": south[f"{path.stem}.csv"],
            "types": dict.fromkeys(names, "text"),
        }
    with (
        insitu.local_cluster({"north": north, "south": south}, policy=PUBLIC) as cluster,
        cluster.connect() as session,
    ):
        yield session


def cells(table, name):
    return [None if pd.isna(cell) else cell for cell in table.compute()[name]]


def test_every_form_pools_with_the_clean_file(session, forms):
    expected = pd.concat([CLEAN, CLEAN], ignore_index=True)
    for name in forms:
        table = session.table(name)
        assert table.columns == list(CLEAN), name
        read = table.compute()
        for column in ["age", "body_mass", "year"]:
            np.testing.assert_allclose(
                read[column].astype(float), expected[column], 1e-15, 0, err_msg=name
            )
        assert list(read.ward) == list(expected.ward), name
        assert list(pd.to_datetime(read.seen).dt.date) == list(expected.seen), name


def test_the_order_and_spelling_of_columns_change_no_bit_of_a_fit(session):
    fits = [
        insitu.stats.glm("body_mass ~ age + C(ward)", session.table(name), family="gaussian")
        for name in ["windows", "reordered", "capitals"]
    ]
    for fit in fits[1:]:
        pd.testing.assert_series_equal(fit.params, fits[0].params, check_exact=True)


def test_names_that_one_site_tells_apart_stay_apart(session):
    table = session.table("cases")
    assert table["t"].sum().compute() == 4
    with pytest.raises(insitu.DataError, match="south: there is no column `T`"):
        table["T"].sum().compute()


def test_a_name_in_another_spelling_is_offered_with_the_setting(session):
    with pytest.raises(insitu.DataError, match=r"did you mean `Body Mass`.*`rename`"):
        session.table("capitals", sites=["south"])["body_mass"].sum().compute()


def test_dates_in_an_undeclared_format_name_the_setting(session):
    seen = session.table("undeclared")["seen"]
    day = pd.Timestamp("2023-01-01")
    for use in [
        lambda: seen > day,
        lambda: (seen - seen).dt.days,
        lambda: seen.dt.year,
        lambda: seen + 1,
    ]:
        with pytest.raises(insitu.Error, match="`dates`") as error:
            use().sum().compute()
        assert "2024" not in str(error.value)


def test_an_unlisted_code_closes_the_dataset_without_showing_it(session):
    with pytest.raises(insitu.DataError, match=r"south: column `ward`.*`codes`") as error:
        session.table("unlisted").count()
    assert not any(secret in str(error.value) for secret in ["größe", "lung", "clean.csv"])


def test_a_file_added_to_a_folder_is_read(session, folder):
    assert session.table("growing").count() == ROWS
    pq.write_table(TABLE, folder / "next")
    os.rename(folder / "next", folder / "growing/part-3.parquet")
    assert session.table("growing").count() == 2 * ROWS


@needs_shared
def test_csv_spectrum_has_the_cells_of_its_json_files(session):
    paths = sorted(SPECTRUM.glob("json/*.json"))
    assert len(paths) == 11
    for path in paths:
        rows = json.loads(path.read_text())
        table = session.table(f"{path.stem}.csv")
        assert table.columns == list(rows[0])
        for name in table.columns:
            assert cells(table, name) == [row[name] or None for row in rows], path.name


@needs_shared
def test_other_writers_parquet_has_the_cells_that_pyarrow_reads(session):
    paths = sorted(SHARED.glob("parquet/*.parquet"))
    assert len(paths) == 11
    for path in paths:
        expected, table = pq.read_table(path), session.table(path.name)
        assert (table.columns, table.count()) == (expected.column_names, len(expected))
        for name, column in zip(expected.column_names, expected.columns, strict=True):
            if pa.types.is_nested(column.type):
                continue
            kind = pa.string() if pa.types.is_binary(column.type) else column.type
            plain = column.cast(pa.float64() if pa.types.is_decimal(kind) else kind)
            assert cells(table[[name]], name) == plain.to_pylist(), (path.name, name)


def check(folder, **datasets):
    """The reports of `insitu data check` on datasets of which some are broken."""
    config = folder / "worker.yaml"
    config.write_text(json.dumps({"datasets": datasets}, default=str))
    words = ["insitu", "data", "check", "--config", config]
    text = subprocess.run(words, capture_output=True, text=True, check=False)
    result = subprocess.run([*words, "--json"], capture_output=True, text=True, check=False)
    assert (text.returncode, result.returncode) == (1, 1)
    return text.stdout, {each["name"]: each for each in json.loads(result.stdout)["datasets"]}


def test_the_check_describes_each_column(folder, forms):
    (report,) = cli_json("data", "check", forms["titled"])["datasets"]
    assert (report["rows"], report["errors"], report["warnings"]) == (ROWS, [], [])
    assert "data from line 5" in report["layout"]
    for column, (name, values) in zip(report["columns"], CLEAN.items(), strict=True):
        assert (column["name"], column["missing"]) == (name, values.isna().sum())
        if name != "ward":
            assert (column["lowest"], column["highest"]) == (str(values.min()), str(values.max()))
    (folder / "escape.csv").write_text("a\x1b[2J\x9b,b\n1,2\n")
    assert "1 row" in cli("data", "check", folder / "escape.csv")


def test_the_check_gives_the_lines_at_fault(tmp_path):
    (tmp_path / "a.csv").write_text("n,seen\n1,01/02/2024\n\nx,03/04/2024\n2,04/13/2024\n")
    (tmp_path / "b.csv").write_text("a,b\n1,2\n3\n4,5\n6,7,8\n")
    write_parts(tmp_path / "parts", pa.table({"n": [1, 1]}), pa.table({"n": [1, 1, 2]}))
    text, reports = check(
        tmp_path,
        bare="a.csv",
        declared={"path": "a.csv", "types": {"n": "number"}, "dates": {"seen": "%d/%m/%Y"}},
        ragged="b.csv",
        parts={"path": "parts", "codes": {"n": {1: "one"}}},
    )
    assert [each["line"] for each in reports["bare"]["warnings"]] == [4, 2]
    assert "`%d/%m/%Y` or `%m/%d/%Y`" in reports["bare"]["warnings"][1]["message"]
    assert [each["line"] for each in reports["declared"]["errors"]] == [4, 5]
    assert [each["line"] for each in reports["ragged"]["errors"]] == [3, 5]
    assert f"{tmp_path}/a.csv:5: error: column `seen`" in text
    assert f"{tmp_path}/parts/part-10.parquet, row 3: error: column `n`" in text


def test_parquet_cells_are_converted_as_they_were_written(tmp_path):
    table = pa.table({"x": ["1,234", "2,500"], "icd": pa.array([250.1, 401.9], pa.float32())})
    pq.write_table(table, tmp_path / "a.parquet")
    numbers = {"path": "a.parquet", "types": {"x": "number"}}
    _, reports = check(
        tmp_path,
        unsaid=numbers,
        comma={**numbers, "decimal": ","},
        point={**numbers, "decimal": "."},
        coded={"path": "a.parquet", "codes": {"icd": {250.1: 1, 401.9: 2}}},
    )
    assert "`decimal`" in reports["unsaid"]["errors"][0]["message"]
    assert reports["comma"]["columns"][0]["lowest"] == "1.234"
    assert reports["point"]["columns"][0]["lowest"] == "1234"
    assert reports["coded"]["columns"][1]["highest"] == "2"


def test_folders_and_streams_in_doubt_are_refused(tmp_path):
    def parts(name, *tables, extra=None):
        made = write_parts(tmp_path / name, *(pa.table(each) for each in tables))
        if extra:
            (made / extra).write_text("n\n1\n")
        return made

    stream = write_stream(tmp_path / "cut.arrows", TABLE)
    stream.write_bytes(stream.read_bytes()[:-8])
    (tmp_path / "book.xlsx").write_bytes(b"PK\x03\x04\x14\x00")
    causes = {
        "lack the column `n`": parts("a", {"n": [1]}, {"m": [1]}),
        "more columns": parts("b", {"n": [1]}, {"n": [1], "m": [1]}),
        "int64 in one": parts("c", {"n": [1]}, {"n": ["1"]}),
        "neither Parquet nor Arrow": parts("d", {"n": [1]}, extra="more.csv"),
        "corrupt": parts("e", {"n": [1]}, extra="part-3.parquet"),
        "Delta": parts("f", {"n": [1]}, extra="_delta_log"),
        "without Parquet": parts("g"),
        "truncated": stream,
        "workbook": tmp_path / "book.xlsx",
    }
    _, reports = check(tmp_path, **causes)
    for cause in causes:
        assert cause in reports[cause]["errors"][0]["message"]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("units: {a: 2}", "needs `scale` or `offset`"),
        ("units: {a: {scale: '1,5'}}", "must be a number"),
        ("units: {a: {scale: 0}}", "cannot be 0"),
        ("units: {a: {scale: 2, ofset: 1}}", "not a known key"),
        ("types: {a: float}", "must be text, integer"),
        ("codes: {a: {}}", "lists no code"),
        ("codes: {a: {1: x, 1: y}}", "given twice"),
        ("rename: {a: ''}", "is empty"),
        ("dates: [a]", "must be a map"),
    ],
)
def test_a_wrong_setting_is_named_with_its_line(tmp_path, setting, words):
    config = tmp_path / "worker.yaml"
    config.write_text(f"datasets:\n  d:\n    path: d.csv\n    {setting}\n")
    assert_fails(["data", "check", config], "worker.yaml:4: `datasets.d.", words)
