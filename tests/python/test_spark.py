"""insitu.spark on real Spark executors. Each test's workers are real too."""

import dataclasses
import datetime
import decimal
import gc
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest

import insitu
from manual_support import blocks
from proxies import ConnectProxy
from spark_support import executors, require_spark, spark_cluster, worker_processes
from support import is_running, parse_model, raises_at_next_line, wait_until

require_spark()

from pyspark import TaskContext  # noqa: E402
from pyspark.errors import PythonException  # noqa: E402
from pyspark.sql.pandas.types import from_arrow_schema  # noqa: E402

from insitu.spark import Pool  # noqa: E402
from insitu.spark._executor import worker_folder  # noqa: E402
from insitu.v1.coordinator_pb2 import FileOptions, OpenFilesRequest  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")

ROWS = 120_000
ID = np.arange(ROWS)
X = np.column_stack([ID * 7919 % 1009 / 1009 - 0.5, ID * 104729 % 997 / 997 - 0.5])
Y = (X @ [3, -2] + ID * 31 % 101 / 101 - 0.5 > 0).astype(float)
COLUMNS = [
    "id",
    "id * 7919 % 1009 / 1009 - 0.5D AS a",
    "id * 104729 % 997 / 997 - 0.5D AS b",
    "int(a * 3 - b * 2 + id * 31 % 101 / 101 - 0.5D > 0) AS y",
]
MODEL = """
g (float[N, 2] x) => (float[N, 3] p)
<float[2, 3] w = {1, -2, 0.5, 3, 0.25, -1}> {
    z = MatMul(x, w)
    p = Softmax(z)
}
"""


@pytest.fixture(scope="module")
def spark_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spark").resolve()


@pytest.fixture(scope="module")
def spark(spark_folder):
    with spark_cluster(spark_folder) as spark:
        yield spark


@pytest.fixture(scope="module")
def cluster(visit_files):
    with insitu.local_cluster(visit_files) as cluster:
        yield cluster


@pytest.fixture
def session(cluster):
    with cluster.connect() as session:
        yield session


@pytest.fixture
def pool(cluster, session, spark):
    with Pool(session, spark, identity=cluster.identity("spark", "pool")) as pool:
        yield pool


def numbers(spark, rows=ROWS, partitions=4):
    """The executors make the rows, which equal those of ID, X and Y."""
    return spark.range(rows, numPartitions=partitions).selectExpr(*COLUMNS)


def fit(X, y, steps, before_step=lambda _: None):
    """Logistic regression, on NumPy's arrays or lazy ones."""
    w = np.zeros(2)
    for step in range(steps):
        before_step(step)
        gradient = X.T @ (1 / (1 + np.exp(-(X @ w))) - y) / ROWS
        w = w - 20 * (gradient if isinstance(gradient, np.ndarray) else gradient.compute())
    return w


def files_of_insitu(folder):
    return [path for pattern in ("insitu-*", "*.arrow") for path in folder.rglob(pattern)]


def test_rows_stay_in_the_executors_and_aggregates_equal_numpy(
    spark, spark_folder, session, pool, calls
):
    frame = numbers(spark)
    with pytest.raises(Exception, match="maxResultSize"):
        frame.toArrow()
    directories = executors(spark).values()
    table = pool.table(frame)
    lazy = table[["a", "b"]].to_array()
    mean, variance, gram = insitu.compute(lazy.mean(axis=0), lazy.var(axis=0), lazy.T @ lazy)
    np.testing.assert_allclose(mean, X.mean(axis=0), atol=1e-13)
    np.testing.assert_allclose(variance, X.var(axis=0), rtol=1e-11)
    np.testing.assert_allclose(gram, X.T @ X, atol=1e-8)
    assert "SPARK" in (lazy.T @ lazy).explain()

    folders = list(worker_processes(spark_folder))
    assert sorted(folder.parent for folder in folders) == sorted(directories)
    assert {folder.stat().st_mode & 0o777 for folder in folders} == {0o700}
    assert set(session.last_run.pool) == {folder.name for folder in folders}
    assert sum(work.partition_bytes_sent for work in session.last_run.pool.values()) == 0
    assert "Upload" not in [method for method, _ in calls]


@pytest.mark.usefixtures("spark")
def test_the_example_of_the_manual():
    [example] = blocks("docs/spark.md", "python")
    names = {}
    exec(example, names)
    rows = np.column_stack([np.sin(ID[:100_000]), np.cos(ID[:100_000])])
    y, w = rows[:, 0] > rows[:, 1], np.zeros(2)
    for _ in range(50):
        w -= rows.T @ (1 / (1 + np.exp(-(rows @ w))) - y) / len(y)
    np.testing.assert_allclose(names["w"], w, rtol=1e-10)
    [lowest] = names["scores"].orderBy("score").take(1)
    assert lowest.score == pytest.approx((rows @ w).min(), rel=1e-10)


def test_a_large_partition_is_cut_into_files_and_keeps_its_order(
    spark, spark_folder, pool, monkeypatch
):
    monkeypatch.setattr("insitu.spark._rows.FILE_BYTES", 500_000)
    table = pool.table(numbers(spark, partitions=2))
    assert len(list(spark_folder.rglob("*.arrow"))) == 6
    np.testing.assert_array_equal(table["id"].compute(), ID)


def test_spark_joins_and_insitu_sums_by_group(spark, pool):
    wards = spark.range(7).selectExpr("id AS ward", "concat('größe ', id % 3) AS name")
    joined = numbers(spark).selectExpr("*", "id % 9 AS ward").join(wards.hint("merge"), "ward")
    sums = pool.table(joined).groupby("name")["y"].sum().compute()
    ward = ID % 9
    expected = {f"größe {k}": Y[(ward < 7) & (ward % 3 == k)].sum() for k in range(3)}
    assert sums["y"].to_dict() == expected


def test_one_program_uses_sites_and_executors(spark, session, pool, visits):
    mean_age = session.table("visits")["age"].mean()
    table = pool.table(numbers(spark, 1000))
    above = (table["id"] > mean_age).sum()
    assert above.compute() == (ID[:1000] > visits["age"].mean()).sum()
    assert session.last_run.sites == ["east", "north", "south"]
    assert session.last_run.pool
    assert all(kind in above.explain() for kind in ("FEDERATED", "SPARK"))

    frame = pool.to_dataframe(table["id"] - mean_age, columns="excess")
    np.testing.assert_allclose(frame.toArrow()["excess"], ID[:1000] - visits["age"].mean())
    with raises_at_next_line(insitu.Error):
        pool.to_dataframe(session.table("visits")["age"] - table["a"].mean())


def test_model_scores_come_back_with_ids_after_the_pool_has_closed(
    spark, spark_folder, session, pool, monkeypatch
):
    monkeypatch.setattr("insitu.spark._pool.FILE_BYTES", 1)
    model = parse_model(MODEL)
    training, table = pool.table(numbers(spark, 500)), pool.table(numbers(spark, 30_000, 2))
    centred = table[["a", "b"]].to_array() - training[["a", "b"]].to_array().mean(axis=0)
    scores = session.load_model(model)(centred.astype("float32"))
    frame = pool.to_dataframe(table.assign(score=scores[:, 2])[["id", "score"]])
    matrix = pool.to_dataframe(scores, columns=["low", "middle", "high"])
    pool.close()
    session.close()

    inputs = {"x": (X[:30_000] - X[:500].mean(axis=0)).astype("float32")}
    [expected] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    assert frame.dtypes == [("id", "bigint"), ("score", "float")]
    scored = frame.toArrow()
    np.testing.assert_array_equal(scored["id"], ID[:30_000])
    np.testing.assert_allclose(scored["score"], expected[:, 2], rtol=1e-5)
    assert matrix.columns == ["low", "middle", "high"]
    np.testing.assert_allclose(matrix.toArrow().to_pandas(), expected, rtol=1e-5)
    assert files_of_insitu(spark_folder) == []


def test_types_and_nulls_come_back_as_they_were(spark, pool):
    moment = datetime.datetime(1969, 7, 20, 20, 17, 40, 123456)
    columns = {
        "id.big": pa.array([2**62 + 1, None, -(2**63)]),
        "byte": pa.array([-128, None, 127], pa.int8()),
        "short": pa.array([None, 2, -3], pa.int16()),
        "int": pa.array([2**31 - 1, 0, None], pa.int32()),
        "float": pa.array([0.1, None, np.inf], pa.float32()),
        "double": pa.array([0.1, -1e300, None]),
        "flag": pa.array([True, None, False]),
        "the `text`": pa.array(["größe", "", None]),
        "date": pa.array([moment.date(), None, datetime.date(9999, 12, 31)]),
        "zoned": pa.array([moment, None, moment], pa.timestamp("us", "UTC")),
        "naive": pa.array([None, moment, moment], pa.timestamp("us")),
        "list": pa.array([[1], [], None]),
        "money": pa.array([decimal.Decimal("1.25"), None, 2], pa.decimal128(20, 2)),
    }
    names, cells = list(columns)[:-2], pa.table(columns)
    source = spark.createDataFrame(
        cells, from_arrow_schema(cells.schema, prefer_timestamp_ntz=True)
    )
    table = pool.table(source)
    assert table.columns == list(columns)
    positive = table["double"] > 0
    with pytest.warns(UserWarning, match="'money' comes back as a double"):
        frame = pool.to_dataframe(
            table[[*names, "money"]].assign(unsigned=positive.astype("uint8") * 200, is_=positive)
        )
    added = [("money", "double"), ("unsigned", "smallint"), ("is_", "boolean")]
    assert frame.dtypes == [*source.dtypes[:-2], *added]
    assert frame.toArrow().to_pydict() == {
        **{name: columns[name].to_pylist() for name in names},
        "money": [1.25, None, 2.0],
        "unsigned": [200, 0, 0],
        "is_": [True, False, False],
    }
    with raises_at_next_line(insitu.DataError, "`list`", "not supported"):
        pool.to_dataframe(table)


def test_empty_partitions_and_dataframes_keep_their_schema(spark, pool):
    sparse = pool.table(numbers(spark, 100).where("id >= 90"))
    assert pool.to_dataframe(sparse[sparse["id"] > 97]["id"]).collect() == [(98,), (99,)]
    for frame in (numbers(spark, 100).where("a > 1"), numbers(spark).limit(0)):
        table = pool.table(frame)
        assert (table.columns, table.count()) == (["id", "a", "b", "y"], 0)
    result = pool.to_dataframe(table)
    assert (result.dtypes, result.count()) == (frame.dtypes, 0)


def test_a_retried_task_does_not_double_its_rows(spark, pool):
    def fail_once(batches):
        yield from batches
        if TaskContext.get().attemptNumber() == 0:
            raise RuntimeError("the first attempt fails")

    frame = numbers(spark, partitions=1)
    table = pool.table(frame.mapInArrow(fail_once, frame.schema))
    np.testing.assert_array_equal(table["id"].compute(), ID)


def test_another_analyst_gets_nothing_from_the_workers(spark, spark_folder, cluster, pool):
    table = pool.table(numbers(spark, 100, 1))
    [path] = spark_folder.rglob("*.arrow")
    [worker] = worker_processes(spark_folder)
    pinned = [OpenFilesRequest.Pinned(worker=worker.name, path=str(path))]

    def open_as(session):
        request = OpenFilesRequest(id=99, options=FileOptions(format="arrow"), pinned=pinned)
        return session._coordinator.open_files(request, insitu._deadline.Deadline(30)).rows

    with cluster.connect() as same, cluster.connect("other") as other:
        assert open_as(same) == table.count() == 100
        with pytest.raises(insitu.Error, match=worker.name):
            open_as(other)
        assert other.pool_workers() == []
        assert other.scatter(np.ones((300_000, 2))).sum().compute() == 600_000
        assert not other.last_run.pool


def test_a_session_in_plain_text_needs_no_identity(spark):
    with insitu.local_cluster({}, tls=False) as plain, Pool(plain.connect(), spark) as pool:
        assert pool.table(numbers(spark, 100, 1))["y"].sum().compute() == Y[:100].sum()


def test_files_go_with_their_table_and_workers_with_their_pool(spark, spark_folder, pool):
    kept = pool.table(numbers(spark, 100))
    files = set(spark_folder.rglob("*.arrow"))
    dropped = pool.table(numbers(spark, 100))
    assert set(spark_folder.rglob("*.arrow")) > files
    del dropped
    gc.collect()
    wait_until(lambda: set(spark_folder.glob("**/*.arrow")) == files)
    assert kept.count() == 100

    workers = worker_processes(spark_folder)
    assert workers
    pool.close()
    assert worker_processes(spark_folder) == {}
    assert not any(list(folder.parent.glob(f"*{folder.name}")) for folder in workers)
    assert files_of_insitu(spark_folder) == []
    wait_until(lambda: not any(is_running(keeper) for _, keeper in workers.values()))
    with raises_at_next_line(insitu.UnavailableError, "closed"):
        kept["a"].sum().compute()
    with raises_at_next_line(insitu.UnavailableError, "closed"):
        pool.table(numbers(spark))


def test_workers_end_when_the_driver_is_killed(spark, spark_folder, pool):
    """The connections of another process stand for the driver's, as Spark must live on here."""
    script = (
        "from insitu.spark._leases import Leases; leases = Leases('127.0.0.1', 0); "
        "print(leases.port, leases.token, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as driver:
        port, token = driver.stdout.readline().split()
        settings = dataclasses.replace(pool._settings, driver=("127.0.0.1", int(port)), token=token)
        spark.sparkContext.range(1, numSlices=1).foreach(lambda _: worker_folder(settings))
        [(folder, pids)] = worker_processes(spark_folder).items()
        driver.kill()
    wait_until(lambda: not any(map(is_running, pids)))
    assert list(folder.parent.glob(f"*{folder.name}")) == []


def test_a_stranger_at_the_drivers_port_gets_no_lease(pool):
    with socket.create_connection(pool._settings.driver) as stranger:
        stranger.sendall(b"guess spark-1\n")
        assert stranger.recv(1) == b""


def test_mistakes_in_the_driver_are_named(spark, cluster, session, pool, tmp_path):
    with raises_at_next_line(insitu.Error, "role 'pool'"):
        Pool(session, spark)
    with raises_at_next_line(insitu.PlanError, "Session"):
        Pool(spark, session)
    with raises_at_next_line(insitu.Error, "threads"):
        Pool(session, spark, identity="folder", threads=0)
    with raises_at_next_line(insitu.PlanError, "Spark DataFrame", "ndarray"):
        pool.table(X)
    with raises_at_next_line(insitu.PlanError, "two columns called 'id'"):
        pool.table(spark.range(3).select("id", "id"))

    one, two = pool.table(numbers(spark, 10, 1)), pool.table(numbers(spark, 10, 1))
    for value in (one["a"].sum(), one["a"] + two["a"], one["a"] + np.arange(10), one["a"][::-1]):
        with raises_at_next_line(insitu.PlanError):
            pool.to_dataframe(value)
    for value in (one["a"][1:], one["a"].cumsum()):
        with raises_at_next_line(insitu.PlanError, "by position or gathered"):
            pool.to_dataframe(value)
    for value in (session.scatter(X), one["a"].persist()):
        with raises_at_next_line(insitu.PlanError, "table of this Pool"):
            pool.to_dataframe(value)
    with raises_at_next_line(insitu.Error):
        one.write_parquet(tmp_path / "out")
    other = Pool(session, spark, identity=cluster.identity("spark", "pool"))
    with other, pytest.raises(insitu.PlanError, match="table of this Pool"):
        other.to_dataframe(one)


def test_mistakes_in_the_executors_are_named(
    spark, spark_folder, cluster, session, pool, tmp_path, monkeypatch
):
    frame = numbers(spark, 10, 1)
    for identity, cause in ((tmp_path, "key.pem"), (cluster.identity("north", "site"), "role")):
        wrong = Pool(session, spark, identity=identity)
        with raises_at_next_line(insitu.UnavailableError, "in an executor", cause):
            wrong.table(frame)
        wrong.close()
    with monkeypatch.context() as patch:
        patch.setitem(spark.sparkContext.environment, "PATH", str(tmp_path))
        with raises_at_next_line(insitu.UnavailableError, "insitu-worker is not on PATH"):
            pool.table(frame)
    with monkeypatch.context() as patch:
        # It hides the installed SDK.
        (tmp_path / "insitu.py").touch()
        patch.setitem(spark.sparkContext.environment, "PYTHONPATH", str(tmp_path))
        with raises_at_next_line(insitu.UnavailableError, "install insitu[spark]"):
            pool.table(frame)
    with pytest.raises(PythonException, match="ZeroDivisionError"):
        pool.table(frame.mapInArrow(lambda _: 1 / 0, frame.schema))
    assert worker_processes(spark_folder) == {}
    assert list(spark_folder.rglob("config.yaml")) == []


def test_a_lost_worker_has_all_rows_made_again_and_a_new_count_is_a_warning(
    spark, spark_folder, pool, tmp_path
):
    def numbered_by_run(batches):
        run = int((tmp_path / "run").read_text())
        for _ in batches:
            yield pa.record_batch({"run": [run] * run})

    (tmp_path / "run").write_text("1")
    table = pool.table(spark.range(4, numPartitions=4).mapInArrow(numbered_by_run, "run long"))
    doubled = (table["run"] * 2).persist()
    (tmp_path / "run").write_text("2")
    worker, _ = next(iter(worker_processes(spark_folder).values()))
    os.kill(worker, signal.SIGKILL)
    with pytest.warns(UserWarning, match="now has 8 rows, not 4"):
        assert doubled.compute().tolist() == [4] * 8
    assert table["run"].compute().tolist() == [2] * 8


def test_a_broken_link_is_mended_and_the_former_files_go(spark, spark_folder, pool):
    with ConnectProxy() as proxy:
        pool._settings.config["proxy"] = proxy.url()
        table = pool.table(numbers(spark, 100, 1))
        [former] = spark_folder.rglob("*.arrow")
        proxy.cut()
        wait_until(lambda: len(proxy.answers) > 1)
        assert table["y"].sum().compute() == Y[:100].sum()
        wait_until(lambda: not former.exists())
        pool.close()


def test_a_fit_equals_numpy_and_survives_a_killed_executor(spark, spark_folder, pool):
    jvm, directory = executors(spark).popitem()
    table = pool.table(numbers(spark))
    lazy = table[["a", "b"]].to_array(), table["y"]
    undisturbed = fit(*lazy, 50)
    np.testing.assert_allclose(undisturbed, fit(X, Y, 50), rtol=1e-9)

    [(folder, pids)] = worker_processes(directory).items()

    def kill_half_way(step):
        if step == 25:
            os.kill(jvm, signal.SIGKILL)
            # The remaining steps could otherwise be over before the worker has noticed.
            wait_until(lambda: not is_running(pids[0]))

    np.testing.assert_array_equal(fit(*lazy, 50, kill_half_way), undisturbed)
    wait_until(lambda: not any(map(is_running, pids)))
    assert list(directory.glob(f"*{folder.name}")) == []
    assert worker_processes(spark_folder)
