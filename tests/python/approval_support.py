"""What a site's operator does, for the tests of the mode `approved`."""

import re
import shutil

import pytest

import insitu
from cli_support import cli, cli_json

APPROVED = {"mode": "approved"}


class Operator:
    def __init__(self, cluster, site):
        self.config = cluster.workers[site].config
        self.state = self.config.with_name(self.config.name + ".state")
        self.command = ("approve", "--config", self.config)

    def run(self, *words, code=0):
        return cli(*self.command, *words, code=code)

    def stages(self, *words):
        return {each["hash"]: each for each in cli_json(*self.command, *words)["stages"]}

    def pending(self):
        return self.stages()

    def approved(self):
        return self.stages("--list")

    def revoked(self):
        return cli_json(*self.command, "--list").get("revoked", [])

    def approve_all(self):
        return self.stages("--all", "--yes")

    def clear(self):
        shutil.rmtree(self.state / "approvals", ignore_errors=True)


def hashes_of(array):
    return re.findall(r"Its hash is ([0-9a-f]{64})", array.explain())


def refusal_of(array, rule="approval"):
    with pytest.raises(insitu.PolicyError) as caught:
        array.compute()
    assert caught.value.rule == rule, caught.value
    return caught.value
