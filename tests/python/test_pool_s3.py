"""The pool's files on S3, against SeaweedFS on loopback, with pyarrow as the oracle."""

import contextlib
import os
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import insitu
from certificates import openssl
from manual_support import blocks
from pool_file_support import data_error, interrupt_a_write
from support import free_ports, wait_until

KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret"}
SERVICES = ("master", "volume", "filer", "s3")


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    if not shutil.which("weed"):
        assert not os.environ.get("INSITU_REQUIRE_TEST_TOOLS"), "SeaweedFS is not on PATH"
        pytest.skip("needs SeaweedFS, which scripts/test installs")
    folder = tmp_path_factory.mktemp("seaweed")
    flags = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    command = [
        *(shutil.which("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-s3", "-s3.port.iceberg=0"),
        *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=2000"),
        *("-volume.minFreeSpace=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    # It would wait 15 seconds before it adds a second volume.
    settings = {**KEYS, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1", "HOME": str(folder)}
    with (folder / "log").open("wb") as log:
        server = subprocess.Popen(command, cwd=folder, env=settings, stdout=log, stderr=log)

    def listens():
        assert server.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    try:
        wait_until(listens)
        yield f"http://127.0.0.1:{ports['s3.port']}"
    finally:
        server.kill()
        server.wait()
        for service in SERVICES:
            port = ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def s3(endpoint):
    key, secret = KEYS.values()
    client = pyarrow.fs.S3FileSystem(
        access_key=key,
        secret_key=secret,
        endpoint_override=endpoint,
        region="us-east-1",
        allow_bucket_creation=True,
    )
    client.create_dir("lake")
    return client


def start_pool(endpoint, workers, keys=KEYS, folders=(), **options):
    root = {"path": "s3://lake/pool", "write": True, "endpoint": endpoint, "region": "us-east-1"}
    root |= options
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            if name != "AWS_EC2_METADATA_DISABLED":
                patch.delenv(name)
        for name, value in keys.items():
            patch.setenv(name, value)
        return insitu.local_cluster(
            {}, pool=workers, pool_roots=[*folders, root], pool_threshold_kb=0, threads=1
        )


@pytest.fixture(scope="module")
def cluster(endpoint):
    with start_pool(endpoint, 2) as running:
        yield running


@pytest.fixture
def s(cluster):
    with cluster.connect() as session:
        yield session


class Prefix:
    """A test's own folder under the root."""

    def __init__(self, s3, name):
        self.s3, self.key = s3, f"lake/pool/{name}"

    def __truediv__(self, name):
        return f"s3://{self.key}/{name}"

    def put(self, name, contents):
        with self.s3.open_output_stream(f"{self.key}/{name}", compression=None) as stream:
            if isinstance(contents, bytes):
                stream.write(contents)
            else:
                pq.write_table(pa.table(contents), stream)

    def read(self, name):
        return pq.read_table(f"{self.key}/{name}", filesystem=self.s3)

    def files(self):
        selector = pyarrow.fs.FileSelector(self.key, recursive=True, allow_not_found=True)
        found = self.s3.get_file_info(selector)
        return sorted(info.path.removeprefix(f"{self.key}/") for info in found if info.is_file)


@pytest.fixture
def prefix(s3, tmp_path):
    return Prefix(s3, tmp_path.name)


def test_folders_globs_and_csv_are_read(s, prefix):
    values = np.random.default_rng(1).normal(size=(400_000, 2))
    prefix.put("t/k=1/a b+.parquet", {"x": values[:-5, 0], "y": values[:-5, 1]})
    prefix.put("t/k=2/c.parquet", {"x": values[-5:, 0], "y": values[-5:, 1]})
    prefix.put("t/_SUCCESS", b"")
    prefix.put("t/more.csv", b"x;y\n1,5;2\n")
    for pattern in (prefix / "t", prefix / "**/*.parquet"):
        t = s.read_parquet(pattern)
        np.testing.assert_array_equal(t[["x", "y"]].to_array().compute(), values)
        assert t["k"].sum().compute() == 400_005
    assert s.read_csv(prefix / "t/*.csv").to_array().compute().tolist() == [[1.5, 2]]


def test_bad_paths_and_files_are_named(s, prefix):
    with data_error(prefix / "*.parquet", "no file matches"):
        s.read_parquet(prefix / "*.parquet")
    for path in ("s3://lake/pool2/a", "s3://lake/pool/../a", "s3://lake/*", "/tmp"):
        with data_error(path, "outside the pool's roots", "s3://lake/pool"):
            s.read_parquet(path)
    prefix.put("bad.parquet", b"PAR1 and no more")
    with data_error(prefix / "bad.parquet", "corrupt"):
        s.read_parquet(prefix / "bad.parquet")


def test_a_change_that_keeps_the_size_is_noticed(s, prefix):
    prefix.put("a.csv", b"x\n1\n")
    t = s.read_csv(prefix / "a.csv")
    prefix.put("a.csv", b"x\n2\n")
    with data_error(prefix / "a.csv", "changed"):
        t.write_parquet(prefix / "out")
    wait_until(lambda: prefix.files() == ["a.csv"])


def test_a_folder_is_written_and_overwritten_with_what_is_read_from_it(s, prefix):
    values = np.random.default_rng(1).normal(size=(1_000_000, 2))
    s.scatter(values).write_parquet(prefix / "out", columns=["x", "y"])
    np.testing.assert_array_equal(prefix.read("out").to_pandas(), values)
    first = prefix.files()
    assert first == ["out/_SUCCESS", *(f"out/part-{i:05}.parquet" for i in range(len(first) - 1))]
    t = s.read_parquet(prefix / "out")
    with data_error(prefix / "out", "exists"):
        t.write_parquet(prefix / "out")
    t[t["x"] > 3].write_parquet(prefix / "out", overwrite=True)
    np.testing.assert_array_equal(prefix.read("out").to_pandas(), values[values[:, 0] > 3])
    assert set(prefix.files()) & set(first) == {"out/_SUCCESS"}
    assert all(name.startswith("out/") for name in prefix.files())


def test_a_folder_in_the_middle_of_a_commit_is_left_alone(s, prefix):
    prefix.put("out/part-00000.parquet", {"x": [1]})
    prefix.put("out/_INCOMPLETE-abc", b"")
    before = prefix.files()
    for pattern in ("out", "out/*.parquet"):
        with data_error(prefix / "out", "is being written"):
            s.read_parquet(prefix / pattern)
    with data_error(prefix / "out", "is being written"):
        s.scatter(np.ones(3)).write_parquet(prefix / "out", overwrite=True)
    wait_until(lambda: prefix.files() == before)


@contextlib.contextmanager
def relay_to(endpoint, *, spoil=b"", tls=None):
    """Another address for it, which may speak TLS, or change words so that a request is refused."""

    def relay(client, *_):
        port = int(endpoint.rpartition(":")[2])
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            server = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            if tls:
                client = stack.enter_context(tls.wrap_socket(client, server_side=True))
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (chunk := source.recv(1 << 16)):
                    return
                if source is client:
                    server.sendall(chunk.replace(spoil, spoil.upper()))
                else:
                    client.sendall(chunk)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.02,)).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_commit_that_fails_halfway_loses_nothing(endpoint, prefix, overwrite):
    for i in range(2):
        prefix.put(f"in/part-{i:05}.parquet", {"x": [i]})
    before, name = prefix.files(), "in" if overwrite else "out"
    second_copy = f"PUT /{prefix.key}/{name}/part-00001".encode()
    with (
        relay_to(endpoint, spoil=second_copy) as relay,
        start_pool(relay, 1) as cluster,
        cluster.connect() as s,
    ):
        t = s.read_parquet(prefix / "in")
        with data_error(prefix / name, "part-00001"):
            t.assign(x=t["x"] + 5).write_parquet(prefix / name, overwrite=overwrite)
        wait_until(lambda: prefix.files() == before)
    assert prefix.read("in").to_pydict() == {"x": [0, 1]}


def test_a_cancelled_write_leaves_nothing(s, prefix):
    interrupt_a_write(s, prefix / "out", lambda: any("/file-" in name for name in prefix.files()))
    wait_until(lambda: prefix.files() == [])


def test_wrong_keys_are_reported_and_the_worker_exits_cleanly(endpoint, prefix):
    prefix.put("a.csv", b"x\n1\n")
    with start_pool(endpoint, 1, {**KEYS, "AWS_SECRET_ACCESS_KEY": "wrong"}) as cluster:
        with cluster.connect() as s, data_error(prefix / "a.csv", "ACCESS_DENIED"):
            s.read_csv(prefix / "a.csv")
        cluster.workers["pool-0"].drain()
        assert cluster.workers["pool-0"]._daemon._process.returncode == 0


@pytest.mark.parametrize(("start", "line_end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_https_trusts_the_roots_own_ca_alone(
    endpoint, prefix, tmp_path, monkeypatch, start, line_end
):
    monkeypatch.chdir(tmp_path)
    make = "req -x509 -noenc -subj /CN=s3 -addext subjectAltName=IP:127.0.0.1".split()
    for name in ("own", "other"):
        openssl(*make, "-out", f"{name}.pem", "-keyout", f"{name}.key")
    Path("ca.pem").write_bytes(start + Path("own.pem").read_bytes().replace(b"\n", line_end))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("own.pem", "own.key")
    prefix.put("a.csv", b"x\n1\n2\n")
    with relay_to(endpoint, tls=tls) as relay:
        with start_pool(relay, 1, ca_file="ca.pem") as cluster, cluster.connect() as s:
            assert s.read_csv(prefix / "a.csv")["x"].sum().compute() == 3
        with (
            start_pool(relay, 1, ca_file="other.pem") as cluster,
            cluster.connect() as s,
            data_error(prefix / "a.csv", "certificate"),
        ):
            s.read_csv(prefix / "a.csv")


def test_the_example_of_the_manual(endpoint, prefix, tmp_path):
    (tmp_path / "trips/2030").mkdir(parents=True)
    pq.write_table(pa.table({"km": [0.0, 2.5, 7.0]}), tmp_path / "trips/2030/january.parquet")
    prefix.put("rates/a.csv", b"zone;rate\n1;-99\n2;4\n")
    [example] = blocks("docs/pool-files.md", "python")
    example = example.replace("s3://lake/in/", prefix / "").replace("/data/out/", "out-")
    with start_pool(endpoint, 1, folders=[tmp_path]) as cluster, cluster.connect() as s:
        names = {"s": s}
        exec(example, names)
        np.testing.assert_array_equal(names["rates"]["rate"].compute(), [np.nan, 4])
    assert pq.read_table(tmp_path / "out-trips").to_pydict() == {"km": [2.5, 7.0]}
