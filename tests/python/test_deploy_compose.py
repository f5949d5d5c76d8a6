"""deploy/compose, as Compose resolves it, and its services in stand-ins for containers."""

import contextlib
import itertools
import json
import os
import shlex
import shutil
import time

import pytest

from containers import IMAGE_USER, Engine, Spec
from deploy_support import (
    COUNT_ROWS,
    DEMO_PASSED,
    DEPLOY,
    HTTP_GET,
    POOL_JOB,
    SITES,
    example,
    run,
    tool,
)
from support import ROOT, wait_until

DAEMONS = ("coordinator", *SITES, "pool")
PAGE = "compose.md"


def resolve(folder, **variables):
    # `config` needs no engine, and the address of none keeps it from the machine's.
    environment = {"HOME": str(folder), "DOCKER_HOST": "unix:///dev/null", **variables}
    command = [tool("docker-compose"), "--profile", "analyst", "config", "--format", "json"]
    result = run(*command, cwd=folder, env=environment)
    assert result.stderr == ""
    return json.loads(result.stdout)


class Project:
    """Does with a copy of deploy/compose what Docker would."""

    def __init__(self, folder):
        self.folder = shutil.copytree(DEPLOY / "compose", folder / "my compose")
        (self.folder / "compose.override.yaml").unlink(missing_ok=True)
        (self.folder / ".env").unlink(missing_ok=True)
        self.services = resolve(self.folder)["services"]
        self.engine = Engine(folder)
        self.running = {}

    def volume(self, name):
        return self.engine.folder / "volumes" / name

    def spec(self, name, replica=1):
        service, mounts = self.services[name], {}
        for mount in service["volumes"]:
            source = mount["source"]
            if mount["type"] == "volume":
                source = self.volume(source)
                source.mkdir(parents=True, exist_ok=True)
                # A new volume belongs to root, unless the image has a folder in its place.
                if mount["target"] == "/var/lib/insitu":
                    os.chown(source, IMAGE_USER, IMAGE_USER)
            mounts[mount["target"]] = (source, mount.get("read_only", False))
        entrypoint = service.get("entrypoint")
        return Spec(
            image=service["image"],
            hostname=f"{name}{replica}",
            entrypoint=entrypoint and [word.replace("$$", "$") for word in entrypoint],
            command=service.get("command"),
            environment=service.get("environment", {}),
            mounts=mounts,
            user=int(service.get("user", str(IMAGE_USER)).partition(":")[0]),
            groups=service.get("group_add", ()),
            capabilities=service.get("cap_add", ()),
        )

    def run(self, name, *command, **options):
        spec = self.spec(name)
        spec.command = list(command) or spec.command
        return self.engine.run(spec, **options)

    def up(self, *names):
        for name in names:
            for container in self.running.get(name, []):
                assert container.stop() == 0, container.log()
            count = self.services[name].get("deploy", {}).get("replicas", 1)
            self.running[name] = [self.engine.start(self.spec(name, n + 1)) for n in range(count)]
            self.engine.resolve(name, self.running[name][0])
        for name in names:
            for container in self.running[name]:
                container.wait_for(lambda: self.is_healthy(name, container))  # noqa: B023

    def is_healthy(self, name, container):
        kind, *probe = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return container.passes(probe)

    def follow(self, line):
        """Does one of the manual's `docker compose exec` or `run` lines."""
        match shlex.split(line, comments=True):
            case ["docker", "compose", "exec", name, *command]:
                return self.running[name][0].exec(*command).stdout
            case ["docker", "compose", "run", "--rm", name, *command]:
                return self.run(name, *command).stdout
        pytest.fail(f"cannot follow {line}")

    def python(self, script, *arguments, **options):
        return self.run("analyst", "python", "-c", script, *arguments, **options)


@pytest.fixture(scope="module")
def model():
    folder = DEPLOY / "compose"
    return resolve(folder, COMPOSE_FILE="compose.yaml", COMPOSE_DISABLE_ENV_FILE="true")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    with contextlib.closing(project.engine):
        yield project


@pytest.fixture(scope="module")
def consortium(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("compose"))
    with contextlib.closing(project.engine):
        project.run("certificates")
        project.run("demo-data")
        project.up(*DAEMONS)
        yield project


def test_only_the_coordinator_has_ports_and_only_on_loopback(project):
    services = resolve(project.folder, INSITU_STATUS_PORT="8080")["services"]
    ports = [
        (name, port["host_ip"], port["published"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
    ]
    assert ports == [
        ("coordinator", "127.0.0.1", "7000", 7000),
        ("coordinator", "127.0.0.1", "8080", 7080),
    ]


def test_members_share_a_network_only_with_the_coordinator(model):
    networks = {name: set(each.get("networks", ())) for name, each in model["services"].items()}
    hub = networks.pop("coordinator")
    for one, other in itertools.combinations(networks.values(), 2):
        assert not one & other
    for name in (*SITES, "pool"):
        [network] = networks[name]
        assert network in hub
        assert model["networks"][network]["internal"]


def test_no_member_sees_the_volumes_of_another_or_of_the_ca(model):
    for name in (*DAEMONS, "analyst"):
        for mount in model["services"][name]["volumes"]:
            assert mount["type"] == "bind" or mount["source"].startswith(f"{name}-")
            assert mount.get("read_only", False) == (mount["target"] != "/var/lib/insitu")


def test_every_service_is_confined(model):
    for name, service in model["services"].items():
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        assert service["security_opt"] == ["no-new-privileges:true"]
        if "user" in service or "cap_add" in service:
            assert service["network_mode"] == "none", name


def test_each_image_is_built_once(model):
    services = model["services"].values()
    built = [service for service in services if "build" in service]
    assert sorted(each["image"] for each in built) == sorted({each["image"] for each in services})
    for service in built:
        build = service["build"]
        assert build["context"] == str(ROOT)
        text = (ROOT / build["dockerfile"]).read_text()
        assert "target" not in build or f" AS {build['target']}\n" in text


def test_the_demo_runs_and_the_status_page_takes_the_password(consortium):
    *_, demo, show_password = example(PAGE, "# the demo").splitlines()
    assert DEMO_PASSED in consortium.follow(demo)
    password = consortium.follow(show_password).strip()
    url = "http://coordinator:7080/"
    assert consortium.python(HTTP_GET, url).stdout.startswith("401")
    assert consortium.python(HTTP_GET, url, password).stdout.startswith("200")


def test_each_pool_worker_has_its_own_name(consortium):
    assert consortium.python(POOL_JOB, "coordinator:7000").stdout == "pool-pool1 pool-pool2\n"


def test_a_second_start_changes_no_file(consortium):
    def files():
        folders = [consortium.volume("authority")]
        for kind in ("identity", "data"):
            folders += consortium.volume("").glob(f"*-{kind}")
        paths = [path for folder in folders for path in folder.rglob("*")]
        return {path: path.stat().st_mtime_ns for path in paths}

    before = files()
    consortium.run("certificates")
    consortium.run("demo-data")
    assert files() == before
    for site in SITES:
        assert os.listdir(consortium.volume(f"{site}-data")) == [f"{site}.csv"]


def test_a_site_serves_the_users_own_files(consortium):
    data = consortium.folder / "north data"
    data.mkdir(mode=0o750)
    os.chown(data, 1000, 1000)
    (data / "visits.csv").write_text("age\n" + "40\n" * 25)
    shutil.copy(consortium.volume("north-data") / "north.csv", data)
    (consortium.folder / "compose.override.yaml").write_text(example(PAGE, "group_add"))
    with (consortium.folder / "config/north.yaml").open("a") as config:
        config.write("  visits: /data/visits.csv\n")
    consortium.services = resolve(consortium.folder)["services"]
    consortium.up("north")

    assert consortium.python(COUNT_ROWS, "coordinator:7000", "visits").stdout == "25\n"
    _, check, verify = example(PAGE, "data check").splitlines()
    assert "visits" in consortium.follow(check)
    consortium.follow(verify)


def test_a_revoked_analyst_is_shut_out_until_it_has_a_new_key(consortium):
    def is_let_in():
        command = ["insitu", "workers", "--coordinator", "coordinator:7000"]
        return consortium.run("analyst", *command, check=False).returncode == 0

    # Without its own copy of the list, only the coordinator can refuse the analyst.
    assert is_let_in()
    consortium.follow(example(PAGE, "--revoke"))
    (consortium.volume("analyst-identity") / "crl.pem").unlink()
    wait_until(lambda: not is_let_in())
    shutil.rmtree(consortium.volume("analyst-identity"))
    consortium.run("certificates")
    assert is_let_in()


def test_old_certificates_are_renewed_unless_revoked(project):
    project.run("certificates")
    project.run("certificates", "--revoke", "east")
    files = {site: project.volume(f"{site}-identity") / "cert.pem" for site in SITES}
    before = {site: file.read_text() for site, file in files.items()}
    for site in ("east", "north"):
        os.utime(files[site], (0, time.time() - 300 * 86400))
    assert "east was not renewed" in project.run("certificates").stderr
    assert [site for site in SITES if files[site].read_text() != before[site]] == ["north"]


def test_a_lost_or_half_made_ca_is_replaced_in_every_identity(project):
    project.run("certificates")
    authority = project.volume("authority")
    old = (authority / "ca/ca.pem").read_text()
    (authority / "ca").rename(authority / "ca.new")
    project.run("certificates")
    trusted = {file.read_text() for file in project.volume("").glob("*-identity/ca.pem")}
    assert trusted == {(authority / "ca/ca.pem").read_text()} != {old}


@pytest.mark.parametrize("words", [["analyst"], ["--revoke"], ["--revoke", "nobody"]], ids=" ".join)
def test_a_mistaken_revocation_fails(project, words):
    result = project.run("certificates", *words, check=False)
    assert result.returncode != 0
    assert ("nobody" if "nobody" in words else "usage") in result.stderr
