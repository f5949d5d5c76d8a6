"""Checks the images, and a consortium that runs from them. Run it through scripts/check-images."""

import argparse
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd

import insitu
from images import Builder, Image
from project import BUILD, ROOT, PackagingError, run, run_main

MOST_BYTES = 400_000_000
USER = "10001:10001"
SITES = ("east", "north", "south")
DEMO = (sys.executable, ROOT / "examples/poisson_regression.py")
MODEL = """<ir_version: 10, opset_import: ["": 21]>
score (float[N, 2] X) => (float[N, 1] risk) <float[2, 1] W = {0.25, -0.125}> {
  z = MatMul(X, W)
  risk = Sigmoid(z)
}
"""
WAIT_SECONDS = 120


def check(condition: object, claim: str) -> None:
    if not condition:
        raise PackagingError(f"not so: {claim}")
    print(f"ok: {claim}", flush=True)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


class Container:
    """A daemon, with its configuration, data and state where the image expects them."""

    def __init__(self, image: Image, folder: Path, config: dict[str, Any], data: Path) -> None:
        self.name, self._image, self._log = folder.name, image, folder / "log"
        # They share a network, so each needs its own port. The image's variable keeps the block.
        config = {"identity": "identity", "http": {"listen": free_address()}, **config}
        file = Path(image.config["Cmd"][-1])
        (folder / "etc" / file.name).write_text(json.dumps(config))
        run("chown", "-R", USER, folder / "etc")
        # An engine too fills a new volume from the image.
        self.state = folder / "state"
        run("cp", "--archive", image.root / "var/lib/insitu", self.state)
        self._mounts = (
            {"/etc/insitu": folder / "etc", "/data": data},
            {"/var/lib/insitu": self.state},
        )

    def start(self) -> None:
        command = self._image.command(self._image.default_command, *self._mounts)
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def succeeds(self, *words: str) -> bool:
        command = self._image.command(words, *self._mounts)
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def is_healthy(self) -> bool:
        return self.succeeds(*self._image.health_check)

    def wait_until_healthy(self) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while not self.is_healthy():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise PackagingError(f"{self.name} is not healthy:\n{self._log.read_text()}")
            time.sleep(0.5)

    def stop(self) -> int:
        """As an engine does. Returns the daemon's exit status."""
        pid = self._process.pid
        os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGTERM)
        return self._process.wait(WAIT_SECONDS)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def check_contents(image: Image) -> None:
    check(image.size <= MOST_BYTES, f"{image.name} is within 400 MB: {image.size / 1e6:.0f} MB")
    check(image.config["User"] == USER, f"{image.name} runs as {USER}")
    prefix = image.root / "opt/insitu"
    programs = {path.name for path in (prefix / "bin").iterdir()}
    check(programs == {image.name, "insitu", "insitu-runtime"}, f"{image.name} has its programs")
    unwanted = [*prefix.glob("**/include"), *prefix.glob("**/cmake"), *prefix.glob("**/*.a")]
    unwanted += [path for name in ("src", "host-ca.pem") for path in image.root.glob(name)]
    check(not unwanted, f"{image.name} has nothing of the build")
    trust = image.command(
        ["grep", "-q", "CERTIFICATE", "/etc/ssl/certs/ca-certificates.crt"], {}, {}
    )
    check(subprocess.run(trust, check=False).returncode == 0, f"{image.name} has the public CAs")


def make_identities(image: Image, folder: Path, roles: dict[str, str]) -> None:
    """With the image's own `insitu`. Each goes into NAME/etc/identity."""
    pki = folder / "pki"
    pki.mkdir()
    run("chown", USER, pki)

    def insitu_pki(*words: str) -> None:
        run(*image.command(["insitu", "pki", *words], {}, {"/data": pki}))

    insitu_pki("init", "/data/ca")
    for name, role in roles.items():
        insitu_pki("request", f"/data/{name}", "--name", name, "--role", role, "--host=127.0.0.1")
        insitu_pki("sign", f"/data/{name}/request.pem", "--ca", "/data/ca", "--role", role)
        shutil.copytree(pki / name, folder / name / "etc/identity")


def check_model_and_pool(address: str, identity: Path, data: Path) -> None:
    columns = ["lncoins", "disea"]
    pooled = pd.concat(pd.read_csv(data / f"{site}.csv") for site in SITES)[columns].to_numpy()
    model = onnx.parser.parse_model(MODEL)
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    [expected] = reference.run(None, {"X": pooled.astype("float32")})
    with insitu.connect(address, identity=identity) as session:
        rows = session.table("randhie")[columns].to_array().astype("float32")
        mean = session.load_model(model)(rows).mean().compute()
        check(np.isclose(mean, expected.mean(), rtol=1e-5), "an ONNX model scores the sites' rows")
        total = session.read_csv("/data/*.csv")["disea"].sum().compute()
        check(np.isclose(total, pooled[:, 1].sum()), "a pool worker reads the files of /data")


def check_consortium(coordinator: Image, worker: Image, folder: Path) -> None:
    data, address = folder / "data", free_address()
    run(*DEMO, "--write-sites", data)
    # Only the mount then stands between a container and the data.
    run("chown", "-R", USER, data)
    roles = {"hub": "coordinator", "pool": "pool", "analyst": "analyst"}
    make_identities(coordinator, folder, roles | dict.fromkeys(SITES, "site"))

    configs: dict[str, dict[str, Any]] = {"pool": {"pool": {"roots": ["/data"]}}}
    for site in SITES:
        policy = {"mode": "aggregate", "allow": ["models"]}
        configs[site] = {"policy": policy, "datasets": {"randhie": f"/data/{site}.csv"}}
    workers = [
        Container(worker, folder / name, {"name": name, "coordinator": address, **config}, data)
        for name, config in configs.items()
    ]
    sites = dict.fromkeys(SITES, "dials_in")
    hub = Container(coordinator, folder / "hub", {"listen": address, "sites": sites}, data)

    for each in (hub, workers[-1]):
        check(not each.is_healthy(), f"{each.name} fails its health check before it starts")
        writable = [
            path
            for path in ("/", "/data", "/etc/insitu", "/opt/insitu/bin", "/tmp", "/var/tmp")
            if each.succeeds("touch", f"{path}/probe")
        ]
        check(writable == ["/tmp"], f"{each.name} has a read-only root and data")
    with contextlib.ExitStack() as stack:
        for each in (hub, *workers):
            each.start()
            stack.callback(each.kill)
            each.wait_until_healthy()
        print("ok: every daemon passes its image's health check", flush=True)

        identity = folder / "analyst/etc/identity"
        output = run(*DEMO, "--coordinator", address, "--identity", identity)
        check("The largest difference is" in output, "the demo agrees with statsmodels")
        check_model_and_pool(address, identity, data)

        for each in (*workers, hub):
            check(each.stop() == 0, f"{each.name} stops cleanly on SIGTERM, as process 1")
    check((hub.state / "coordinator.db").exists(), "the coordinator's state is in its volume")
    audit = ("insitu", "audit", "verify", "--config", "/etc/insitu/worker.yaml")
    check(workers[-1].succeeds(*audit), "a site's audit log is in its volume, and verifies")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--root", type=Path)
    options = parser.parse_args()
    # It takes some GB, which /tmp may not have.
    with tempfile.TemporaryDirectory(prefix="images-", dir=BUILD) as name:
        scratch = Path(name)
        builder = Builder(scratch, options.cache)
        print("making the base images", flush=True)
        builder.make_bases(options.root)
        coordinator, worker = builder.build("coordinator"), builder.build("worker")
        check_contents(coordinator)
        check_contents(worker)
        (scratch / "consortium").mkdir()
        check_consortium(coordinator, worker, scratch / "consortium")


if __name__ == "__main__":
    run_main(main)
