"""A real control plane on loopback, and a stand-in for the kubelet that it lacks."""

import base64
import contextlib
import itertools
import json
import os
import secrets
import subprocess
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from containers import Spec
from deploy_support import run, tool
from support import free_ports, wait_until

CONTROLLERS = "deployment,replicaset,statefulset,serviceaccount,garbagecollector"


def tool_environment(folder):
    """Keeps helm and kubectl from the user's own clusters, proxies and settings."""
    path = f"{Path(tool('helm')).parent}:{os.environ['PATH']}"
    return {"PATH": path, "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}


class ControlPlane(contextlib.ExitStack):
    """Its namespace `study` enforces the `restricted` Pod Security Standard."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.environment, self.servers = folder, tool_environment(folder), {}

    def start(self):
        folder, token = self.folder, secrets.token_hex()
        client, peer, port = free_ports(3)
        etcd, peer = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        (folder / "accounts.pem").write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        server = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": "certificates/apiserver.crt",
        }
        context = {"cluster": "test", "user": "admin", "namespace": "study"}
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        (folder / "kubeconfig").touch(mode=0o600)
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        self.serve(
            "etcd",
            f"--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self.serve(
            "kube-apiserver",
            f"--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port}",
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none",
            "--cert-dir=certificates --token-auth-file=tokens.csv --authorization-mode=RBAC",
            "--service-account-key-file=accounts.pem --service-account-issuer=test",
            "--service-account-signing-key-file=accounts.pem",
            "--service-cluster-ip-range=198.51.100.0/24",
            # It would keep a claim that is deleted, which would hide the deletion.
            "--disable-admission-plugins=StorageObjectInUseProtection",
        )
        self.wait_for(lambda: self.kubectl("get", "--raw=/readyz", check=False).stdout == "ok")
        self.serve(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false",
            f"--controllers={CONTROLLERS}",
        )
        self.kubectl("create", "namespace", "study")
        modes = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", "study", *modes)
        self.wait_for(lambda: self.get("serviceaccounts"))

    def serve(self, program, *flags):
        with (self.folder / f"{program}.log").open("w") as log:
            command = [tool(program), *" ".join(flags).split()]
            self.servers[program] = server = subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )
        self.callback(server.wait)
        self.callback(server.kill)

    def wait_for(self, condition):
        def holds():
            for program, server in self.servers.items():
                assert server.poll() is None, (self.folder / f"{program}.log").read_text()
            return condition()

        wait_until(holds, seconds=240)

    def run(self, *command, **options):
        return run(*command, cwd=self.folder, env=self.environment, **options)

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def get(self, kind, name=None, release=None):
        which = [name] if name else [f"--selector=app.kubernetes.io/instance={release}"]
        found = self.kubectl("get", kind, *(which if name or release else []), "--output=json")
        return json.loads(found.stdout) if name else json.loads(found.stdout)["items"]

    def pods(self, release, count):
        """Waits until the controllers have made them, which the namespace must admit."""
        pods = []

        def are_there():
            pods[:] = self.get("pods", release=release)
            return len(pods) == count

        self.wait_for(are_there)
        return pods


class Kubelet:
    """Runs a Pod of the control plane in one of an Engine's containers."""

    def __init__(self, cluster, engine):
        self.cluster, self.engine, self.versions = cluster, engine, itertools.count()

    def claim(self, name):
        folder = self.engine.folder / "claims" / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def secret(self, name):
        data = self.cluster.get("secret", name)["data"]
        return {key: base64.b64decode(value) for key, value in data.items()}

    def project(self, folder, files, source, group):
        """Writes as the kubelet does: to a new folder, to which one link then switches."""
        if "items" in source:
            files = {item["path"]: files[item["key"]] for item in source["items"]}
        version = folder / f"..{next(self.versions)}"
        version.mkdir()
        for name, content in files.items():
            (version / name).write_bytes(content)
            (version / name).chmod(source["defaultMode"])
            os.chown(version / name, 0, group)
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(f"..data/{name}")
        (folder / "..new").symlink_to(version.name)
        (folder / "..new").replace(folder / "..data")

    def sync_volumes(self, pod):
        group, folders = pod["spec"]["securityContext"]["fsGroup"], {}
        for volume in pod["spec"]["volumes"]:
            folder = self.engine.folder / "pods" / pod["metadata"]["uid"] / volume["name"]
            folder.mkdir(parents=True, exist_ok=True)
            if source := volume.get("configMap"):
                data = self.cluster.get("configmap", source["name"])["data"]
                self.project(folder, {key: data[key].encode() for key in data}, source, group)
            elif source := volume.get("secret"):
                self.project(folder, self.secret(source["secretName"]), source, group)
            else:
                source = volume.get("persistentVolumeClaim", {})
                folder = self.claim(source["claimName"]) if source else folder
                if not source.get("readOnly"):
                    os.chown(folder, 0, group)
                    folder.chmod(0o2775)
            folders[volume["name"]] = folder
        return folders

    def value_of(self, pod, variable):
        match variable:
            case {"value": value}:
                return value
            case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                return pod["metadata"]["name"]
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return self.secret(name)[key].decode()
        raise NotImplementedError(variable)

    def start(self, pod):
        [container] = pod["spec"]["containers"]
        folders = self.sync_volumes(pod)
        mounts = {
            mount["mountPath"]: (
                folders[mount["name"]] / mount.get("subPath", ""),
                mount.get("readOnly", False),
            )
            for mount in container["volumeMounts"]
        }
        # The engine's own /tmp is as empty, and may have to hold the checkout.
        del mounts["/tmp"]
        security = pod["spec"]["securityContext"]
        spec = Spec(
            image=container["image"],
            hostname=pod["metadata"]["name"],
            entrypoint=container.get("command"),
            command=container["args"],
            environment={each["name"]: self.value_of(pod, each) for each in container["env"]},
            mounts=mounts,
            user=security["runAsUser"],
            groups=(security["fsGroup"], *security.get("supplementalGroups", ())),
        )
        running = self.engine.start(spec)
        running.pod = pod
        running.wait_for(lambda: probe(running, "startup"))
        return running


def probe(running, kind):
    return running.passes(running.pod["spec"]["containers"][0][f"{kind}Probe"]["exec"]["command"])
