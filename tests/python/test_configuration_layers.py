"""A file, the environment and flags, in rising order; and `--check`."""

import os
import subprocess

import pytest

import insitu
from cli_support import cli
from manual_support import blocks
from support import ROOT

WORKER = """name: north
plaintext: true
listen: 127.0.0.1:0
policy: &shared
  mode: approved
  min_rows: 11
  min_cell: 4
datasets:
  visits:
    path: visits.csv
    policy: {analysts: [analyst-1]}
  Twin: {path: visits.csv, policy: *shared}
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/visits.csv").write_text("age\n" + "40\n" * 30)
    (tmp_path / "site/worker.yaml").write_text(WORKER)
    return tmp_path / "site/worker.yaml"


def check(*words, program="insitu-worker", **variables):
    command = [program, *map(str, words), "--check"]
    env = {**os.environ, **variables}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def datasets_served(*words, cwd, **variables):
    command = ["insitu-worker", *map(str, words)]
    env = {**os.environ, **variables}
    with subprocess.Popen(command, env=env, cwd=cwd, stdout=subprocess.PIPE, text=True) as worker:
        try:
            with insitu.connect_worker(worker.stdout.readline().split()[-1]) as client:
                return {each.name: each for each in client.datasets()}
        finally:
            worker.kill()


def test_flags_beat_the_environment_which_beats_the_file(config, tmp_path):
    (tmp_path / "labs.csv").write_text("chol\n200\n")
    served = datasets_served(
        *("--set", "policy.min_rows=13", "--config", config, "--set", "policy.min_rows=14"),
        *("--set", "datasets={Lab.2: labs.csv}"),
        cwd=tmp_path,
        INSITU_WORKER__POLICY="{min_rows: 99, min_cell: 9, allow: [models]}",
        INSITU_WORKER__POLICY__MIN_ROWS="12",
        INSITU_WORKER__POLICY__MIN_CELL="5\r\n",
        INSITU_COORDINATOR__SITES="not for a worker",
        INSITU_WORKER_SERVICE_HOST="what Kubernetes sets for a service",
    )
    policy, twins = served["visits"].policy, served["Twin"].policy
    assert (policy["mode"], policy["min_rows"], policy["min_cell"]) == ("approved", 14, 5)
    assert policy["allow"] == ["models"]
    assert "analysts" in policy
    # A YAML alias of the block keeps the file's values.
    assert (twins["min_rows"], twins["min_cell"]) == (11, 4)
    assert list(served["Lab.2"].columns) == ["chol"]


def test_an_override_unhides_no_column_and_sets_no_idle_threshold(config, tmp_path):
    (config.parent / "visits.csv").write_text("id,name,age\n1,a,40\n")
    hide = ["--set", "policy.hidden_columns=[id]", "--set", "policy.hidden_columns=[name]"]
    assert list(datasets_served("--config", config, *hide, cwd=tmp_path)["visits"].columns) == [
        "age"
    ]
    config.write_text(WORKER.replace("approved", "public"))
    result = check("--config", config, "--set", "policy.min_rows=1000")
    assert "--set: `policy.min_rows` would not apply" in result.stderr


def test_overrides_are_listed_without_values_and_a_near_miss_is_named(config):
    variables = {"INSITU_WORKER__CACHE_MB": "4321", "INSITU_WORKER_THREADS": "2"}
    errors = check("--config", config, INSITU_WORKER_PORT="tcp://10.0.0.1:1", **variables).stderr
    assert "INSITU_WORKER__CACHE_MB sets `cache_mb`\n" in errors
    assert "ignoring INSITU_WORKER_THREADS" in errors
    assert "_PORT" not in errors


def test_no_file_is_needed_and_the_commands_find_the_same_state(tmp_path, monkeypatch):
    settings = {"NAME": "no", "PLAINTEXT": "true", "LISTEN": "127.0.0.1:0", "STATE": "kept"}
    for key, value in settings.items():
        monkeypatch.setenv(f"INSITU_WORKER__{key}", value)
    monkeypatch.chdir(tmp_path)
    assert datasets_served(cwd=tmp_path) == {}
    assert [path.name for path in tmp_path.iterdir()] == ["kept"]
    assert "ListDatasets" in cli("audit", "show")


def test_insitu_local_ignores_a_deployed_workers_variables(config, monkeypatch):
    monkeypatch.setenv("INSITU_WORKER__POLICY__MODE", "public")
    command = ["insitu", "local", f"north:visits={config.parent}/visits.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as local:
        try:
            line = next(line for line in local.stdout if line.startswith("coordinator"))
            with insitu.connect(line.split()[1]) as session, pytest.raises(insitu.PolicyError):
                session.table("visits")["age"].compute()
        finally:
            local.terminate()


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("threads=0", "--set: `threads` must be a whole number"),
        ("thread=2", "--set: `thread` is not a known key"),
        ("policy.min_row=2", "--set: `policy.min_row` is not a known key"),
        ("policy.mode=", "--set: `policy.mode` is empty"),
        ("policy..mode=public", "is not a key"),
        ("policy={mode: [}", "--set: `policy` is not valid YAML"),
        ("policy={mode: public, mode: approved}", "`policy.mode` is given twice"),
        ("policy={a: 1} {b: 2}", "--set: `policy`"),
        ("policy=false", "--set: `policy` would replace the whole block"),
        ("datasets.twin.path=visits.csv", "is probably meant for `datasets.Twin`"),
        ("datasets.VI_SITS=visits.csv", "is probably meant for `datasets.visits`"),
        ("datasets.visits=new.csv", "would replace the whole block at"),
        ("datasets={visits: {policy: null}}", "`datasets.visits.policy` would replace"),
        ("listen=[::2]:7000", "`[::2]:7000` is not a loopback address"),
        ("log.format=xml", "`log.format` must be text or json"),
        ("log.level=debug", "`log.level` must be info, warning or error"),
        ("http=127.0.0.1:80", "`http` must be true, false, or a block"),
        ("http.listen=0.0.0.0:7081", "`http.listen` is not a loopback address, so it needs"),
        ("http.password_file=absent", "`http.password_file` is wrong: cannot read absent"),
        ("http.tls=true", "`http.tls` needs `identity`"),
    ],
)
def test_a_bad_setting_is_named_with_its_origin(config, setting, words):
    result = check("--config", config, "--set", setting)
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr


@pytest.mark.parametrize(
    ("listen", "http", "collides"),
    [
        ("localhost:7081", "http=true", True),
        ("127.0.0.1:7300", "http.listen=127.0.0.1:7300", True),
        ("127.0.0.2:7300", "http.listen=127.0.0.1:7300", False),
        ("127.0.0.1:0", "http.listen=127.0.0.1:0", False),
        ("127.0.0.1:7081", "http=false", False),
    ],
)
def test_http_cannot_have_the_daemons_own_port(config, listen, http, collides):
    result = check("--config", config, "--set", f"listen={listen}", "--set", http)
    assert result.returncode == int(collides)
    assert ("which `listen` has" in result.stderr) == collides


def test_an_error_names_the_variable_or_the_line(config):
    assert (
        "INSITU_WORKER__POLICY__MIN_ROWS: `policy.min_rows` must be"
        in check("--config", config, INSITU_WORKER__POLICY__MIN_ROWS="many").stderr
    )
    config.write_text(WORKER.replace("min_cell: 4", "min_cell: few"))
    result = check("--config", config, "--set", "policy.min_rows=20")
    assert f"{config}:7: `policy.min_cell` must be" in result.stderr


@pytest.mark.parametrize("words", [[], ["--set", "threads"], ["--config", "", "--set", "name=a"]])
def test_bad_flags_exit_with_2(words):
    assert check(*words).returncode == 2


def test_check_writes_nothing_and_warns_of_a_missing_file(config):
    (config.parent / "visits.csv").unlink()
    result = check("--config", config, "--set", "gpu={device: 1}", "--set", "gpu=true")
    assert (result.returncode, result.stdout) == (0, "The configuration is valid.\n")
    assert f"{config}:10: `datasets.visits` cannot be served" in result.stderr
    assert list(config.parent.iterdir()) == [config]


def test_check_covers_the_pool_block_and_the_identity(tmp_path):
    pool = ["--set", "name=p", "--set", "plaintext=true", "--set", "coordinator=127.0.0.1:1"]
    assert check(*pool, "--set", f"pool.roots=[{tmp_path}]").returncode == 0
    assert "`pool.roots.1`" in check(*pool, "--set", f"pool.roots=[{tmp_path}/absent]").stderr
    hub = ["--set", "listen=127.0.0.1:0", "--set", f"identity={tmp_path}"]
    assert "--set: `identity` is wrong" in check(*hub, program="insitu-coordinator").stderr


YAML_EXAMPLES = [
    pytest.param(text, id=f"{page}-{number}")
    for page in (
        *("configuration", "datasets", "harmonising", "policy", "pool-files"),
        *("monitoring", "site-operator"),
    )
    for number, text in enumerate(blocks(ROOT / f"docs/{page}.md", "yaml"))
]


@pytest.fixture(scope="module")
def identities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identities")
    cli("pki", "init", folder / "ca", "--name", "Manual")
    for name, role in {"north": "site", "pool": "pool", "hub": "coordinator"}.items():
        own = ["--name", name, "--role", role]
        cli("pki", "request", folder / f"{name}-identity", *own, "--host", "hub.example.org")
        cli("pki", "sign", folder / f"{name}-identity/request.pem", "--ca", folder / "ca", *own)
    (folder / "status-password").write_text("long enough to pass\n")
    return folder


@pytest.mark.parametrize("text", YAML_EXAMPLES)
def test_the_manuals_configurations_are_valid(identities, text):
    text = text.replace("/data/lake", ".").replace("/data/out", ".")
    if "identity:" not in text:
        name = "pool" if text.startswith("pool:") else "north"
        text += f"name: {name}\nidentity: {name}-identity\ncoordinator: hub.example.org:7000\n"
    (identities / "example.yaml").write_text(text)
    program = "insitu-coordinator" if "\nsites:" in text else "insitu-worker"
    result = check("--config", identities / "example.yaml", program=program)
    assert result.returncode == 0, result.stderr
