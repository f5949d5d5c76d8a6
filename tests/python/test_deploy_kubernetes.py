"""The charts on a real control plane, and real daemons from the pods that it makes."""

import contextlib
import json
import os
import shlex
import shutil

import pytest

from containers import IMAGE_USER, Engine, Spec
from deploy_support import (
    COUNT_ROWS,
    DEMO,
    DEMO_PASSED,
    DEPLOY,
    HTTP_GET,
    POOL_JOB,
    SITES,
    example,
    write_demo_files,
)
from kubernetes_support import ControlPlane, Kubelet, probe
from support import wait_until

PAGE = "kubernetes.md"
HUB = "hub.example.org:7000"
PASSWORD = "a password: 'long' enough"
PEERS = [{"namespaceSelector": {"matchLabels": {"team": "no"}}}]
LEAST_SITE = {"name": "a", "coordinator": "192.0.2.1:7000", "identity": {"existingSecret": "007"}}


def helm(cluster, verb, release, chart, values, *flags):
    chart = DEPLOY / f"helm/insitu-{chart}"
    text = json.dumps(values, ensure_ascii=False)
    result = cluster.run("helm", verb, release, chart, "-f-", *flags, input=text)
    # The API server warns of unknown fields, deprecations and breaches of Pod Security.
    assert "warn" not in result.stderr.lower(), result.stderr


def upgrade(cluster, release, chart, values):
    """Gives the pod that replaces the StatefulSet's."""
    name = f"insitu-{release}-0"
    old = cluster.get("pod", name)["metadata"]["uid"]
    helm(cluster, "upgrade", release, chart, values, "--reuse-values")

    def successors():
        pods = cluster.get("pods", release=release)
        return [p for p in pods if p["metadata"]["name"] == name and p["metadata"]["uid"] != old]

    cluster.wait_for(successors)
    return successors()[0]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture(scope="module")
def installed(cluster):
    """The manual's consortium. East and south follow north's steps."""

    def follow(words, site="north"):
        cluster.run("sh", "-ec", example(PAGE, words).replace("north", site))

    def sign(name, role):
        request = f"{name}-identity/request.pem"
        cluster.run("insitu", "pki", "sign", request, "--ca", "ca", "--role", role)

    (cluster.folder / "deploy").symlink_to(DEPLOY)
    cluster.run("insitu", "pki", "init", "ca")
    cluster.run("insitu", "pki", "request", "my-identity", "--name", "me", "--role", "analyst")
    sign("my", "analyst")
    follow("request hub-identity")
    sign("hub", "coordinator")
    sign("pool", "pool")
    (cluster.folder / "hub.yaml").write_text(example(PAGE, "# hub.yaml"))
    follow("helm install hub")
    for site in SITES:
        follow("request north-identity", site)
        sign(site, "site")
        values = example(PAGE, "# north.yaml").replace("north", site)
        (cluster.folder / f"{site}.yaml").write_text(values)
        follow("helm install north", site)
    # As the autoscaler would, if there were metrics.
    cluster.kubectl("scale", "deployment", "insitu-hub-pool", "--replicas=2")


class Consortium:
    def __init__(self, cluster, engine):
        self.cluster, self.engine, self.kubelet = cluster, engine, Kubelet(cluster, engine)
        for site, file in write_demo_files(engine.folder / "data").items():
            shutil.copy(file, self.kubelet.claim(f"{site}-data"))
        self.identity = shutil.copytree(cluster.folder / "my-identity", engine.folder / "me")
        for path in (self.identity, *self.identity.iterdir()):
            os.chown(path, IMAGE_USER, IMAGE_USER)
        self.running = {}
        for pod in [pod for site in SITES for pod in cluster.pods(site, 1)]:
            self.start(pod)
        self.ready_alone = [name for name in self.running if probe(self.running[name], "readiness")]
        for pod in cluster.pods("hub", 3):
            self.start(pod)
        for name in ("hub.example.org", "insitu-hub"):
            engine.resolve(name, self.running["insitu-hub-0"])
        self.wait_until_ready()

    def start(self, pod):
        name = pod["metadata"]["name"]
        if old := self.running.get(name):
            assert old.stop() == 0, old.log()
        self.running[name] = self.kubelet.start(pod)
        return self.running[name]

    def wait_until_ready(self):
        for each in self.running.values():
            each.wait_for(lambda: probe(each, "readiness"))  # noqa: B023

    def analyst(self, *command, **options):
        spec = Spec(
            "insitu-analyst",
            "analyst",
            environment={"INSITU_IDENTITY": "/me"},
            mounts={"/me": (self.identity, True)},
        )
        return self.engine.run(spec, *command, **options)


@pytest.fixture(scope="module")
def consortium(cluster, installed, tmp_path_factory):  # noqa: ARG001
    with contextlib.closing(Engine(tmp_path_factory.mktemp("node"))) as engine:
        yield Consortium(cluster, engine)


@pytest.mark.usefixtures("installed")
def test_the_namespace_admits_the_pods_but_not_a_weaker_one(cluster):
    [pod] = cluster.pods("north", 1)
    assert cluster.pods("hub", 3)
    pod["metadata"] = {"name": "weaker"}
    del pod["spec"]["securityContext"]["seccompProfile"]
    result = cluster.kubectl("create", "-f-", input=json.dumps(pod), check=False)
    assert 'violates PodSecurity "restricted' in result.stderr


@pytest.mark.usefixtures("installed")
def test_an_upgrade_of_the_coordinator_leaves_the_pool_and_its_size(cluster):
    def pool():
        return cluster.get("deployment", "insitu-hub-pool")["spec"]

    before = pool()
    helm(
        cluster, "upgrade", "hub", "coordinator", {"service": {"nodePort": 30700}}, "--reuse-values"
    )
    assert pool() == before
    assert before["replicas"] == 2


def test_every_option_is_accepted_under_a_long_name(cluster):
    release = "0." + "long" * 12 + "-no"
    pod = {
        "identity": {"existingSecret": "no", "items": [{"key": "tls.key", "path": "key.pem"}]},
        "gpu": {"enabled": True},
        "podLabels": {"team": "007"},
        "podAnnotations": {"note": "it's: #1"},
        "podSecurityContext": {"supplementalGroups": [1000000]},
        "serviceAccountName": "default",
        "nodeSelector": {"gpu": "true"},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        "extraEnv": [{"name": "AWS_REGION", "value": "no"}],
        "extraVolumes": [{"name": "out", "persistentVolumeClaim": {"claimName": "out"}}],
        "extraVolumeMounts": [{"name": "out", "mountPath": "/out"}],
    }
    data = {"data": {"existingClaim": "1", "subPath": "a b"}}
    shared = pod | {
        "imagePullSecrets": [{"name": "pull"}],
        "persistence": {"storageClass": "1", "accessMode": "ReadWriteOncePod"},
        "http": {"existingSecret": "true", "passwordKey": "007"},
    }
    rule = {"to": PEERS, "ports": [{"port": 443}]}
    coordinator = shared | {
        "sites": [{"name": "a", "address": "[2001:db8::1]:7001"}, {"name": "b", "address": "b:1"}],
        "service": {
            "type": "LoadBalancer",
            "port": 443,
            "annotations": {"a": "1"},
            "loadBalancerSourceRanges": ["192.0.2.0/24"],
        },
        "networkPolicy": {
            "from": PEERS,
            "httpFrom": PEERS,
            "extraEgress": [rule],
            "poolExtraEgress": [rule],
        },
        "pool": pod | data | {"replicas": 1, "spillMi": 0},
    }
    helm(cluster, "install", release, "coordinator", coordinator)
    assert cluster.pods(release, 2)
    proxy = {"proxy": {"existingSecret": "1"}, "networkPolicy": {"to": PEERS, "port": 3128}}
    helm(cluster, "install", "no", "site", LEAST_SITE | shared | data | proxy)
    assert cluster.pods("no", 1)


def test_the_state_outlives_a_release_and_serves_the_next(cluster):
    helm(cluster, "install", "again", "site", LEAST_SITE)
    [claim] = cluster.get("persistentvolumeclaims", release="again")
    cluster.run("helm", "uninstall", "again")
    cluster.pods("again", 0)
    helm(cluster, "install", "again", "site", LEAST_SITE)
    [same] = cluster.get("persistentvolumeclaims", release="again")
    assert same["metadata"]["uid"] == claim["metadata"]["uid"]
    [pod] = cluster.pods("again", 1)
    volume = {"name": "state", "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}
    assert volume in pod["spec"]["volumes"]


def test_the_demo_runs_on_the_pods(consortium):
    assert consortium.ready_alone == []
    assert DEMO_PASSED in consortium.analyst("python", DEMO, "--coordinator", HUB).stdout
    for each in consortium.running.values():
        assert probe(each, "liveness")
        assert "chmod" not in each.log()


def test_each_pool_worker_has_its_pods_name(consortium):
    names = consortium.analyst("python", "-c", POOL_JOB, HUB).stdout.split()
    assert names == sorted(name for name in consortium.running if "pool" in name)


def test_an_upgrade_changes_the_policy_and_the_operator_approves(cluster, consortium):
    name = 'it\'s "no": 🏥'
    dataset = {"path": "/data/north.csv", "policy": {"mode": "approved", "expires": "2999-12-31"}}
    values = {"config": {"cache_mb": 1000000, "datasets": {name: dataset}}}
    north = consortium.start(upgrade(cluster, "north", "site", values))
    north.wait_for(lambda: probe(north, "readiness"))

    count = ("python", "-c", COUNT_ROWS, HUB, name)
    assert "PolicyError" in consortium.analyst(*count, check=False).stderr
    _, _, pod, _, *approve = shlex.split(example(PAGE, "kubectl exec"))
    assert "Stage" in consortium.running[pod].exec(*approve).stdout
    north.exec(*approve, "--all", "--yes")
    north = consortium.start(north.pod)
    north.wait_for(lambda: probe(north, "readiness"))
    assert consortium.analyst(*count).stdout == "6730\n"
    north.exec("insitu", "audit", "verify", "--config", "/etc/insitu/worker.yaml")


def test_a_password_opens_the_status_page_to_other_pods(cluster, consortium):
    def get(*arguments):
        return consortium.analyst("python", "-c", HTTP_GET, *arguments, check=False)

    assert "Connection refused" in get("http://insitu-hub:7080/").stderr
    cluster.kubectl("create", "secret", "generic", "status", f"--from-literal=password={PASSWORD}")
    consortium.start(upgrade(cluster, "hub", "coordinator", {"http": {"existingSecret": "status"}}))
    consortium.wait_until_ready()
    url = "https://insitu-hub:7080/metrics"
    assert get(url, "wrong", "/me/ca.pem").stdout.startswith("401")
    assert 'insitu_site_online{site="east"} 1' in get(url, PASSWORD, "/me/ca.pem").stdout


def test_an_updated_secret_revokes_a_site_without_a_restart(cluster, consortium):
    cluster.run("insitu", "pki", "revoke", "--ca", "ca", "--name", "south")
    patch = {"stringData": {"crl.pem": (cluster.folder / "ca/crl.pem").read_text()}}
    south = consortium.running.pop("insitu-south-0")
    assert probe(south, "readiness")
    cluster.kubectl("patch", "secret", "hub-identity", "--patch", json.dumps(patch))
    consortium.kubelet.sync_volumes(consortium.running["insitu-hub-0"].pod)
    wait_until(lambda: not probe(south, "readiness"))
    assert probe(south, "liveness")
