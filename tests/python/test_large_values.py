"""Values travel in chunks, so no message limit caps them."""

import gc
import os

import numpy as np
import pandas as pd
import pytest

import insitu
from insitu.v1 import coordinator_pb2
from support import PUBLIC, assert_same, lift, split, write_sites


def methods(calls):
    return [method for method, _ in calls]


def test_execute_takes_and_gives_tens_of_megabytes(worker):
    x, y = np.arange(5_000_001, dtype=np.float64), np.arange(5_000_001, dtype=np.int32)
    assert_same(worker.execute("add", x, y)[0], x + y, ulps=0)


def test_text_is_chunked_too(worker):
    text = np.array([f"größe {i}" if i % 7 else None for i in range(200_000)], dtype=object)
    assert worker.execute("slice", text, axis=0, step=-1)[0].tolist() == text[::-1].tolist()


def test_a_large_constant_reaches_the_sites_and_a_large_result_returns(guarded, visits):
    weights = np.random.default_rng(0).integers(1, 9, 400_000).astype(np.float64)
    age = guarded.table("visits")["age"]
    small, large = insitu.compute(age.sum(), (age[:, None] * weights).sum(axis=0))
    assert small == visits["age"].sum()
    assert_same(large, small * weights, ulps=0)


def test_a_result_above_the_request_limit(public):
    values = np.arange(10_000_000, dtype=np.float64)
    assert_same((lift(public, values) + 1).compute(), values + 1, ulps=0)


def test_public_rows_and_tables_return_in_chunks(tmp_path):
    count = 600_000
    frame = pd.DataFrame({"x": np.arange(count) / 2, "k": pd.array(np.arange(count), "Int64")})
    frame.loc[::5, "k"] = pd.NA
    sites = write_sites(tmp_path, "t", split(frame, {"a": 450_000, "b": None}), ".parquet")
    with insitu.local_cluster(sites, policy=PUBLIC) as cluster:
        table = cluster.connect().table("t")
        rows, wide = insitu.compute(table, table["x"][:, None] * np.arange(8))
    pd.testing.assert_frame_equal(rows, frame)
    assert_same(wide, frame[["x"]].to_numpy() * np.arange(8), ulps=0)


def test_a_large_constant_is_uploaded_once_and_freed_when_dropped(public, calls):
    large = lift(public, np.ones(300_000))
    assert large.shape == (300_000,)
    assert large.sum().compute() == 300_000
    assert (large * 2).sum().compute() == 600_000
    assert methods(calls) == ["Upload", "Explain", "Submit", "Submit"]
    [upload] = [c.uploaded for c in calls[-1][1].program.constants if c.HasField("uploaded")]

    del large
    gc.collect()
    assert lift(public, 1).compute() == 1
    assert list(calls[-1][1].frees) == [upload]


def test_constants_share_one_inline_budget(public, calls):
    parts = [np.full(50_000, float(k)) for k in range(5)]
    assert sum(parts, start=lift(public, 0.0)).sum().compute() == 500_000
    assert methods(calls) == ["Upload"] * 3 + ["Submit"]


def test_a_lost_upload_is_sent_again(public, calls):
    total = lift(public, np.ones(300_000)).sum()
    assert total.compute() == 300_000
    # The coordinator forgets the session, as it would in a restart.
    request = coordinator_pb2.CloseSessionRequest(session=calls[-1][1].session)
    public._coordinator.channel.call(
        "CloseSession", request, coordinator_pb2.CloseSessionResponse, 60
    )
    assert total.compute() == 300_000
    assert methods(calls).count("Upload") == 2


@pytest.mark.skipif(
    not os.environ.get("INSITU_TEST_HUGE"), reason="set INSITU_TEST_HUGE=1; needs 12 GB of memory"
)
def test_a_value_above_two_gibibytes(public, worker):
    values = np.arange(2**28 + 1000, dtype=np.int64)
    assert np.array_equal(worker.execute("invert", values)[0], ~values)
    assert np.array_equal((~lift(public, values)).compute(), ~values)
