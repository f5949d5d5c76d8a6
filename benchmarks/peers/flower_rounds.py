"""Flower, with two client processes on lasting gRPC streams, in plain text.

`start_server` and `start_client` are deprecated, but start no process and poll nothing in a round.
"""

import contextlib
import logging
import multiprocessing
import os
from multiprocessing.connection import Connection
from typing import Any

import flwr
import numpy as np
from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays

from _programs import gradient
from ports import wait_for_port

ADDRESS = "127.0.0.1:8080"
CLIENTS = 2

logging.getLogger("flwr").setLevel(logging.ERROR)


class Site(flwr.client.NumPyClient):
    def __init__(self, files: dict[str, str], position: int) -> None:
        self.X, self.y = (np.array_split(np.load(files[name]), CLIENTS)[position] for name in "Xy")

    def fit(self, parameters: list[np.ndarray], _config: object) -> tuple[Any, int, dict[str, Any]]:
        return [gradient(self.X, self.y, parameters[0])], len(self.X), {}


class SumOnRequest(flwr.server.strategy.FedAvg):
    """Starts a round when the driver sends weights, and sends it the sum of the results."""

    def __init__(self, driver: Connection) -> None:
        super().__init__(fraction_evaluate=0, initial_parameters=ndarrays_to_parameters([]))
        self._driver = driver

    def configure_fit(self, server_round: int, parameters: Any, client_manager: Any) -> Any:
        parameters = ndarrays_to_parameters([self._driver.recv()])
        return super().configure_fit(server_round, parameters, client_manager)

    def aggregate_fit(self, _round: int, results: list[Any], failures: list[Any]) -> Any:
        assert len(results) == CLIENTS, failures
        self._driver.send(sum(parameters_to_ndarrays(each.parameters)[0] for _, each in results))
        return None, {}


def run_server(driver: Connection) -> None:
    config = flwr.server.ServerConfig(num_rounds=10**9)
    strategy = SumOnRequest(driver)
    with contextlib.suppress(EOFError):  # The driver has ended.
        flwr.server.start_server(server_address=ADDRESS, config=config, strategy=strategy)


def run_client(files: dict[str, str], position: int) -> None:
    client = Site(files, position).to_client()
    flwr.client.start_client(server_address=ADDRESS, client=client, insecure=True)


class Peer:
    def start(self, files: dict[str, str]) -> None:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        context = multiprocessing.get_context("spawn")
        self._server, driver = context.Pipe()
        context.Process(target=run_server, args=(driver,), daemon=True).start()
        wait_for_port(int(ADDRESS.rpartition(":")[2]))
        for position in range(CLIENTS):
            context.Process(target=run_client, args=(files, position), daemon=True).start()

    def gradient(self, w: np.ndarray) -> np.ndarray:
        self._server.send(w)
        if not self._server.poll(60):
            raise TimeoutError("Flower's round did not end")
        return self._server.recv()
