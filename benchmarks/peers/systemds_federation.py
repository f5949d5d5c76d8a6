"""Apache SystemDS with two federated workers, from its Python API. Its JVMs may use both cores."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import systemds
from systemds.context import SystemDSContext
from systemds.operator import algorithm

from _figures import memory_mb
from ports import wait_for_port

PORTS = (8001, 8002)
_HOME = Path(systemds.__file__).parent
_WORKER = [
    *("java", "--add-modules=jdk.incubator.vector", "-cp", f"{_HOME}/SystemDS.jar:{_HOME}/lib/*"),
    f"-Dlog4j.configuration=file:{next(_HOME.glob('conf/log4j*.properties'))}",
]


class Peer:
    def start(self, jvm_options: list[str]) -> None:
        self._workers = [
            subprocess.Popen(
                [*_WORKER, *jvm_options, "org.apache.sysds.api.DMLScript", "-w", str(port)],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for port in PORTS
        ]
        self._context = SystemDSContext(capture_stdout=True)
        self._parts: dict[str, list[tuple[str, int, int]]] = {}
        for port in PORTS:
            wait_for_port(port)

    def write_binary(self, files: dict[str, str]) -> None:
        """Gives each worker its half of each array, in SystemDS's own format."""
        for name, file in files.items():
            array = np.load(file)
            self._parts[name] = []
            for position, half in enumerate(np.array_split(array.reshape(len(array), -1), 2)):
                path = f"{file}.{position}.bin"
                self._context.from_py(half).write(path, format="binary").compute()
                self._parts[name].append((path, *half.shape))

    def column_means(self, parts: list[tuple[str, int, int]]) -> np.ndarray:
        """Of CSV files with a header, each given with its rows and columns."""
        for path, rows, columns in parts:
            layout = {"format": "csv", "header": True, "rows": rows, "cols": columns}
            kind = {"data_type": "matrix", "value_type": "double"}
            Path(f"{path}.mtd").write_text(json.dumps(layout | kind))
        self._parts["table"] = parts
        return self._federated("table").mean(axis=0).compute().ravel()

    def peak_worker_mb(self) -> float:
        return max(memory_mb(worker.pid, "VmHWM") for worker in self._workers)

    def linear(self) -> np.ndarray:
        X, amount = self._federated("X"), self._federated("amount")
        return algorithm.lmDS(X, amount, reg=0, verbose=False).compute().ravel()

    def logistic(self, tolerance: float) -> np.ndarray:
        options = {"icpt": 0, "reg": 0, "tol": tolerance, "verbose": False}
        return (
            algorithm.multiLogReg(self._federated("X"), self._federated("y"), **options)
            .compute()
            .ravel()
        )

    def kmeans(self, init: np.ndarray, iterations: int) -> np.ndarray:
        script = self._context.source(str(Path(__file__).with_name("lloyd.dml")), "own")
        centres = self._context.from_py(init)
        return script.lloyd(self._federated("X"), centres, iterations).compute()

    def pca(self, count: int) -> np.ndarray:
        options = {"K": count, "scale": False, "onlyComponents": True}
        return algorithm.pca(self._federated("X"), **options)[1].compute().T

    def slowest_instructions(self, method: str, *arguments: object) -> str:
        """Runs it once. What ran at the workers, and was not pulled from them, starts with fed_."""
        self._context.java_gateway.jvm.org.apache.sysds.utils.Statistics.reset()
        with self._context.capture_stats_context():
            getattr(self, method)(*arguments)
        rows = re.findall(
            r"^ +\d+ +(\S+) +([\d.]+) +\d+$", self._context.take_stats(), re.MULTILINE
        )
        return ", ".join(f"{name} {seconds} s" for name, seconds in rows[:5])

    def _federated(self, name: str) -> Any:
        addresses, ranges, first = [], [], 0
        for port, (path, rows, columns) in zip(PORTS, self._parts[name], strict=True):
            addresses.append(f"127.0.0.1:{port}/{path}")
            ranges.append(([first, 0], [first + rows, columns]))
            first += rows
        return self._context.federated(addresses, ranges)
