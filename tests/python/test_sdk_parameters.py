"""Declared parameters, secure aggregation and access policies, as the Python SDK shows them."""

import datetime

import numpy as np
import pytest

import insitu
from cli_support import approve_pending
from support import assert_same, raises_at_next_line


def test_a_parameter_computes_as_its_value_does(guarded, visits):
    X = guarded.table("visits")[["age", "event"]].to_array()
    pooled, value = visits[["age", "event"]].to_numpy(float), np.array([0.5, -2.0])
    w = guarded.parameter("w", value)
    expected = pooled.T @ (pooled @ value)
    value[0] = 99
    assert (w.shape, w.dtype, repr(w)) == ((2,), np.float64, "<lazy insitu.Array: parameter 'w'>")
    product, itself, first = insitu.compute(X.T @ (X @ w), w, w[0])
    assert_same(product, expected)
    assert (itself.tolist(), first) == ([0.5, -2.0], 0.5)
    assert_same(w.compute(), [0.5, -2.0])


@pytest.mark.parametrize("value", [2, 0.5, True, np.float64(0.5), [3]])
def test_a_parameter_promotes_as_in_numpy(public, visits, value):
    age = public.table("visits")["age"].astype(np.float32)
    expected = visits["age"].to_numpy(np.float32) * value
    assert_same((age * public.parameter("factor", value)).compute(), expected)


def test_a_parameter_may_be_text_or_filter_rows_twice(guarded, visits):
    t = guarded.table("visits")
    age, event = (t[t["age"] > guarded.parameter("from", 40)][name] for name in ("age", "event"))
    old = visits[visits["age"] > 40]
    assert (age @ event).compute() == old["age"] @ old["event"]
    eyes = (t["ward"] == guarded.parameter("ward", "eye")).sum()
    assert eyes.compute() == (visits["ward"] == "eye").sum()


def test_steps_differ_only_in_the_parameters_value(guarded, calls):
    age = guarded.table("visits")["age"]
    large = np.ones(300_000)
    for step in (1.0, 2.0):
        scale = guarded.parameter("large", large * step).mean()
        (age * guarded.parameter("small", step) * scale + 1.0).sum().compute()
    first, second = (request.program for method, request in calls if method == "Submit")
    assert first.instructions == second.instructions
    for program in (first, second):
        declared = [(c.id, c.parameter, c.WhichOneof("source")) for c in program.constants]
        assert [name for _, name, _ in sorted(declared)] == ["small", "large", ""]
        assert [source for _, _, source in sorted(declared)] == ["value", "uploaded", "value"]


def test_a_bad_parameter_is_refused_at_its_line(guarded):
    for name in ("", None, "\ud800"):
        with raises_at_next_line(insitu.PlanError, "name"):
            guarded.parameter(name, 1.0)
    with raises_at_next_line(insitu.PlanError, "compute()"):
        guarded.parameter("w", guarded.table("visits")["age"].sum())


def test_one_approval_covers_every_value_of_a_parameter(visit_files, visits):
    with insitu.local_cluster(
        {"east": visit_files["east"]}, policy={"mode": "approved"}
    ) as cluster:
        session = cluster.connect()
        age = session.table("visits")["age"]
        with pytest.raises(insitu.PolicyError):
            (age * session.parameter("a", 1.0)).sum().compute()
        approve_pending(cluster.workers["east"])
        for a in (1.0, 0.0, 2.5):
            assert (age * session.parameter("a", a)).sum().compute() == a * visits["age"][:47].sum()
        for other in (1.0, session.parameter("b", 1.0)):
            with pytest.raises(insitu.PolicyError) as caught:
                (age * other).sum().compute()
            assert caught.value.rule == "approval"


@pytest.mark.parametrize("tls", [True, False])
def test_secure_aggregation_reports_the_total_and_no_sites_rows(visit_files, visits, tls):
    with insitu.local_cluster(visit_files, tls=tls) as cluster:
        for secure, east in ((True, None), (False, 47)):
            session = cluster.connect(secure_aggregation=secure)
            assert session.table("visits")["age"].sum().compute() == visits["age"].sum()
            run = session.last_run
            assert (run.secure_aggregation, run.total_rows) == (secure, len(visits))
            assert (run.sites, run.rows["east"]) == (["east", "north", "south"], east)


@pytest.mark.parametrize("dial_out", [False, True])
def test_an_access_policy_shows_and_names_its_rule(visit_files, dial_out):
    last_day = datetime.date(2999, 1, 2)
    policy = {"analysts": ["ada", "bob"], "expires": last_day, "secure_aggregation": True}
    sites = {"east": visit_files["east"]}
    with insitu.local_cluster(sites, policy=policy, dial_out=dial_out) as cluster:
        [dataset] = cluster.connect("ada").datasets()
        assert dataset.policy == {
            "mode": "aggregate",
            "min_rows": 10,
            "min_cell": 3,
            "allow": [],
            "analysts": ["ada"],
            "expires": "2999-01-02",
            "secure_aggregation": True,
        }
        east = cluster.workers["east"]
        assert east.connect("ada").execute("negative", 1) == [-1]
        with raises_at_next_line(insitu.PolicyError) as caught:
            east.connect("eve").execute("negative", 1)
        assert caught.value.rule == "analysts"
