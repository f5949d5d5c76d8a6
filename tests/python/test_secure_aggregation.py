"""Secure aggregation as an analyst meets it, against NumPy and against the plain way."""

import numpy as np
import pandas as pd
import pytest

import insitu
from support import merge_sites, parse_model, raises_at_next_line, split, write_sites

LENGTHS = {"east": 300, "empty": 0, "north": 450, "south": None}
FEATURES = ["a", "b", "c"]
ALLOW = ["extremes", "models"]


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(11)
    count = 1200
    made = pd.DataFrame(random.normal(size=(count, 3)) * [1, 50, 1e-3], columns=FEATURES)
    made["y"] = random.integers(0, 2, count).astype(float)
    made["k"] = random.integers(-(2**50), 2**50, count)
    made["far"] = 1e9 + random.normal(size=count)
    made["gappy"] = made["a"].where(np.arange(count) % 100 != 7)
    return made


@pytest.fixture(scope="module")
def cluster(frame, tmp_path_factory):
    """One file at each site, as `secure`, `plain`, and `mixed`, which only north guards."""
    files = write_sites(tmp_path_factory.mktemp("secure"), "plain", split(frame, LENGTHS))
    required = {"secure_aggregation": True}
    guarded = {
        site: {
            "secure": {"path": own["plain"], "policy": required},
            "mixed": {"path": own["plain"], "policy": required if site == "north" else {}},
        }
        for site, own in files.items()
    }
    with insitu.local_cluster(merge_sites(files, guarded), policy={"allow": ALLOW}) as started:
        yield started


@pytest.fixture
def session(cluster):
    with cluster.connect() as opened:
        yield opened


def matrix(t):
    return t[FEATURES].to_numpy() if isinstance(t, pd.DataFrame) else t[FEATURES].to_array()


def column(t, name):
    return t[name].to_numpy() if isinstance(t, pd.DataFrame) else t[name]


def gradient(t, w):
    return matrix(t).T @ (1 / (1 + np.exp(-(matrix(t) @ w))) - column(t, "y"))


def relative_error(actual, expected):
    return np.max(np.abs(actual - expected)) / np.max(np.abs(expected))


PROGRAMS = {
    "sum": lambda t: matrix(t).sum(axis=0),
    "mean": lambda t: matrix(t).mean(axis=0),
    "var": lambda t: matrix(t).var(axis=0, ddof=1),
    "gram": lambda t: matrix(t).T @ matrix(t),
    "gradient": lambda t: gradient(t, np.array([0.3, -0.01, 40])),
    "two rounds": lambda t: ((matrix(t) - matrix(t).mean(axis=0)) ** 2).sum(axis=0),
    "filtered": lambda t: column(t[t["b"] > 0], "a").std(),
    "large": lambda t: (matrix(t) * 1e66).sum(axis=0),
    "tiny": lambda t: (matrix(t) * 1e-52).sum(axis=0),
    "large var": lambda t: (matrix(t) * 1e30).var(axis=0),
    "tiny var": lambda t: (matrix(t) * 1e-24).var(axis=0),
    "nanmean": lambda t: np.nanmean(column(t, "gappy")),
    "nanvar": lambda t: np.nanvar(column(t, "gappy")),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_results_equal_the_plain_ones_and_numpys(session, frame, name):
    plain = PROGRAMS[name](session.table("plain")).compute()
    plain_run = session.last_run
    secure = PROGRAMS[name](session.table("secure")).compute()
    assert (plain_run.secure_aggregation, session.last_run.secure_aggregation) == (False, True)
    assert session.last_run.rounds == plain_run.rounds
    assert (secure.dtype, secure.shape) == (plain.dtype, plain.shape)
    assert relative_error(secure, plain) <= 1e-12
    assert relative_error(secure, PROGRAMS[name](frame)) <= 1e-12


def test_a_variance_far_from_zero_loses_nothing_to_cancellation(session, frame):
    # Sums of squares in float64 would leave no digit of it. The means round at 1e-7.
    secure = session.table("secure")["far"].var().compute()
    assert secure == pytest.approx((frame["far"] - 1e9).var(ddof=0), rel=1e-7)


def test_integers_bools_and_float32_keep_their_types(session, frame):
    t = session.table("secure")
    narrow = matrix(t).astype(np.float32)
    total, some, none, gram = insitu.compute(
        t["k"].astype(np.int64).sum(), (t["b"] > 0).any(), (t["b"] > 1e6).any(), narrow.T @ narrow
    )
    assert (total.dtype, total, some, none) == (np.int64, frame["k"].sum(), True, False)
    assert gram.dtype == np.float32
    assert relative_error(gram, matrix(frame).T @ matrix(frame)) <= 1e-5


def test_the_report_has_only_the_total_row_count(session, frame):
    assert session.table("secure").count() == len(frame)
    assert session.last_run.total_rows == len(frame)
    assert dict(session.last_run.rows) == dict.fromkeys(LENGTHS)


def test_every_step_takes_one_round_trip(session, frame):
    w = np.zeros(3)
    for _ in range(5):
        step = gradient(session.table("secure"), w).compute()
        assert session.last_run.rounds == 1
        assert relative_error(step, gradient(frame, w)) <= 1e-12
        w = w - 1e-6 * step


def test_one_site_or_the_analyst_can_ask_for_it(cluster, session, frame):
    with cluster.connect(secure_aggregation=True) as careful:
        for asking, dataset in ((session, "mixed"), (careful, "plain")):
            assert asking.table(dataset)["y"].sum().compute() == frame["y"].sum()
            assert dict(asking.last_run.rows) == dict.fromkeys(LENGTHS)


def test_masked_and_plain_results_share_a_round(session, frame):
    three = session.table("secure", exclude=["east"])
    results = insitu.compute(
        session.table("secure")["y"].sum(), three["y"].sum(), session.table("plain")["y"].max()
    )
    assert list(results) == [frame["y"].sum(), frame["y"][300:].sum(), 1]
    assert session.last_run.rounds == 1


def test_a_models_scores_are_pooled_too(session, frame):
    doubled = parse_model("g (double[N, 3] x) => (double[N, 3] y) { y = Add(x, x) }")
    scores = session.load_model(doubled.SerializeToString())(matrix(session.table("secure")))
    assert relative_error(scores.sum(axis=0).compute(), 2 * matrix(frame).sum(axis=0)) <= 1e-12


def test_nan_is_reported_and_spoils_only_its_own_entry(session, frame):
    both = session.table("secure")[["a", "gappy"]].to_array()
    with pytest.warns(match="holds NaN"):
        sums, variances = insitu.compute(both.sum(axis=0), both.var(axis=0))
    np.testing.assert_allclose(sums, [frame["a"].sum(), np.nan], rtol=1e-12)
    np.testing.assert_allclose(variances, [frame["a"].var(ddof=0), np.nan], rtol=1e-12)


@pytest.mark.parametrize("scale", [1e80, 1e-70])
def test_out_of_range_is_an_error(session, scale):
    with raises_at_next_line(insitu.DataError, "out of range for secure aggregation"):
        (session.table("secure")["a"] * scale).sum().compute()


@pytest.mark.parametrize("op", ["min", "max", "argmin", "argmax"])
def test_a_combiner_with_no_additive_form_is_refused_by_name(session, op):
    with raises_at_next_line(insitu.PolicyError, f"`{op}`") as caught:
        getattr(session.table("secure")["a"], op)().compute()
    assert caught.value.rule == "secure_aggregation"


def test_it_needs_three_sites(session):
    t = session.table("secure", sites=["east", "north"])
    with raises_at_next_line(insitu.PolicyError, "at least 3 sites") as caught:
        t["a"].sum().compute()
    assert (caught.value.rule, list(caught.value.sites)) == (
        "secure_aggregation",
        ["east", "north"],
    )


def test_each_sites_thresholds_still_hold(session, frame):
    t = session.table("secure")
    with raises_at_next_line(insitu.PolicyError, "min_rows"):
        t[t["a"] > frame["a"].nlargest(2).iloc[1]]["a"].sum().compute()


def test_a_site_that_restarts_brings_a_new_key_share(cluster, session, frame):
    total = session.table("secure")["y"].sum()
    assert total.compute() == frame["y"].sum()
    cluster.workers["north"].restart()
    assert total.compute() == frame["y"].sum()
    assert session.last_run.rounds == 1
