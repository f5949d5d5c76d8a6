"""The mode `approved` at sites that also require secure aggregation."""

import re

import numpy as np
import pytest

import insitu
from approval_support import APPROVED, Operator, hashes_of, refusal_of
from support import parse_model, split, write_sites

SITES = {"east": 100, "north": 100, "south": None}


@pytest.fixture(scope="module")
def cluster(visits, tmp_path_factory):
    files = write_sites(tmp_path_factory.mktemp("masked"), "visits", split(visits, SITES))
    policy = {**APPROVED, "secure_aggregation": True, "allow": ["models", "extremes"]}
    with insitu.local_cluster(files, policy=policy) as cluster:
        yield cluster


@pytest.fixture
def east(cluster):
    operator = Operator(cluster, "east")
    yield operator
    operator.clear()


@pytest.fixture
def session(cluster):
    with cluster.connect() as session:
        yield session


def approve_ahead(cluster, array):
    for site in SITES:
        Operator(cluster, site).run(*hashes_of(array))


def test_what_cannot_be_masked_is_not_listed(session, east):
    table, pair = session.table("visits"), session.table("visits", sites=["east", "north"])
    model = session.load_model(parse_model("g (double[N] x) => (double[N] y) { y = Neg(x) }"))
    for array, reason in [
        (table.groupby("ward")["age"].sum(), "is no sum"),
        (table["age"].max(), "is no sum"),
        (pair["age"].sum(), "at least 3 sites"),
        (model(pair["age"]).sum(), "at least 3 sites"),
    ]:
        assert reason in str(refusal_of(array, "secure_aggregation"))
    assert east.pending() == {}


def test_a_proposal_that_cannot_be_masked_is_not_listed(session, east):
    age = session.table("visits")["age"]
    program = (age - age.mean()).max()
    assert "is no sum" in str(refusal_of(program))
    assert list(east.pending()) == hashes_of(program)[:1]


@pytest.mark.usefixtures("east")
def test_too_few_sites_are_refused_before_the_pass(cluster, session):
    pair = session.table("visits", sites=["east", "north"])
    # A pass would fail on these indices.
    total = np.take(session.parameter("pair", np.ones(2)), pair["id"].astype("int64")).sum()
    approve_ahead(cluster, total)
    refusal_of(total, "secure_aggregation")


def test_the_text_says_that_results_leave_masked(session, east):
    refusal_of(session.table("visits")["age"].sum())
    [stage] = east.pending().values()
    assert stage["text"].endswith("its results and numbers of rows leave only masked.\n")


@pytest.mark.usefixtures("east")
def test_explain_gives_the_bytes_that_leave(cluster, session):
    X = session.table("visits")[["age", "id", "event"]].to_array()
    for array in (X.T @ X, X.var(axis=0)):
        approve_ahead(cluster, array)
        [forecast] = re.findall(r"(\d+) bytes", array.explain())
        array.compute()
        assert session.last_run.bytes_released["east"] == int(forecast)
