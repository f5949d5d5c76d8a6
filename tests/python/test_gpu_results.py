"""What runs on a device equals NumPy, and meets the same release gate."""

import functools
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import insitu
from gpu_support import BACKENDS, gpu_block, ops_on_gpu
from op_cases import cases
from random_programs import random_frame
from support import PUBLIC, lift, merge_sites, shard, split, write_sites
from test_ops import SHARDED_OPS, check_all, compute_lazily
from test_random_programs import check_program

pytestmark = pytest.mark.filterwarnings("ignore:.*(used its CPU|nothing for a GPU)")

SPLITS = {"small": [3, 0, 1], "uneven": [700, 33, 2049], "batches": [70_000, 0, 5]}
SITES = ["east", "north", "south"]
# Each has at least one call that the device takes.
DEVICE_OPS = """
    negative absolute sign square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos
    tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil trunc rint isnan
    isinf isfinite add subtract multiply divide power floor_divide remainder fmod maximum minimum
    fmax fmin arctan2 hypot logaddexp copysign equal not_equal less less_equal greater
    greater_equal logical_and logical_or logical_xor logical_not where astype sum any min max
    matmul concatenate compress
""".split()
COMPOSITE_OPS = ["var", "nanvar", "nanmean", "all"]


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def open_data(backend, tmp_path_factory):
    """A session, and the pooled frames. The budget makes the largest take several batches."""
    block = gpu_block(backend, memory_mb=8)
    random, folder = np.random.default_rng(7), tmp_path_factory.mktemp("gpu")
    frames = {name: random_frame(random, sum(lengths)) for name, lengths in SPLITS.items()}
    frames["positions"] = pd.DataFrame({"i": np.arange(1000)})
    lengths = {**SPLITS, "positions": [3, 0, None]}
    sites = [
        write_sites(folder, name, split(frame, dict(zip(SITES, lengths[name], strict=True))))
        for name, frame in frames.items()
    ]
    with insitu.local_cluster(merge_sites(*sites), policy=PUBLIC, gpu=block) as cluster:
        yield cluster.connect(), frames


@pytest.fixture
def insisting(monkeypatch):
    monkeypatch.setattr(insitu, "compute", functools.partial(insitu.compute, device="gpu"))


def has_device_types(case):
    return all(
        np.asarray(x).dtype in ("?", "f4", "f8") for x in map(case.inputs.__getitem__, case.sharded)
    )


@pytest.mark.usefixtures("insisting")
@pytest.mark.parametrize("op", DEVICE_OPS + COMPOSITE_OPS)
def test_op_on_a_device_equals_numpy(open_data, op):
    assert op in SHARDED_OPS
    session, ran = open_data[0], set()

    def run(case):
        inputs = [shard(session, x) if i in case.sharded else x for i, x in enumerate(case.inputs)]
        if 0 not in case.sharded:
            inputs[0] = lift(session, inputs[0])
        results = compute_lazily(session, op, case, inputs)
        ran.update(ops_on_gpu(session.last_run, "south") | ops_on_gpu(session.last_run, "east"))
        return results

    check_all(op, [case for case in cases(op) if case.sharded and has_device_types(case)], run)
    assert op in ran or op in COMPOSITE_OPS


@pytest.mark.usefixtures("insisting")
def test_random_programs_on_a_device_equal_numpy(open_data):
    session, frames = open_data
    seen = Counter()
    for number, name in enumerate(SPLITS):
        for index in range(10 if name == "batches" else 100):
            check_program([7, number, index], session, name, frames[name])
            seen.update(ops_on_gpu(session.last_run, "east"))
            seen["fell back"] += any("memory" in each for each in session.last_run.warnings)
    wanted = ["sum", "moments", "matmul", "compress", "max", "where", "concatenate", "transpose"]
    assert {op: seen[op] for op in wanted if seen[op] < 5} == {}
    assert seen["fell back"] == 0


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("transpose", lambda x: x.T * 2),
        ("reshape", lambda x: (x.T * 2).T.reshape(-1, 2, 2).sum(axis=1)),
        ("reshape", lambda x: x[:, ::-1].reshape(-1, 2, 2) * 2),
        ("slice", lambda x: x[:, 3:0:-2] * 2),
        ("take", lambda x: x[:, -1] * 2),
        ("take", lambda x: x[:, [3, 0, -4]] * 2),
        ("take", lambda x: x.T[[2, 1]] * 2),
        ("compress", lambda x: x.T[:, x[:, 0] > 0]),
        ("compress", lambda x: x[x[:, 0] > 99] * 2),
        ("concatenate", lambda x: np.concatenate([x.T, -x.T[:1]])),
        ("sum", lambda x: x.reshape(-1, 2, 2).sum(axis=(0, 2))),
        ("moments", lambda x: x.reshape(-1, 2, 2).var(axis=(1, 2))),
        ("max", lambda x: x.T.max()),
    ],
)
def test_views_of_every_layout_equal_numpy(open_data, op, function):
    session, frames = open_data
    names = ["a", "b", "c", "k"]
    result = function(session.table("uneven")[names].to_array()).compute(device="gpu")
    expected = function(frames["uneven"][names].to_numpy())
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, rtol=1e-12)
    assert op in ops_on_gpu(session.last_run, "south")
    assert session.last_run.warnings == []


def test_an_index_out_of_bounds_is_the_cpus_error(open_data):
    x = open_data[0].table("uneven")[["a", "c"]].to_array()
    with pytest.raises(insitu.PlanError, match="out of bounds"):
        (np.take(x, [0, 2], axis=1) * 2).compute(device="gpu")


def test_a_long_float32_product_keeps_its_digits(open_data):
    session, frames = open_data
    x = (session.table("batches")[["a", "c"]].to_array() + 100).astype(np.float32)
    pooled = (frames["batches"][["a", "c"]].to_numpy() + 100).astype(np.float32).astype(float)
    np.testing.assert_allclose((x.T @ x).compute(device="gpu"), pooled.T @ pooled, rtol=5e-6)
    assert "matmul" in ops_on_gpu(session.last_run, "east")


def test_nodes_without_kernels_run_on_the_cpu_between_those_with(open_data):
    session, frames = open_data
    t, frame = session.table("batches"), frames["batches"]
    doubled = (np.floor(t["a"] * 3).astype(np.int64) * 2).astype(np.float64)
    total, count = insitu.compute(np.exp(doubled / 10).sum(), t["a"].size, device="gpu")
    assert total == pytest.approx(np.exp(np.floor(frame["a"] * 3) / 5).sum(), rel=1e-12)
    assert count == len(frame)
    assert ops_on_gpu(session.last_run, "east") == {"multiply", "floor", "divide", "exp", "sum"}


ROWS = 66_000  # Two partitions.


@pytest.fixture(scope="module")
def thin_data(backend, tmp_path_factory):
    """Columns with a few rows behind them, on both sides of a batch's end."""

    def column(rows, value=1.0, rest=0.0):
        cells = np.full(ROWS, rest)
        cells[rows] = value
        return cells

    frame = pd.DataFrame(
        {
            "dense": np.linspace(1, 2, ROWS),
            "none": column([]),
            "two": column([5, ROWS - 1]),
            "three": column([5, 65_535, 65_536]),
            "other_three": column([5, 6, 7]),
            "two_known": column([5, ROWS - 1], 0.0, np.nan),
            "two_among_nan": np.where(column([1, 2, 3, 4]), 0, column([5, 9], 1.0, np.nan)),
        }
    )
    sites = write_sites(tmp_path_factory.mktemp("thin"), "thin", {"one": frame}, ".parquet")
    with insitu.local_cluster(sites, gpu=gpu_block(backend, memory_mb=4)) as cluster:
        yield cluster.connect()
        assert "CPU takes over" not in cluster.workers["one"].log()


def matrix(t, *names):
    return t[list(names)].to_array()


@pytest.mark.parametrize(
    ("program", "rule"),
    [
        (lambda t: t["three"].sum(), None),
        (lambda t: t["none"].sum(), None),
        (lambda t: t["two"].sum(), "min_cell"),
        (lambda t: t["two"].var(), "min_cell"),
        (lambda t: (t["two"] > 0).any(), "min_cell"),
        (lambda t: matrix(t, "dense", "three").sum(axis=0), None),
        (lambda t: matrix(t, "dense", "two").sum(axis=0), "min_cell"),
        (lambda t: matrix(t, "dense", "two").T.sum(axis=1), "min_cell"),
        (lambda t: matrix(t, "dense", "two")[:, :, None].sum(), "min_cell"),
        (lambda t: matrix(t, "dense", "three").T @ t["dense"], None),
        (lambda t: matrix(t, "dense", "two").T @ t["dense"], "min_cell"),
        (lambda t: matrix(t, "dense", "three").T @ t["two"], "min_cell"),
        (lambda t: t["three"] @ t["dense"], None),
        (lambda t: t["three"] @ t["other_three"], "min_cell"),
        (lambda t: t["three"].astype("f4") @ t["other_three"].astype("f4"), "min_cell"),
        (lambda t: np.nanvar(t["two_known"]), "min_cell"),
        (lambda t: np.nanvar(t["two_among_nan"]), "min_cell"),
        (lambda t: t["dense"][t["three"] > 0].sum(), "min_rows"),
        (lambda t: t["dense"][t["none"] > 0].sum(), None),
        (lambda t: t["dense"].max(), "extremes"),
        (lambda t: t["dense"] * 2, "shape"),
    ],
)
def test_the_gate_decides_on_a_device_as_on_the_cpu(thin_data, program, rule):
    value = program(thin_data.table("thin"))
    if rule is None:
        on_cpu = value.compute(device="cpu")
        np.testing.assert_allclose(value.compute(device="gpu"), on_cpu, rtol=1e-12)
        assert ops_on_gpu(thin_data.last_run, "one") & {"sum", "matmul"}
        assert thin_data.last_run.warnings == []
        return
    refusals = []
    for device in ("cpu", "gpu"):
        with pytest.raises(insitu.PolicyError) as refusal:
            value.compute(device=device)
        refusals.append(refusal.value)
    assert refusals[1].rule == rule
    assert str(refusals[1]) == str(refusals[0])
