"""Movable data as an analyst sees it: sources, placement, gathering, persist and sinks."""

import gc
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

import insitu
from cli_support import cli, cli_json, to
from insitu.v1 import coordinator_pb2
from small_models import MIXING, SCORE, run_locally, to_model
from support import PUBLIC, assert_same, raises_at_next_line, wait_until

THRESHOLD_KB, GATHER_MB = 8, 4
ROWS = np.random.default_rng(3).integers(-99, 99, (20_000, 5)).astype(np.float64)


@pytest.fixture(scope="module")
def cluster(visit_files):
    options = {"pool_threshold_kb": THRESHOLD_KB, "gather_mb": GATHER_MB, "policy": PUBLIC}
    with insitu.local_cluster(visit_files, pool=2, threads=1, **options) as started:
        yield started


@pytest.fixture
def s(cluster):
    with cluster.connect() as session:
        yield session


@pytest.fixture
def files(visits, tmp_path):
    for number, start in enumerate(range(0, len(visits), 70)):
        visits[start : start + 70].to_parquet(tmp_path / f"{number}.parquet", index=False)
    return tmp_path / "*.parquet"


def total(run, field):
    return sum(getattr(work, field) for work in run.pool.values())


def lose_session(session):
    """The coordinator forgets it, as in a restart."""
    request = coordinator_pb2.CloseSessionRequest(session=session._coordinator._session)
    session._coordinator.channel.call(
        "CloseSession", request, coordinator_pb2.CloseSessionResponse, 60
    )


def assert_frames_equal(actual, expected):
    actual, expected = (each.reset_index(drop=True).convert_dtypes() for each in (actual, expected))
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_the_workers_are_listed_and_take_calls(cluster, s):
    assert [(w.name, w.threads, w.draining) for w in s.pool_workers()] == [
        ("pool-0", 1, False),
        ("pool-1", 1, False),
    ]
    with cluster.workers["pool-1"].connect() as worker:
        assert worker.execute("add", 1, 2) == [3]
    assert "pool-1" in cli("workers", *to(cluster)).partition("POOL WORKER")[2]
    assert [each["name"] for each in cli_json("workers", *to(cluster))["pool"]] == [
        "pool-0",
        "pool-1",
    ]


def test_the_default_roots_do_not_hold_the_clusters_keys(cluster, s):
    with raises_at_next_line(insitu.DataError, "root"):
        s.read_csv(cluster.identity() / "key.pem", columns=["line"])


def test_the_threshold_decides_and_explain_says_so(s):
    at_threshold = THRESHOLD_KB * 1024 // 8
    small, large = (s.scatter(np.ones(n)).sum() for n in (at_threshold - 1, at_threshold))
    assert small.compute() == at_threshold - 1
    assert (s.last_run.pool, s.last_run.rounds) == ({}, 0)
    assert "are under the threshold of 8.0 KiB" in small.explain()
    assert "SPARK" not in small.explain()
    assert large.compute() == at_threshold
    assert s.last_run.rounds == 1
    assert f"over {total(s.last_run, 'partitions')} partitions" in large.explain()
    assert "reach the threshold of 8.0 KiB" in large.explain()
    assert "SPARK" in large.explain()


def test_files_go_to_the_pool_whatever_their_size(s, files, visits):
    age = s.read_parquet(files)["age"].sum()
    assert age.compute() == visits["age"].sum()
    assert "only the pool has its files" in age.explain()


def test_without_pool_workers_arrays_run_in_the_coordinator(public):
    ones = public.scatter(np.ones((200_000, 2)))
    assert_same((ones + 1).persist().sum(axis=0).compute(), [400_000.0] * 2)
    assert "no pool worker is online" in ones.sum().explain()
    with raises_at_next_line(insitu.UnavailableError, "pool"):
        public.read_parquet("any.parquet", timeout=0.2)


def test_one_program_has_all_three_kinds_of_instruction(s, visits):
    A, age = s.scatter(ROWS), s.table("visits")["age"]
    result = ((A - age.mean()) ** 2).sum(axis=0) / 2
    assert_same(result.compute(), ((ROWS - visits["age"].mean()) ** 2).sum(axis=0) / 2, ulps=999)
    assert (s.last_run.rounds, s.last_run.sites) == (2, ["east", "north", "south"])
    for kind in ("FEDERATED", "SPARK", "CONTROL_PROGRAM"):
        assert kind in result.explain()


def test_an_op_on_the_whole_axis_gathers_within_the_budget(s):
    assert_same(np.sort(s.scatter(ROWS) + 1, axis=0).compute(), np.sort(ROWS + 1, axis=0), ulps=0)
    wide = s.random((100_000, 8), seed=1)
    with raises_at_next_line(insitu.PlanError, "6.1 MiB", "4.0 MiB", "gather_mb"):
        np.cumsum(wide, axis=0).sum().compute()
    with raises_at_next_line(insitu.PlanError, "4.0 MiB", "gather_mb"):
        wide[wide[:, 0] > 0.01].compute()


@pytest.mark.parametrize(
    "function",
    [
        lambda A: A.reshape(A.shape[0], 1, -1),
        lambda A: A.reshape(-1, A.shape[1], 1),
        lambda A: A / A.shape[0],
        lambda A: A[:, np.arange(A.shape[1]) % 2 == 0],
        lambda A: A[A[:, 0] > 0.5],
        lambda A: np.nan_to_num(A)[..., None].squeeze(),
        lambda A: np.linalg.norm(A, 2, axis=1, keepdims=True) * A,
        lambda A: np.column_stack([A, np.ones(A.shape[0])]),
        lambda A: np.hstack([np.zeros_like(A), A]),
        lambda A: (A.T * np.arange(A.shape[0])).T,
    ],
)
def test_code_that_looks_at_shapes_keeps_arrays_on_the_pool(s, function):
    """The array is too large to gather."""
    shape = (100_000, 8)
    expected = function(np.random.Generator(np.random.Philox(key=5)).random(shape))
    assert_same(function(s.random(shape, seed=5)).max(axis=0).compute(), expected.max(axis=0))


def test_a_numpy_mask_picks_movable_rows_where_they_are(s):
    shape = (100_000, 8)
    mask = np.arange(shape[0]) % 3 == 0
    expected = np.random.Generator(np.random.Philox(key=5)).random(shape)[mask]
    picked = s.random(shape, seed=5)[mask]
    assert_same(picked.max(axis=0).compute(), expected.max(axis=0), ulps=0)
    assert_same(picked.compute(), expected, ulps=0)
    assert_same(s.scatter(expected).T[:, [1, 9_000]].compute(), expected.T[:, [1, 9_000]], ulps=0)


@pytest.mark.parametrize("rows", [63, 64, 131, 4_500])
def test_gram_matrices_and_variances_of_every_width(s, rows):
    """Whole numbers, so that every tiling of the product must give the same bits."""
    wide = np.random.default_rng(rows).integers(-99, 99, (rows, 131)).astype(np.float64)
    wide[rows // 2, 17] = np.inf
    for width in (1, 7, *range(15, 42), 100, 127, 128, 129):
        x = wide[:, :width].copy()
        lazy = s.scatter(x) if rows > 1000 else s.parameter(f"x{width}", x)
        gram, variances = insitu.compute(lazy.T @ lazy, lazy.var(axis=0))
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(gram, np.einsum("ri,rj->ij", x, x))
            np.testing.assert_allclose(variances, x.var(axis=0), rtol=1e-13)


def test_gathered_rows_can_be_filtered_again(s):
    ours, theirs = (np.cumsum(A, axis=0) for A in (s.scatter(ROWS), ROWS))
    assert_same(ours[ours[:, 0] > 0].compute(), theirs[theirs[:, 0] > 0], ulps=0)


def test_operands_and_partitions_travel_once_to_each_worker(s):
    weights = np.random.default_rng(0).integers(-9, 9, (5, 30_000)).astype(np.float64)
    rows = ROWS[:2_000]
    scores = (s.scatter(rows) @ weights).max(axis=1).sum()
    runs = []
    for _ in range(3):
        assert scores.compute() == (rows @ weights).max(axis=1).sum()
        runs.append(s.last_run)
    assert total(runs[0], "partitions") > 10
    assert total(runs[0], "partition_bytes_sent") >= rows.nbytes
    for name in {name for run in runs for name in run.pool}:
        works = [run.pool[name] for run in runs if name in run.pool]
        assert weights.nbytes <= sum(w.broadcast_bytes_sent for w in works) < 2 * weights.nbytes
        assert sum(w.partition_bytes_sent for w in works) <= rows.nbytes


@pytest.mark.parametrize("shape", [0, 5, (3_001, 3), (700, 2, 5), (4, 0)])
def test_random_arrays_are_numpys_philox(s, shape):
    def doubles(*size):
        return np.random.Generator(np.random.Philox(key=2**40 + 7)).random(*size)

    assert_same(s.random(shape, seed=2**40 + 7).compute(), doubles(shape), ulps=0)
    u, v = doubles((np.prod(shape), 2)).T
    normal = (np.sqrt(-2 * np.log1p(-u)) * np.cos(2 * np.pi * v)).reshape(shape)
    assert_same(s.random(shape, seed=2**40 + 7, normal=True).compute(), normal, atol=1e-15)


@pytest.mark.parametrize(
    "value",
    [
        ROWS.astype(">i4")[::-2, 1:],
        ROWS > 0,
        pd.DataFrame(ROWS),
        [[1, 2], [3, 4]],
        np.array(["größe", None, ""] * 900, dtype=object),
    ],
)
def test_whatever_is_like_an_array_scatters(s, value):
    expected = np.asarray(value)
    actual = np.stack([s.scatter(value)] * 2, axis=-1)[..., 1].compute()
    assert_same(actual, expected.astype(expected.dtype.newbyteorder("=")), ulps=0)


def test_scatter_takes_a_snapshot_or_a_lazy_array(s, visits):
    values = ROWS.copy()
    A = s.scatter(values)
    values[:] = 0
    assert_same(s.scatter(A).sum(axis=0).compute(), ROWS.sum(axis=0), ulps=0)
    spread = s.scatter(s.table("visits")["age"].sum() * np.ones(5_000))
    assert spread.sum().compute() == 5_000 * visits["age"].sum()
    assert s.last_run.pool


def test_a_large_array_is_sent_at_once_without_a_copy(s):
    values = np.arange(18_000_000, dtype=">i4").reshape(3, -1).T
    tracemalloc.start()
    try:
        A = s.scatter(values)
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 4
    finally:
        tracemalloc.stop()
    weights = np.array([1, 3, 7])
    expected, result = ((x @ weights * (x[:, 0] % 5)).sum() for x in (values, A))
    values[:] = 0
    assert result.compute() == expected
    lose_session(s)
    with raises_at_next_line(insitu.UnavailableError, "scatter it again"):
        result.compute()


def test_a_dropped_array_leaves_the_disk_before_the_next_arrives(cluster, s):
    maps = Path(f"/proc/{cluster._coordinator.pid}/maps")
    wait_until(lambda: "insitu-array" not in maps.read_text())
    for _ in range(3):
        x = s.scatter(np.zeros(64 << 20, np.uint8))
        assert maps.read_text().count("insitu-array") == 1
        del x
        gc.collect()


def test_a_column_that_does_not_fit_a_table_says_what_would(s, files, visits):
    table = s.read_parquet(files)
    with pytest.raises(insitu.PlanError, match=rf"each of the table's {len(visits)} rows"):
        table.assign(z=np.ones(3)).count()
    older = table[table["age"] > 40]
    with pytest.raises(insitu.PlanError, match=r"persist\(\) the table"):
        older.assign(z=np.cumsum(older["age"])).count()
    older = older.persist()
    running = older.assign(z=np.cumsum(older["age"]))["z"].compute()
    assert_same(running, np.cumsum(visits["age"][visits["age"] > 40].to_numpy(float)))


def test_too_many_partitions_are_refused_at_once(s):
    with pytest.raises(insitu.Error, match="1000000 partitions"):
        s.random((7_000_000, 2**21 + 1), seed=1).sum().compute()


def test_mistakes_are_named_at_their_line(s, files):
    for words, mistake in {
        "an axis": lambda: s.scatter(1.5),
        "to_array": lambda: s.scatter(s.read_parquet(files)),
        "integers": lambda: s.random((2.5, 1), seed=1),
        "negative": lambda: s.random(-1, seed=1).compute(),
        "seed": lambda: s.random(1, seed=-1).compute(),
        "empty": lambda: s.read_parquet([]),
        "Path": lambda: s.read_parquet(7),
        "skip_rows": lambda: s.read_csv("a.csv", skip_rows="1"),
        "missing": lambda: s.read_csv("a.csv", missing=[None]),
        "columns": lambda: s.scatter(ROWS).write_parquet("out", columns=["x"]),
        "20000": lambda: (s.scatter(ROWS) + s.scatter(ROWS[1:])).compute(),
    }.items():
        with pytest.raises(insitu.PlanError, match=words) as caught:
            mistake()
        assert f"test_pool.py:{mistake.__code__.co_firstlineno}:" in str(caught.value)


def test_csv_files_take_the_options_of_sites(s, tmp_path):
    paths = [tmp_path / "b.txt", tmp_path / "a.txt"]
    paths[0].write_text("title\n1,5;größe\n-9;?\n", encoding="cp1252")
    paths[1].write_text("title\n2,25;x\n", encoding="cp1252")
    options = {"delimiter": ";", "decimal": ",", "encoding": "Windows-1252", "skip_rows": 1}
    table = s.read_csv(paths, columns=["x", "t"], missing={"x": [-9], "*": ["?"]}, **options)
    expected = pd.DataFrame({"x": [1.5, None, 2.25], "t": ["größe", None, "x"]})
    assert_frames_equal(table.compute(), expected)


def test_files_without_rows_give_empty_aggregates(s, visits, tmp_path):
    visits[:0].to_parquet(tmp_path / "empty.parquet", index=False)
    table = s.read_parquet(tmp_path)
    for each in (table, table.persist()):
        X = each[["age", "bmi"]].to_array()
        assert each.count() == 0
        assert_same((X.T @ X).compute(), np.zeros((2, 2)))
        assert each.groupby("ward")[["age"]].sum().compute().empty


def test_models_run_on_movable_rows(s):
    rows = (ROWS[:, :2] / 50).astype(np.float32)
    actual = insitu.compute(*s.load_model(to_model(SCORE))(s.scatter(rows)))
    assert s.last_run.pool
    for ours, theirs in zip(actual, run_locally(SCORE, X=rows), strict=True):
        assert_same(ours, theirs)
    mixed = s.load_model(to_model(MIXING))(s.scatter(rows))
    assert_same(mixed.compute(), run_locally(MIXING, X=rows)[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda A: A * 2,
        lambda A: (A + 1).T,
        lambda A: np.stack([A, -A]).astype(np.int16),
        lambda A: A[A[:, 0] > 50],
        lambda A: A[A[:, 0] > 999],
        lambda A: np.sort(A, axis=0),
        lambda A: A.sum(axis=0),
        lambda A: A.sum(),
    ],
)
@pytest.mark.parametrize("rows", [ROWS, ROWS[:20]], ids=["on the pool", "in the coordinator"])
def test_a_persisted_array_has_its_value_and_a_whole_shape(s, function, rows):
    kept, expected = function(s.scatter(rows)).persist(), function(rows)
    assert (kept.shape, kept.dtype) == (expected.shape, expected.dtype)
    assert_same(kept.compute(), expected, ulps=0)
    assert_same((kept - expected).persist().any().compute(), False)


def test_a_persisted_table_no_longer_reads_its_files(s, files, visits, tmp_path):
    table = s.read_parquet(files)
    kept = table[table["age"] > 40].assign(heavy=lambda t: t["bmi"] > 30).persist()
    for path in tmp_path.iterdir():
        path.unlink()
    expected = visits[visits["age"] > 40].assign(heavy=lambda t: t["bmi"] > 30)
    assert expected[["ward", "children", "bmi"]].isna().any().all()
    assert_frames_equal(kept.compute(), expected)
    sums = kept.groupby("ward")[["age"]].sum().compute()
    assert sums["age"].to_dict() == expected.groupby("ward")["age"].sum().to_dict()


def test_tables_and_arrays_are_written_as_parquet(s, files, visits, tmp_path):
    table, out = s.read_parquet(files), tmp_path / "out"
    expected = visits[visits["age"] > 40]
    assert table[table["age"] > 40].write_parquet(out) == len(expected)
    assert_frames_equal(pd.read_parquet(out), expected)
    assert_frames_equal(s.read_parquet(out).compute(), expected)

    with raises_at_next_line(insitu.DataError, str(out), "overwrite"):
        table.write_parquet(out)
    table.write_parquet(out, overwrite=True, columns=["ward", "id"])
    assert_frames_equal(pd.read_parquet(out), visits[["ward", "id"]])

    s.scatter(ROWS[:, :2]).astype(np.float32).write_parquet(out, True, ["x", "y"])
    assert_same(pd.read_parquet(out)[["x", "y"]].to_numpy(), ROWS[:, :2].astype(np.float32), ulps=0)
    s.scatter(np.arange(3)).write_parquet(out, overwrite=True)
    assert pyarrow.parquet.read_table(out).to_pydict() == {"value": [0, 1, 2]}


def test_even_public_rows_of_a_site_never_reach_the_pool(s, tmp_path):
    table = s.table("visits")
    for attempt in (
        lambda: s.scatter(table["age"]).sum().compute(),
        table["age"].persist,
        table.persist,
        lambda: table["age"].write_parquet(tmp_path / "out"),
        lambda: table.write_parquet(tmp_path / "out"),
    ):
        with pytest.raises(insitu.PlanError, match="never be placed on the pool"):
            attempt()
    with pytest.raises(insitu.PlanError):
        (s.scatter(np.ones(table.count())) + table["age"]).sum().compute()
    assert list(tmp_path.iterdir()) == []


def test_analysts_do_not_share_ids_even_under_one_session_name(cluster, monkeypatch):
    monkeypatch.setattr("uuid.UUID.hex", "the same")
    with cluster.connect("ann") as ann, cluster.connect("bob") as bob:
        first = (ann.scatter(ROWS) + 1).persist()
        borrowed = insitu.Array(bob._coordinator, first._output)
        data = first._output.call.data
        bob._coordinator.uploads.adopt(data, ann._coordinator.uploads.id_of(data))
        data.lost_message = "not bob's"
        with pytest.raises(insitu.UnavailableError, match="not bob's"):
            borrowed.sum().compute()
        second = (bob.scatter(-ROWS) + 1).persist()
        assert_same(first.compute(), ROWS + 1, ulps=0)
        assert_same(second.compute(), 1 - ROWS, ulps=0)


def test_a_loop_that_persists_frees_its_past(s):
    def held_bytes():
        s.random(5_000, seed=0).sum().compute()
        return sum(worker.memory_bytes + worker.spilled_bytes for worker in s.pool_workers())

    shape, size = (500_000, 4), 16_000_000
    wait_until(lambda: held_bytes() < size / 2)
    x = s.random(shape, seed=0).persist()
    assert held_bytes() >= size
    for _ in range(20):
        x = (x * 2).persist()
    assert (
        x.max().compute()
        == np.random.Generator(np.random.Philox(key=0)).random(shape).max() * 2**20
    )
    wait_until(lambda: size <= held_bytes() < 2.5 * size)
    del x
    gc.collect()
    wait_until(lambda: held_bytes() < size / 2)


def test_a_lost_session_gets_its_files_and_persisted_values_again(s, files, visits, tmp_path):
    table = s.read_parquet(files)
    old = table[table["age"] > 40].persist()
    weights = np.arange(old.count())
    weighted = (old["age"] * weights).persist()
    del old
    lose_session(s)
    assert_same(weighted.compute(), visits["age"][visits["age"] > 40].to_numpy(float) * weights)
    assert table.count() == len(visits)

    (tmp_path / "0.parquet").unlink()
    lose_session(s)
    with raises_at_next_line(insitu.DataError, "changed since it was opened"):
        table.count()


def test_what_cannot_be_persisted_again_says_so(s):
    from_sites = (s.scatter(ROWS) - s.table("visits")["age"].mean()).persist()
    late = s.scatter(ROWS)
    for _ in range(17):
        late = (late + 1).persist()
    lose_session(s)
    for value in (from_sites, late):
        with raises_at_next_line(insitu.UnavailableError, "persist it again"):
            value.sum().compute()


def test_workers_restart_drain_and_join_in_a_cluster_without_tls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with insitu.local_cluster({}, pool=1, tls=False, dial_out=True, pool_threshold_kb=0) as cluster:
        s = cluster.connect()
        s.scatter(ROWS).write_parquet("relative")
        assert Path("relative").is_dir()
        kept = s.read_parquet("relative").to_array().persist()
        cluster.workers["pool-0"].restart()
        assert_same(kept.compute(), ROWS, ulps=0)
        assert total(s.last_run, "recomputed") > 0
        cluster.add_pool_worker()
        cluster.workers["pool-0"].drain()
        assert_same(kept.compute(), ROWS, ulps=0)
        assert list(s.last_run.pool) == ["pool-1"]
