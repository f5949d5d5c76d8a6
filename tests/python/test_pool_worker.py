"""A pool worker's configuration, its memory and spill disk, and how it leaves."""

import json
import re
import resource
import socket
import subprocess
from pathlib import Path

import grpc
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import insitu
from certificates import InsituCa
from cli_support import cli
from consortium import Daemons
from fake_coordinator import fake_coordinator
from insitu._tensors import unpack_result
from insitu.v1.program_pb2 import Sink
from support import parse_model, wait_until

MIB = 1 << 20


def worker_program(*words):
    command = ["insitu-worker", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)


@pytest.fixture
def nobody():
    """An address of our own at which nothing listens."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{port.getsockname()[1]}"


def s3_root(**keys):
    return {"pool": {"roots": [{"path": "s3://lake", **keys}]}}


BAD_CONFIGS = {
    "`coordinator` is required": {"coordinator": None, "listen": "127.0.0.1:0"},
    "`datasets` cannot go with `pool`": {"datasets": {"t": "t.csv"}},
    "`pool` must be a map": {"pool": True},
    "`pool.memory` is not a known key": {"pool": {"memory": 1}},
    "`pool.memory_mb` must be a whole number": {"pool": {"memory_mb": -1}},
    "`pool.only_for` needs an analyst's name": {"pool": {"only_for": None}},
    "`pool.roots` must be a list": {"pool": {"roots": "."}},
    "`pool.roots.1.path` needs a folder": {"pool": {"roots": [{"write": True}]}},
    "`pool.roots.2.writ` is not a known key": {"pool": {"roots": [".", {"path": ".", "writ": 1}]}},
    "`pool.roots.1` must be a folder or an s3://": {"pool": {"roots": ["gs://bucket"]}},
    "no `endpoint` or `region`": {"pool": {"roots": [{"path": ".", "region": "here"}]}},
    "`pool.roots.1.ca_file` is only for S3": {"pool": {"roots": [{"path": ".", "ca_file": "a"}]}},
    "over https://": s3_root(endpoint="http://127.0.0.1:1", ca_file="a"),
    "`pool.roots.1.ca_file` is wrong": s3_root(endpoint="https://127.0.0.1:1", ca_file="absent"),
    "no `BEGIN CERTIFICATE` block": s3_root(endpoint="https://127.0.0.1:1", ca_file="worker.yaml"),
    "the spill folder {folder}/worker.yaml": {"pool": {"spill": "worker.yaml"}},
}


@pytest.mark.parametrize("problem", BAD_CONFIGS)
def test_a_bad_configuration_is_named(tmp_path, nobody, problem):
    keys = {"name": "p", "plaintext": True, "coordinator": nobody, "pool": {}}
    (tmp_path / "worker.yaml").write_text(json.dumps(keys | BAD_CONFIGS[problem]))
    result = worker_program("--config", tmp_path / "worker.yaml")
    assert result.returncode == 1
    assert problem.format(folder=tmp_path) in result.stderr


def test_workers_share_a_certificate_of_the_pool_and_need_no_state(tmp_path):
    ca = InsituCa(tmp_path / "ca")
    shared, analyst = ca.issue("fleet", "pool"), ca.issue("ann", "analyst")
    with Daemons(tmp_path) as daemons:
        hub = daemons.coordinator(identity=ca.issue("hub", "coordinator"))
        keys = {"coordinator": hub.address, "pool": {"roots": ["."]}}
        with pytest.raises(insitu.Error, match="needs the role pool"):
            daemons.worker("north", identity=ca.issue("north", "site"), **keys)
        first, _ = (daemons.worker(name, identity=shared, **keys) for name in ("a", "b"))
        assert "join its pool" in cli("doctor", "--config", first.config_path)
        folder = Path(first.config_path).parent
        assert [file.name for file in folder.iterdir()] == ["config.yaml"]
        with insitu.connect(hub.address, identity=analyst) as s:
            wait_until(lambda: [worker.name for worker in s.pool_workers()] == ["a", "b"])


def test_without_a_link_there_is_nothing_to_drain(tmp_path, nobody):
    with Daemons(tmp_path) as daemons:
        worker = daemons.worker(plaintext=True, coordinator=nobody, pool={})
        wait_until(lambda: "no link to the coordinator" in worker.log())
        worker.terminate()
        assert worker.wait(120)
        assert "stopping" in worker.log()
        assert "without waiting" not in worker.log()


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    """A cluster whose one pool worker has 8 MiB, and the folder that it may read."""
    root = tmp_path_factory.mktemp("root")
    with insitu.local_cluster(
        {}, pool=1, pool_memory_mb=8, pool_threshold_kb=0, pool_roots=[root]
    ) as cluster:
        yield cluster, root


def test_it_answers_direct_calls_but_takes_no_link(tight):
    cluster, _ = tight
    worker = cluster.workers["pool-0"]
    assert "All is well" in cli("doctor", "--config", worker.config)
    direct = ["--worker", worker.address, "--identity", cluster.identity()]
    assert "All is well" in cli("doctor", *direct)
    with worker.connect() as client:
        assert client.execute("add", np.arange(2), np.arange(2))[0].tolist() == [0, 2]
    with pytest.raises(grpc.RpcError) as refusal, fake_coordinator(cluster, "pool-0"):
        pass
    assert refusal.value.code() == grpc.StatusCode.UNIMPLEMENTED


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "words"),
    [
        ("pool.scatter", [np.ones(3)], {}, "through a coordinator"),
        ("pool.random", [], {"shape": [3], "seed": 1}, "through a coordinator"),
        ("pool.data", [], {"id": 1}, "not listed"),
        ("pool.partition", [], {}, "belongs in plans"),
        ("pool.gather", [np.ones(3)], {}, "belongs in plans"),
    ],
)
def test_the_pools_ops_are_not_for_direct_calls(worker, op, inputs, attributes, words):
    with pytest.raises(insitu.PlanError, match=words):
        worker.execute(op, *inputs, **attributes)


def test_arrays_spill_and_come_back(tight):
    cluster, _ = tight
    values = np.random.default_rng(1).random((500_000, 8))
    with cluster.connect() as s:
        x = s.scatter(values)
        doubled = (x * 2).persist()
        np.testing.assert_array_equal((doubled - x).compute(), values)
        work = s.last_run.pool["pool-0"]
        assert (work.recomputed, work.partition_bytes_sent) == (0, 0)
        [held] = s.pool_workers()
        assert held.memory_bytes <= 8 * MIB
        assert held.spilled_bytes >= 2 * values.nbytes - 8 * MIB


def test_a_table_with_text_spills_and_comes_back(tight):
    cluster, root = tight
    ids = np.arange(200_000)
    frame = pd.DataFrame({"id": ids, "note": [f"größe {i:040}" if i % 7 else None for i in ids]})
    frame.to_parquet(root / "notes.parquet")
    with cluster.connect() as s:
        notes = s.read_parquet(root / "notes.parquet")
        kept = notes[notes["id"] >= 10].persist()
        assert s.pool_workers()[0].spilled_bytes > 8 * MIB
        (root / "notes.parquet").unlink()
        back = kept.compute()
    assert back["id"].tolist() == ids[10:].tolist()
    assert back["note"].fillna("").tolist() == frame["note"][10:].fillna("").tolist()


def test_bits_do_not_depend_on_what_is_cached_and_a_change_is_seen(tight):
    cluster, root = tight
    values = np.random.default_rng(2).normal(size=(300_000, 2))
    pd.DataFrame(values, columns=["a", "b"]).to_parquet(root / "first.parquet")
    (root / "second.parquet").write_bytes((root / "first.parquet").read_bytes())
    with cluster.connect() as s:
        first, second = (s.read_parquet(root / f"{name}.parquet") for name in ("first", "second"))
        cold = (first["a"] * first["b"]).sum().compute()
        assert cold == pytest.approx(values.prod(axis=1).sum(), rel=1e-10)
        assert (first["a"] * first["b"]).sum().compute() == cold
        for _ in range(2):
            second["a"].sum().compute()
        assert (second["a"] * second["b"]).sum().compute() == cold
        pd.DataFrame(values[::-1] + 1, columns=["a", "b"]).to_parquet(root / "second.parquet")
        with pytest.raises(insitu.DataError, match=r"second\.parquet"):
            second["a"].sum().compute()


@pytest.mark.parametrize("limit", ["spill_mb", "File too large"])
def test_a_full_spill_disk_fails_persist_and_nothing_else(tmp_path, limit):
    spill = tmp_path / "spill"
    values = np.random.default_rng(3).random((600_000, 8))
    with insitu.local_cluster({}, pool_threshold_kb=0) as cluster, cluster.connect() as s:
        keys = {"spill_mb": 4} if limit == "spill_mb" else {}
        worker = cluster.add_pool_worker(memory_mb=4, spill=spill, **keys)
        if not keys:
            resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (4 * MIB, 4 * MIB))
        small = (s.scatter(values[:1000]) + 1).persist()
        x = s.scatter(values)
        with pytest.raises(insitu.DataError, match=f"{re.escape(str(spill))}.*{limit}"):
            (x * 2).persist()
        np.testing.assert_array_equal(small.compute(), values[:1000] + 1)
        assert s.last_run.pool[worker._name].recomputed == 0
        np.testing.assert_allclose(x.sum(axis=0).compute(), values.sum(axis=0), rtol=1e-10)
        worker.kill()
        assert list(spill.iterdir()) == []


def test_a_worker_without_memory_or_disk_still_runs_tasks():
    random = np.random.default_rng(5)
    values, first, second = random.random((6000, 400)), *random.random((2, 400, 400))
    with insitu.local_cluster({}, pool_threshold_kb=0) as cluster, cluster.connect() as s:
        cluster.add_pool_worker(threads=2, memory_mb=0, spill_mb=0)
        total = (np.sin(s.scatter(values) @ first) @ second).sum(axis=0).compute()
    np.testing.assert_allclose(total, (np.sin(values @ first) @ second).sum(axis=0), atol=1e-6)


def peak_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


# Each file fills the cache and is evicted. The wide one's dictionaries also lengthen its batches.
@pytest.mark.parametrize(("budget_mb", "columns"), [(32, 20), (128, 100)])
def test_a_folder_ten_times_the_budget_is_aggregated_within_it(tmp_path, budget_mb, columns):
    files = 10
    values = np.random.default_rng(4).random((budget_mb * MIB // 8 // columns, columns))
    names = [f"c{i}" for i in range(columns)]
    table = pa.table(dict(zip(names, values.T, strict=True)))
    pq.write_table(table, tmp_path / "0.parquet", compression="none", use_dictionary=columns > 20)
    for number in range(1, files):
        (tmp_path / f"{number}.parquet").hardlink_to(tmp_path / "0.parquet")
    options = {"threads": 1, "pool_memory_mb": budget_mb, "pool_roots": [tmp_path]}
    with insitu.local_cluster({}, pool=1, **options) as cluster, cluster.connect() as s:
        x = s.read_parquet(tmp_path / "*.parquet")[names].to_array()
        for _ in range(2):
            np.testing.assert_allclose(x.sum(axis=0).compute(), files * values.sum(axis=0))
        assert peak_bytes(cluster.workers["pool-0"].pid) < budget_mb * MIB + 150e6


@pytest.mark.parametrize("rows", [0, 100_000])
def test_an_exported_task_runs_on_an_arrow_file(tight, tmp_path, rows):
    cluster, root = tight
    pd.DataFrame({"x": [1.0, 3.0]}).to_parquet(root / "fitted.parquet")
    with cluster.connect() as s:
        x = s.read_parquet(root / "fitted.parquet")["x"]
        negate = s.load_model(parse_model("g (double[N] x) => (double[N] y) { y = Neg(x) }"))
        score = negate(x - x.mean())
        sink = Sink(export_task=Sink.Export(), columns=["score"])
        decoders = [unpack_result, lambda *_: None, unpack_result]
        task, _, _ = s._coordinator.run([score._output], decoders, None, sink)
    (tmp_path / "task").write_bytes(task.tobytes())
    source, out = tmp_path / "in.arrow", tmp_path / "out.arrow"

    def run_on(table):
        with pa.ipc.new_file(source, table.schema) as writer:
            writer.write_table(table, max_chunksize=30_000)
        return worker_program("--task", tmp_path / "task", "--input", source, "--output", out)

    failed = run_on(pa.table({"x": ["text"]}))
    assert (failed.returncode, out.exists()) == (1, False)
    assert "in.arrow" in failed.stderr
    values = np.arange(rows, dtype=float)
    assert run_on(pa.table({"x": values})).stderr == ""
    np.testing.assert_array_equal(pa.ipc.open_file(out).read_all()["score"], 2 - values)


def test_the_flags_of_a_single_task_go_together(tmp_path):
    task, rows, out = (tmp_path / name for name in ("task", "in.arrow", "out.arrow"))
    flags = ["--task", task, "--input", rows, "--output", out]
    for wrong in ([], flags[:4], flags[2:], [*flags, "--config", task]):
        assert worker_program(*wrong).returncode == 2
    assert f"cannot read the task {task}" in worker_program(*flags).stderr
    task.write_bytes(b"no task")
    result = worker_program(*flags)
    assert (result.returncode, out.exists()) == (1, False)
    assert f"{task} is not an exported task" in result.stderr
