"""Clusters of real daemons that the tests share. A test that harms one starts its own."""

import os
import shutil
import signal

import numpy as np
import pandas as pd
import pytest

import insitu
from insitu._rpc import Channel
from package_support import script
from support import PUBLIC, merge_sites, split, write_sites

# Arrow's S3 client would otherwise look for a cloud's metadata service.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# The tests make their own identities.
os.environ.pop("INSITU_IDENTITY", None)
# A shell's background job ignores Ctrl-C, with which some tests stop very large jobs.
signal.signal(signal.SIGINT, signal.default_int_handler)

VISITS_PER_SITE = {"east": 47, "north": 61, "south": 83}


@pytest.fixture(scope="session")
def visits():
    """The pooled table of the dataset `visits`, in order of site name."""
    random = np.random.default_rng(7)
    count = sum(VISITS_PER_SITE.values())
    frame = pd.DataFrame(
        {
            "id": np.arange(count) + 1000,
            "age": random.integers(18, 90, count),
            "bmi": random.normal(27, 5, count).round(1),
            "event": random.integers(0, 2, count),
            "children": pd.array(random.integers(1, 5, count), dtype="Int64"),
            "ward": pd.array(np.resize(["eye", "heart", "lung", "größe"], count), dtype="string"),
            "rare": np.zeros(count),
            "site": pd.array(np.repeat(list(VISITS_PER_SITE), list(VISITS_PER_SITE.values()))),
        }
    )
    frame.loc[5::13, "bmi"] = np.nan
    frame.loc[3::11, "children"] = pd.NA
    frame.loc[6::17, "ward"] = pd.NA
    # Non-zero in 5 rows at east, 1 at north and 2 at south.
    frame.loc[[0, 1, 2, 3, 4, 50, 120, 121], "rare"] = 1.0
    return frame


@pytest.fixture(scope="session")
def visit_files(visits, tmp_path_factory):
    return write_sites(tmp_path_factory.mktemp("visits"), "visits", split(visits, VISITS_PER_SITE))


@pytest.fixture(scope="session")
def public_cluster(visit_files, tmp_path_factory):
    """Has `visits`, and `positions`, whose column i counts over sites of 3, 0, 1 and more rows."""
    positions = pd.DataFrame({"i": np.arange(1000)})
    frames = split(positions, {"east": 3, "empty": 0, "north": 1, "south": None})
    files = write_sites(tmp_path_factory.mktemp("positions"), "positions", frames)
    with insitu.local_cluster(merge_sites(visit_files, files), policy=PUBLIC) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def default_cluster(visit_files):
    """Has `visits`, under the default policy."""
    with insitu.local_cluster(visit_files) as cluster:
        yield cluster


@pytest.fixture
def public(public_cluster):
    with public_cluster.connect() as session:
        yield session


@pytest.fixture
def guarded(default_cluster):
    with default_cluster.connect() as session:
        yield session


@pytest.fixture(scope="session")
def worker(default_cluster):
    with default_cluster.workers["east"].connect() as client:
        yield client


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """What scripts/package writes, in a folder whose path has a space. It is too large to keep."""
    folder = tmp_path_factory.mktemp("packages").resolve() / "my home"
    folder.mkdir()
    script("package", "dist", cwd=folder)
    yield folder / "dist"
    shutil.rmtree(folder / "dist")


@pytest.fixture
def calls(monkeypatch):
    """Every RPC that the SDK starts from now on, as (method, request or None for a stream)."""
    seen = []
    call, stream = Channel.call, Channel.stream

    def spy_on_call(self, method, request, *rest):
        seen.append((method, request))
        return call(self, method, request, *rest)

    def spy_on_stream(self, method, *rest):
        seen.append((method, None))
        return stream(self, method, *rest)

    monkeypatch.setattr(Channel, "call", spy_on_call)
    monkeypatch.setattr(Channel, "stream", spy_on_stream)
    return seen
