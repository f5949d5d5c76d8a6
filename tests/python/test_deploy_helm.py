"""What the charts render, and the values that they refuse."""

import json
from importlib.metadata import version

import pytest

from deploy_support import DEPLOY, import_yaml, run
from kubernetes_support import tool_environment

yaml = import_yaml()

LEAST = {
    "site": {"name": "north", "coordinator": "192.0.2.1:7000", "identity": {"existingSecret": "a"}},
    "coordinator": {
        "identity": {"existingSecret": "a"},
        "pool": {"identity": {"existingSecret": "b"}},
    },
}
PEERS = [{"ipBlock": {"cidr": "198.51.100.0/24"}}]
ODD_NAMES = ["no", "007", "1e3", "null", "~", "[a]", 'it\'s "x": #1 $(A) {{ .B }}', "Zürich 🏥"]


@pytest.fixture
def helm(tmp_path):
    def helm(chart, values, *command, **options):
        """`values` is a dict or YAML, and goes over the least that the chart needs."""
        (tmp_path / "least.yaml").write_text(json.dumps(LEAST[chart]))
        text = values if isinstance(values, str) else json.dumps(values, ensure_ascii=False)
        (tmp_path / "values.yaml").write_text(text)
        return run(
            *("helm", *command, DEPLOY / f"helm/insitu-{chart}"),
            *("--values=least.yaml", "--values=values.yaml"),
            cwd=tmp_path,
            env=tool_environment(tmp_path),
            **options,
        )

    return helm


@pytest.fixture
def render(helm):
    def render(chart, values):
        """By kind and name. The release is `x`."""
        objects = filter(None, yaml.safe_load_all(helm(chart, values, "template", "x").stdout))
        return {(each["kind"], each["metadata"]["name"]): each for each in objects}

    return render


def config_of(objects, name="insitu-x"):
    [text] = objects["ConfigMap", name]["data"].values()
    return text


def rules_of(objects, name="insitu-x"):
    """The rules for ingress, and those for egress but for DNS."""
    policy = objects["NetworkPolicy", name]["spec"]
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    *egress, dns = policy["egress"]
    assert {port["port"] for port in dns["ports"]} == {53}
    assert dns["to"]
    return policy.get("ingress", []), egress


def tcp(port):
    return [{"protocol": "TCP", "port": port}]


@pytest.mark.parametrize("chart", LEAST)
def test_the_charts_pass_lint_and_have_the_products_version(helm, chart):
    assert "0 chart(s) failed" in helm(chart, {}, "lint", "--strict").stdout
    about = yaml.safe_load((DEPLOY / f"helm/insitu-{chart}/Chart.yaml").read_text())
    assert about["appVersion"] == version("insitu")


@pytest.mark.parametrize("chart", LEAST)
def test_a_packaged_chart_stands_alone(helm, chart, tmp_path):
    expected = helm(chart, {}, "template", "x").stdout
    options = {"cwd": tmp_path, "env": tool_environment(tmp_path)}
    run("helm", "package", DEPLOY / f"helm/insitu-{chart}", **options)
    [package] = tmp_path.glob("*.tgz")
    assert run("helm", "template", "x", package, "-f", "least.yaml", **options).stdout == expected


def test_names_stay_text(render):
    for name in ODD_NAMES:
        values = {"name": name, "config": {"datasets": {name: f"/data/{name}"}}}
        config = yaml.safe_load(config_of(render("site", values)))
        assert (config["name"], config["datasets"]) == (name, values["config"]["datasets"])
    objects = render("coordinator", {"sites": [{"name": name} for name in ODD_NAMES]})
    assert yaml.safe_load(config_of(objects))["sites"] == dict.fromkeys(ODD_NAMES, "dials_in")


def test_large_numbers_and_dates_keep_their_form(helm):
    values = """
        spillMi: 1000000
        config: {gather_mb: 20000000}
        pool: {spillMi: 3000000, config: {policy: {expires: 2030-12-31}}}
    """
    text = helm("coordinator", values, "template", "x").stdout
    for form in ("spill_mb: 1000000", "gather_mb: 20000000", '"3000000"', '"2030-12-31"'):
        assert form in text
    assert "e+" not in text


@pytest.mark.parametrize("end", ["", "\n", "\r\n"], ids=repr)
def test_text_reaches_the_daemon_as_it_was_written(render, end):
    text = "# Ours.\ndatasets:\n  no: {path: /data/a.csv, columns: [y, 007]}" + end
    config = config_of(render("site", {"configText": text, "config": {"threads": 3}}))
    assert config.startswith(text)
    assert yaml.safe_load(config)["threads"] == 3


@pytest.mark.parametrize(
    ("chart", "values", "words"),
    [
        ("site", "name: no", "/name"),
        ("site", "name: 007", "/name"),
        ("site", "name: ''", "name must be"),
        ("site", "coordinator: hub", "/coordinator"),
        ("site", "replicas: 2", "replicas"),
        ("site", "identity: {existingSecret: ''}", "identity.existingSecret"),
        ("site", "config: {datasets: {no: a.csv}}", "'false'"),
        ("site", "config: {datasets: {a: {columns: [x, y]}}}", "columns/1"),
        ("site", "config: {policy: {analysts: [007]}}", "analysts/0"),
        ("site", "config: {drain_seconds: 99}", "drainSeconds"),
        ("site", "configText: 'state: /data'", "persistence"),
        ("site", "{configText: 'threads: 1', config: {threads: 2}}", "`threads` is in both"),
        ("site", "configText: 'a: ['", "not a YAML map"),
        ("site", "configText: '  threads: 1'", "first column"),
        ("site", "coordinator: 'hub.example.org:7000'", "networkPolicy.to"),
        ("site", "proxy: {url: 'http://me:secret@proxy:3128'}", "/proxy/url"),
        ("site", "proxy: {existingSecret: p}", "networkPolicy.port"),
        ("site", "proxy: {existingSecret: p, url: 'http://p:1'}", "only one"),
        ("coordinator", "sites: [{name: no}]", "sites/0/name"),
        ("coordinator", "sites: [{name: a}, {name: a}]", "twice"),
        ("coordinator", "pool: {identity: {existingSecret: ''}}", "pool.identity.existingSecret"),
        ("coordinator", "pool: {config: {pool: {spill_mb: 1}}}", "pool.spillMi"),
        ("coordinator", "pool: {autoscaling: {enabled: true, minReplicas: 9}}", "maxReplicas"),
        (
            "coordinator",
            "pool: {autoscaling: {enabled: true}, resources: {requests: null, limits: null}}",
            "requests.cpu",
        ),
    ],
)
def test_a_mistake_is_refused_by_name(helm, chart, values, words):
    result = helm(chart, values, "template", "x", check=False)
    assert result.returncode != 0
    assert words in result.stderr


@pytest.mark.parametrize(
    ("values", "cidr", "port"),
    [
        ({}, "192.0.2.1/32", 7000),
        ({"coordinator": "[2001:db8::1]:443"}, "2001:db8::1/128", 443),
        ({"proxy": {"url": "http://192.0.2.9:3128/"}}, "192.0.2.9/32", 3128),
        ({"coordinator": "hub:443", "networkPolicy": {"to": PEERS}}, "198.51.100.0/24", 443),
        (
            {"proxy": {"existingSecret": "p"}, "networkPolicy": {"to": PEERS, "port": 8080}},
            "198.51.100.0/24",
            8080,
        ),
    ],
)
def test_a_site_takes_nothing_in_and_reaches_one_port(render, values, cidr, port):
    objects = render("site", values)
    assert rules_of(objects) == ([], [{"to": [{"ipBlock": {"cidr": cidr}}], "ports": tcp(port)}])
    assert ("Service", "insitu-x-http") not in objects


def test_the_http_port_opens_only_with_a_password_and_to_named_peers(render):
    password, peers = {"http": {"existingSecret": "p"}}, {"networkPolicy": {"httpFrom": PEERS}}
    assert rules_of(render("site", password))[0] == []
    assert rules_of(render("site", peers))[0] == []
    assert rules_of(render("site", password | peers))[0] == [{"from": PEERS, "ports": tcp(7081)}]


def test_the_pool_and_dialled_sites_pass_a_narrowed_policy(render):
    sites = [{"name": "a"}, {"name": "b", "address": "192.0.2.2:7001"}]
    objects = render("coordinator", {"sites": sites, "networkPolicy": {"from": PEERS}})
    hub = {"podSelector": objects["StatefulSet", "insitu-x"]["spec"]["selector"]}
    pool = {"podSelector": objects["Deployment", "insitu-x-pool"]["spec"]["selector"]}
    assert rules_of(objects) == (
        [{"from": [*PEERS, pool], "ports": tcp(7000)}],
        [{"to": [{"ipBlock": {"cidr": "192.0.2.2/32"}}], "ports": tcp(7001)}],
    )
    assert rules_of(objects, "insitu-x-pool") == ([], [{"to": [hub], "ports": tcp(7000)}])


def test_a_gpu_is_requested_and_enabled_for_that_daemon_alone(render):
    objects = render("coordinator", {"pool": {"gpu": {"enabled": True}}})
    for kind, name, has_gpu in [("StatefulSet", "insitu-x", 0), ("Deployment", "insitu-x-pool", 1)]:
        [container] = objects[kind, name]["spec"]["template"]["spec"]["containers"]
        assert container["resources"]["limits"].get("nvidia.com/gpu", 0) == has_gpu
        assert yaml.safe_load(config_of(objects, name)).get("gpu", False) == has_gpu
    own = render("site", {"gpu": {"enabled": True}, "configText": "gpu: {memory_mb: 9}"})
    assert yaml.safe_load(config_of(own))["gpu"] == {"memory_mb": 9}


def test_the_grace_period_outlasts_draining(render):
    objects = render("site", {"drainSeconds": 600})
    pod = objects["StatefulSet", "insitu-x"]["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] > 602
    assert yaml.safe_load(config_of(objects))["drain_seconds"] == 600


def test_optional_parts_can_be_left_out(render):
    values = {
        "pool": {"enabled": False},
        "networkPolicy": {"enabled": False},
        "persistence": {"existingClaim": "ours"},
    }
    objects = render("coordinator", values)
    assert sorted(kind for kind, _ in objects) == ["ConfigMap", "Service", "StatefulSet"]
    volumes = objects["StatefulSet", "insitu-x"]["spec"]["template"]["spec"]["volumes"]
    assert {"name": "state", "persistentVolumeClaim": {"claimName": "ours"}} in volumes
