"""Round trips, plans, accuracy and repeatability."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import insitu
from support import ROOT, assert_same, merge_sites, split, write_sites

NIST = ROOT.parent / "shared/data/nist"


@pytest.fixture
def matrices(guarded, visits):
    names = ["age", "event", "id"]
    return guarded.table("visits")[names].to_array(), visits[names].to_numpy(float)


def test_independent_aggregates_take_one_round_and_one_call(guarded, matrices, calls):
    def aggregates(X):
        return X.mean(axis=0), X.T @ X, X.var(axis=0), X[:, 0].sum() / X.size

    X, pooled = matrices
    for result, expected in zip(insitu.compute(*aggregates(X)), aggregates(pooled), strict=True):
        assert_same(result, expected, ulps=100)
    assert guarded.last_run.rounds == 1
    assert [method for method, _ in calls] == ["Submit"]


def test_a_centred_sum_takes_two_rounds(guarded, matrices):
    X, pooled = matrices
    result = ((X - X.mean(0)) ** 2).sum(0).compute()
    assert_same(result, ((pooled - pooled.mean(0)) ** 2).sum(0), ulps=100)
    assert guarded.last_run.rounds == 2


def test_the_report_gives_rows_and_bytes_by_site(guarded, matrices, visits):
    assert guarded.last_run is None
    X, _ = matrices
    (X.T @ X).compute()
    run = guarded.last_run
    assert run.sites == ["east", "north", "south"]
    assert run.rows == visits["site"].value_counts().to_dict()
    assert run.bytes_released == dict.fromkeys(run.sites, 3 * 3 * 8)


def test_explain_shows_the_plan_and_runs_nothing(guarded, matrices):
    X, _ = matrices
    text = np.linalg.inv(X.T @ X).explain()
    for word in ("FEDERATED", "CONTROL_PROGRAM", "matmul", "linalg.inv", "float64", "north"):
        assert word in text
    assert guarded.last_run is None


def test_recording_asks_nothing_and_a_type_is_asked_once(matrices, calls):
    X, _ = matrices
    value = np.exp(X[:, 1:] @ np.ones((2, 5), np.float32)).astype("f4").T
    assert "transpose" in repr(value)
    assert calls == []
    assert (value.shape, value.dtype, value.ndim) == ((5, None), np.float32, 2)
    assert [(method, request.types_only) for method, request in calls] == [("Explain", True)]


def test_a_cached_plan_takes_new_constants(matrices):
    X, pooled = matrices
    for step in range(1, 5):
        w = np.array([step, -1.0, 0.5])
        assert_same(((X @ w) ** step).sum().compute(), ((pooled @ w) ** step).sum(), ulps=100)
        assert_same(X[:, step % 3].sum().compute(), pooled[:, step % 3].sum())


def test_a_chain_of_100_000_instructions(matrices):
    X, pooled = matrices
    total = X[:, 0].sum()
    for _ in range(100_000):
        total = total + 1
    assert total.compute() == pooled[:, 0].sum() + 100_000


def test_shared_subexpressions_are_recorded_once(matrices):
    X, pooled = matrices
    value = X[:, 0]
    for _ in range(200):
        value = (value + value) / 2
    assert value.sum().compute() == pooled[:, 0].sum()


def test_threads_share_a_session(matrices):
    X, pooled = matrices
    with ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda k: (X * k).sum().compute(), range(1, 101)))
    assert sums == [pooled.sum() * k for k in range(1, 101)]


def test_the_bits_depend_on_neither_threads_nor_the_cache(tmp_path):
    random = np.random.default_rng(11)
    frame = pd.DataFrame(random.lognormal(0, 2, (220_000, 6)), columns=list("abcdef"))
    frames = split(frame, {"large": 200_001, "small": None})
    sites, w = write_sites(tmp_path, "t", frames, ".parquet"), random.standard_normal(6) / 100

    def results(session):
        X = session.table("t").to_array()
        kept = X[X[:, 0] > 1]
        values = X.sum(0), X.var(0), X.T @ X, X.T @ np.tanh(X @ w), (kept - kept.mean(0)).T @ kept
        return [result.tobytes() for result in insitu.compute(*values)]

    runs = []
    for options in ({"threads": 1}, {"threads": 2}, {"threads": 3, "cache_mb": 0}):
        with insitu.local_cluster(sites, **options) as cluster:
            # The first run loads the cache, and the second uses it.
            runs += [results(cluster.connect()), results(cluster.connect())]
    assert all(run == runs[0] for run in runs)
    np.testing.assert_allclose(np.frombuffer(runs[0][0]), frame.sum(), rtol=1e-12)


@pytest.mark.skipif(not NIST.is_dir(), reason="needs NIST's NumAcc files in ../shared/data/nist")
def test_variance_reaches_the_certified_values_of_nist(tmp_path):
    files, certified = [], {}
    for name in ("NumAcc1", "NumAcc2", "NumAcc3", "NumAcc4"):
        lines = (NIST / f"{name}.dat").read_text().splitlines()
        frame = pd.DataFrame({"y": [float(word) for word in " ".join(lines[60:]).split()]})
        third = len(frame) // 3
        files.append(write_sites(tmp_path, name, split(frame, {"a": third, "b": 1, "c": None})))
        certified[name] = (
            [float(line.split(":")[1].split()[0]) for line in lines[40:42]],
            frame["y"],
        )
    policy = {"mode": "aggregate", "min_rows": 1, "min_cell": 1}
    with insitu.local_cluster(merge_sites(*files), policy=policy) as cluster:
        for name, ((mean, deviation), pooled) in certified.items():
            y = cluster.connect().table(name)["y"]
            assert y.mean().compute() == pytest.approx(mean, rel=1e-14)
            # Rounding the decimal inputs to float64 already costs NumAcc4 eight digits.
            numpy_error = abs(np.std(pooled.to_numpy(), ddof=1) - deviation)
            assert abs(y.std(ddof=1).compute() - deviation) <= 2 * numpy_error + 1e-15, name


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [15, 16, 19, 100, 1024, 1025])
def test_matrix_vector_products_of_every_width_and_layout(worker, dtype, columns):
    # Whole numbers this small add up exactly, in any order.
    random = np.random.default_rng(columns)
    for rows in (1, 3, 4, 21):
        X = random.integers(-9, 9, (rows, columns)).astype(dtype)
        w, r = X[0] + 1, X[:, 0] + 1
        np.testing.assert_array_equal(worker.execute("matmul", X, w)[0], X @ w)
        np.testing.assert_array_equal(worker.execute("matmul", r, X)[0], r @ X)
        X[-1, -1] = np.nan
        np.testing.assert_array_equal(worker.execute("matmul", X, w * 0)[0], X @ (w * 0))
