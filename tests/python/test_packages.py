"""The archive, the wheels and scripts/install, used outside the checkout with no environment."""

import hashlib
import http.server
import json
import os
import re
import shlex
import shutil
import signal
import ssl
import subprocess
import sys
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

import insitu
from package_support import (
    SYSTEM_PATH,
    assert_loads_only,
    lend_packages,
    manual_commands,
    new_venv,
    run,
    script,
)
from small_models import SCORE, save_model
from spark_support import JVM_OPTIONS, require_spark
from support import ROOT, is_running, wait_until

TOOLCHAIN = Path(sys.base_prefix)
PROGRAMS = ["insitu", "insitu-coordinator", "insitu-runtime", "insitu-worker"]
# Where Debian, RHEL and SUSE keep the CAs that they trust.
BUNDLES = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
]
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_NO_CACHE_DIR": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}

# Scores a model, and prints the maps of the processes that it has started, and of theirs.
SHOW_MAPS = """
import json, os, sys, pathlib, insitu

def family(pid):
    for file in pathlib.Path(f"/proc/{pid}/task").glob("*/children"):
        for child in file.read_text().split():
            yield child
            yield from family(child)

policy = {"mode": "aggregate", "allow": ["models"]}
with insitu.local_cluster({"east": {"visits": sys.argv[1]}}, policy=policy) as cluster:
    s = cluster.connect()
    rows = s.table("visits")[["age", "event"]].to_array().astype("float32")
    assert 0 < s.load_model(sys.argv[2])(rows)[0].mean().compute() < 1
    processes = [pathlib.Path("/proc", pid) for pid in family(os.getpid())]
    maps = {(each / "exe").resolve().name: (each / "maps").read_text() for each in processes}
    print(json.dumps({name: text for name, text in maps.items() if name.startswith("insitu")}))
"""

SPARK_JOB = """
import os, pathlib, insitu
from pyspark.sql import SparkSession
from insitu.spark import Pool

spark = SparkSession.builder.master("local-cluster[1,1,1024]").getOrCreate()
with insitu.local_cluster({}) as cluster:
    with Pool(cluster.connect(), spark, identity=cluster.identity("spark", "pool")) as pool:
        t = pool.table(spark.range(100, numPartitions=1))
        print("sum", t["id"].sum().compute())
        twice = pool.to_dataframe(t.assign(twice=t["id"] * 2))
        print("twice", sum(row.twice for row in twice.collect()))
        for process in pathlib.Path("/proc").glob("[0-9]*"):
            try:
                words = (process / "cmdline").read_text().split("\\0")
            except (OSError, ValueError):
                continue
            if words[1:2] == ["--config"] and words[2].startswith(os.environ["SPARK_LOCAL_DIRS"]):
                print("worker", (process / "exe").resolve())
spark.stop()
"""

READ_S3 = """
import sys, insitu
root = {"path": "s3://lake", "endpoint": sys.argv[1], "region": "us-east-1"}
with insitu.local_cluster({}, pool=1, pool_roots=[root]) as cluster:
    try:
        cluster.connect().read_csv("s3://lake/*.csv")["x"].sum().compute()
    except insitu.Error as error:
        print(error)
"""


def require(condition, what):
    if not condition:
        assert not os.environ.get("INSITU_REQUIRE_TEST_TOOLS"), f"needs {what}"
        pytest.skip(f"needs {what}")


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(folder)) for path in paths}


@pytest.fixture(scope="module")
def home(tmp_path_factory, dist):
    """A user's folder, with `dist` and the examples. It is too large to keep."""
    folder = tmp_path_factory.mktemp("packages").resolve() / "my home"
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "dist").symlink_to(dist)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def archive(home):
    """The tree, unpacked as the manual says, and then moved."""
    commands = "\n".join(manual_commands("install.md", "tar -xf")).replace("/opt/", "opt/")
    assert run("sh", "-ec", commands, cwd=home, env={"PATH": SYSTEM_PATH}) == "0.1.0\n"
    return (home / "opt/insitu").rename(home / "moved tree")


@pytest.fixture(scope="module")
def installed(home):
    """A prefix that had other software in it."""
    prefix = home / ".local"
    for name in ("bin/other", "lib/libssl.so.3", "include/absl/status/statusor.h"):
        (prefix / name).parent.mkdir(parents=True, mode=0o700)
        (prefix / name).write_text("#error another's")
    script("install", prefix)
    return prefix


@pytest.fixture(scope="module")
def wheels(home):
    """A venv with both, and the output of the demo."""
    create, *rest = manual_commands("install.md", "dist/*.whl statsmodels")
    venv = new_venv(home / create.split()[-1], "statsmodels")
    return venv, run("/bin/sh", "-ec", "\n".join(rest), cwd=home, env=OFFLINE)


@pytest.fixture(scope="module")
def sdk_from_git(home):
    """The Python of a venv that has the SDK alone."""
    require(shutil.which("git", path=SYSTEM_PATH), "git")
    # A repository of the files as they are now, committed or not.
    repository, folder = home / "repository", home / "git"
    shutil.copytree(ROOT / "client/python", repository / "client/python", symlinks=True)
    for name in ("LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    commit = "git init; git add .; git -c user.name=test -c user.email=test@localhost commit -m all"
    run("sh", "-ec", commit, cwd=repository, env={"PATH": SYSTEM_PATH})
    venv = new_venv(folder / "study", "statsmodels", "hatchling")
    [command] = manual_commands("install.md", "git+")
    variables = {**OFFLINE, "PATH": SYSTEM_PATH, "REPOSITORY": repository.as_uri()}
    run("sh", "-ec", f"{command} --no-build-isolation", cwd=folder, env=variables)
    return venv / "bin/python"


def assert_demo_ran(output):
    assert float(re.search(r"The largest difference is (\S+)\.\n", output)[1]) < 1e-8
    assert "insitu.PolicyError" in output


def assert_daemons_load_only(folder, python, visit_files, tmp_path, env):
    model = save_model(tmp_path / "score.onnx", SCORE)
    maps = json.loads(run(python, "-c", SHOW_MAPS, visit_files["east"]["visits"], model, env=env))
    assert sorted(maps) == PROGRAMS[1:]
    for text in maps.values():
        assert_loads_only(text, folder)


def test_the_checksums_cover_the_files_that_the_manual_names(home):
    names = re.findall(r"^\| `(insitu\S+)` \|", (ROOT / "docs/install.md").read_text(), re.M)
    assert sorted(os.listdir(home / "dist")) == sorted([*names, "SHA256SUMS"])
    output = run("sha256sum", "--check", "SHA256SUMS", cwd=home / "dist")
    assert sorted(output.splitlines()) == [f"{name}: OK" for name in sorted(names)]


def test_the_two_wheels_run_the_demo_without_path(wheels, visit_files, tmp_path):
    venv, output = wheels
    assert_demo_ran(output)
    # As a Hadoop or conda shell would set it.
    variables = {"LD_LIBRARY_PATH": TOOLCHAIN / "lib"}
    assert_daemons_load_only(venv, venv / "bin/python", visit_files, tmp_path, variables)


@pytest.mark.parametrize("tree", ["archive", "installed"])
def test_the_sdk_from_git_runs_the_demo(tree, sdk_from_git, home, visit_files, tmp_path, request):
    prefix = request.getfixturevalue(tree)
    demo = (sdk_from_git, "examples/poisson_regression.py")
    assert_demo_ran(run(*demo, cwd=home, env={"PATH": prefix / "bin"}))
    for name in PROGRAMS:
        (tmp_path / name).symlink_to(prefix / "bin" / name)
    assert_daemons_load_only(prefix, sdk_from_git, visit_files, tmp_path, {"PATH": tmp_path})


def test_the_sdk_alone_says_how_to_get_the_daemons(sdk_from_git):
    code = "import insitu; insitu.local_cluster({'north': {}})"
    output = run(sdk_from_git, "-c", code, env={"PATH": SYSTEM_PATH}, code=1)
    assert "insitu-worker is not on PATH, and this Python has no insitu-daemons" in output


def test_wheels_of_two_versions_are_refused(wheels, tmp_path):
    (tmp_path / "insitu-0.0.9.dist-info").mkdir()
    (tmp_path / "insitu-0.0.9.dist-info/METADATA").write_text("Name: insitu\nVersion: 0.0.9\n")
    code = "import insitu; insitu.local_cluster({})"
    output = run(wheels[0] / "bin/python", "-c", code, cwd=tmp_path, code=1)
    assert "the SDK has version 0.0.9, and the wheel insitu-daemons 0.1.0" in output


def test_a_command_of_the_venv_becomes_the_program_itself(wheels, tmp_path):
    commands = wheels[0] / "bin"
    for name in ("insitu", "insitu-coordinator", "insitu-worker"):
        assert run(commands / name, "--version") == "0.1.0\n"
    run(commands / "insitu", "no such command", code=2)
    config = tmp_path / "worker.yaml"
    config.write_text("{name: north, plaintext: true, listen: '127.0.0.1:0'}")
    flags = ["--config", config, "--exit-with-parent", str(os.getpid())]
    with subprocess.Popen(
        [commands / "insitu-worker", *flags], env={}, stdout=subprocess.PIPE
    ) as worker:
        try:
            assert b"listening on" in worker.stdout.readline()
            program = Path(f"/proc/{worker.pid}/exe").resolve()
        finally:
            worker.send_signal(signal.SIGTERM)
    assert program.match("insitu_daemons/bin/insitu-worker")
    assert worker.returncode == 0


def test_a_spark_executor_finds_the_wheels_worker(wheels, tmp_path):
    require_spark()
    venv, _ = wheels
    lend_packages(venv, "pyspark", "pyarrow")
    [packages] = venv.glob("lib/python3.??/site-packages")
    for name in ("home", "local", "conf"):
        (tmp_path / name).mkdir()
    for name in ("bin", "jars", "python"):
        (tmp_path / "home" / name).symlink_to(packages / "pyspark" / name)
    options = f"{JVM_OPTIONS} -Djava.io.tmpdir={tmp_path / 'local'}"
    (tmp_path / "conf/spark-defaults.conf").write_text(
        f"spark.ui.enabled false\nspark.ui.showConsoleProgress false\n"
        f"spark.driver.extraJavaOptions {options}\nspark.executor.extraJavaOptions {options}\n"
    )
    variables = {
        "PATH": SYSTEM_PATH,
        "JAVA_HOME": Path(shutil.which("java")).resolve().parents[1],
        "PYSPARK_PYTHON": venv / "bin/python",
        "SPARK_HOME": tmp_path / "home",
        "SPARK_CONF_DIR": tmp_path / "conf",
        "SPARK_LOCAL_DIRS": tmp_path.resolve() / "local",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        # No worker would start if this reached it.
        "INSITU_WORKER__NO_SUCH_KEY": "1",
    }
    lines = run(venv / "bin/python", "-c", SPARK_JOB, cwd=tmp_path, env=variables).splitlines()
    worker = packages / "insitu_daemons/bin/insitu-worker"
    assert {"sum 4950.0", "twice 9900.0", f"worker {worker}"} <= set(lines)


@pytest.mark.parametrize(
    ("tree", "compiler"),
    [("archive", "/usr/bin/g++"), ("installed", TOOLCHAIN / "bin/x86_64-conda-linux-gnu-g++")],
    ids=["archive-system", "installed-toolchain"],
)
def test_the_cpp_example_builds_and_runs(tree, compiler, home, visit_files, tmp_path, request):
    require(shutil.which(compiler), "the system's g++")
    prefix = request.getfixturevalue(tree)
    (tmp_path / "insitu").symlink_to(prefix)
    (tmp_path / "examples").symlink_to(home / "examples")
    # Not the toolchain's own folder, beside which CMake would find its Abseil.
    (tmp_path / "bin").mkdir()
    for name in ("cmake", "ninja"):
        (tmp_path / "bin" / name).symlink_to(TOOLCHAIN / "bin" / name)
    variables = {"HOME": tmp_path, "PATH": f"{tmp_path / 'bin'}:{SYSTEM_PATH}"}
    variables |= {"CXX": compiler, "CMAKE_GENERATOR": "Ninja"}
    commands = manual_commands("cpp.md", "build-example")
    run("sh", "-ec", "\n".join(commands[:2]), cwd=tmp_path, env=variables)
    cache = (tmp_path / "build-example/CMakeCache.txt").read_text()
    assert prefix in Path(re.search("^absl_DIR:PATH=(.*)", cache, re.M)[1]).resolve().parents

    program, _, *arguments = shlex.split(commands[-1])
    if tree == "archive":
        assert str(TOOLCHAIN) not in run("ldd", program, cwd=tmp_path)
    sites = [f"{site}:visits={files['visits']}" for site, files in visit_files.items()]
    command = [prefix / "bin/insitu", "local", "--json", *sites]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={}) as cluster:
        try:
            address = json.loads(cluster.stdout.readline())["coordinator"]
            assert "over 3 sites" in run(program, address, *arguments, cwd=tmp_path)
        finally:
            cluster.terminate()


def test_the_archive_names_nothing_of_the_machine_that_built_it(home, archive):
    for name in files_in(archive):
        data = (archive / name).read_bytes()
        assert os.fsencode(TOOLCHAIN) not in data, name
    [packed] = home.glob("dist/*.tar.gz")
    with tarfile.open(packed) as members:
        assert {
            (each.uid, each.gid, each.mode & 0o026) for each in members if not each.issym()
        } == {(0, 0, 0o004)}
    assert files_in(archive) == set((archive / "share/insitu/files.txt").read_text().splitlines())


def test_the_archive_has_the_cuda_back_end_but_none_of_nvidias_libraries(archive):
    built = (ROOT / "build/lib/libinsitu_cuda.so").exists()
    found = [name for name in files_in(archive) if re.search(r"(lib|_)cu(da|blas)", name)]
    assert found == (["lib/libinsitu_cuda.so"] if built else [])


def test_the_wheel_needs_only_the_glibc_of_its_tag(home, wheels):
    [wheel] = home.glob("dist/insitu_daemons-*.whl")
    [package] = wheels[0].glob("lib/python3.??/site-packages/insitu_daemons")
    files = [*package.glob("bin/*"), *package.glob("lib/**/*.so*")]
    text = run(TOOLCHAIN / "bin/x86_64-conda-linux-gnu-readelf", "-dV", *files)
    newest = max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", text)))
    assert wheel.name.endswith(f"manylinux_2_{newest}_x86_64.whl")
    outside = set(re.findall(r"Shared library: \[(.*)\]", text)) - {file.name for file in files}
    glibc = {"libc", "libdl", "libm", "libpthread", "libresolv", "librt", "ld-linux-x86-64"}
    assert {name.partition(".")[0] for name in outside} <= glibc


def test_every_library_is_in_the_sbom_and_has_its_licence(home, archive):
    licences = archive / "share/insitu/licenses"
    components = json.loads((archive / "share/insitu/sbom.cdx.json").read_text())["components"]
    listed = {
        file["name"]: file["hashes"][0]["content"]
        for each in components
        for file in each.get("components", [])
    }
    assert listed == {
        str(file.relative_to(archive)): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in archive.glob("lib/insitu/lib/*.so*")
    }
    names = {each["name"] for each in components}
    assert {"openssl", "libarrow", "onnxruntime-cpp", "eigen", "cli11"} <= names
    assert names - set(os.listdir(licences)) <= {"libsqlite", "cudart_static"}
    assert "GNU GENERAL PUBLIC LICENSE" in (licences / "libstdcxx/COPYING3").read_text()
    for wheel in home.glob("dist/*.whl"):
        with zipfile.ZipFile(wheel) as contents:
            texts = [contents.read(name) for name in contents.namelist() if "/licenses/" in name]
        assert (ROOT / "LICENSE").read_bytes() in texts


@pytest.mark.parametrize("bundle", BUNDLES)
def test_s3_over_https_trusts_the_hosts_authorities(wheels, tmp_path, bundle):
    unshare = ["unshare", "--mount", "--map-root-user"]
    can_mount = subprocess.run([*unshare, "true"], check=False).returncode == 0
    require(can_mount, "mount namespaces")
    requests = []

    class Bucket(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(403)

        do_HEAD = do_GET  # noqa: N815

    make = "openssl req -x509 -noenc -subj /CN=s3 -addext subjectAltName=IP:127.0.0.1 -out cert.pem"
    run(*make.split(), "-keyout", "key.pem", cwd=tmp_path, env={"PATH": TOOLCHAIN / "bin"})
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    variables = {"PATH": SYSTEM_PATH, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    variables["AWS_EC2_METADATA_DISABLED"] = "true"
    with http.server.HTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        read = [wheels[0] / "bin/python", "-c", READ_S3, f"https://127.0.0.1:{server.server_port}"]
        try:
            run(*read, env=variables)
            assert requests == []
            trust = f'mount -t tmpfs none /etc; install -D cert.pem {bundle}; exec "$@"'
            run(*unshare, "sh", "-ec", trust, "sh", *read, cwd=tmp_path, env=variables)
            assert any(path.startswith("/lake") for path in requests)
        finally:
            server.shutdown()
            thread.join()


def test_install_gives_the_archives_tree_and_leaves_other_software_alone(installed, archive):
    others = {"bin/other", "lib/libssl.so.3", "include/absl/status/statusor.h"}
    assert files_in(installed) == files_in(archive) | others
    assert {(installed / name).read_text() for name in others} == {"#error another's"}
    assert (installed / "bin").stat().st_mode & 0o777 == 0o700
    # Nothing of another project is where a loader, a compiler or CMake would find it.
    for folder in ("bin", "include", "lib", "lib/cmake", "share"):
        assert {name for name in os.listdir(archive / folder) if "insitu" not in name} <= {"cmake"}


def test_installing_over_running_daemons_replaces_and_removes_files(
    archive, home, visit_files, visits, tmp_path, monkeypatch
):
    prefix = shutil.copytree(archive, home / "upgraded", symlinks=True)
    monkeypatch.setenv("PATH", f"{prefix / 'bin'}:{os.environ['PATH']}")
    with insitu.local_cluster(visit_files, policy={"mode": "public"}) as cluster:
        pid = cluster.workers["east"].pid
        script("install", "--without-sdk", prefix)
        assert os.readlink(f"/proc/{pid}/exe") == f"{prefix / 'bin/insitu-worker'} (deleted)"
        s = cluster.connect()
        rows = s.table("visits")[["age", "event"]].to_array().astype("float32")
        _, doubled = s.load_model(save_model(tmp_path / "score.onnx", SCORE))(rows)
        assert doubled[:, 0].sum().compute() == 2 * visits["age"].sum()
    wait_until(lambda: not is_running(pid))
    assert not (prefix / "include/insitu").exists()
    assert os.listdir(prefix / "lib/insitu") == ["lib"]

    [remove] = re.findall(r"`(xargs rm .*?)`", (ROOT / "docs/install.md").read_text())
    run("sh", "-ec", remove, cwd=prefix, env={"PATH": SYSTEM_PATH})
    assert files_in(prefix) == set()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("bin/insitu", "another's", "bin/insitu, which no earlier install put there"),
        ("include/insitu/insitu.h", "another's", "insitu.h, which no earlier install put there"),
        ("bin", "a file", "bin is not a folder"),
        ("share/insitu/files.txt", "../insitu.txt\n", "files.txt:1: '../insitu.txt' is no file"),
    ],
)
def test_install_changes_nothing_if_something_is_in_the_way(name, text, cause, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    assert cause in script("install", tmp_path, code=1)
    assert files_in(tmp_path) == {name}
    assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize(
    "command", [["install"], ["install", ""], ["package", "a", "b"], ["check-images", "--no"]]
)
def test_bad_usage_exits_with_2(command):
    assert "usage" in script(*command, code=2)


def test_the_shells_settings_do_not_reach_a_local_cluster(visit_files, monkeypatch):
    monkeypatch.setenv("INSITU_WORKER__POLICY__MODE", "public")
    monkeypatch.setenv("INSITU_COORDINATOR__NO_SUCH_KEY", "1")
    monkeypatch.setenv("INSITU_OTHER", "kept")
    with insitu.local_cluster(visit_files) as cluster:
        with pytest.raises(insitu.PolicyError):
            cluster.connect().table("visits")["age"].compute()
        variables = Path(f"/proc/{cluster.workers['east'].pid}/environ").read_bytes().split(b"\0")
    assert b"INSITU_OTHER=kept" in variables
    assert not any(each.startswith(b"INSITU_WORKER__") for each in variables)
