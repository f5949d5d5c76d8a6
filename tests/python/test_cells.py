"""The ops on cells and levels, on which procedures, crosstabs and histograms are built."""

import numpy as np
import pandas as pd
import pytest

import insitu
from approval_support import Operator
from insitu._array import apply, apply_many
from support import lift, write_sites

# By site, the rows in each cell.
COUNTS = {"a": [9, 2, 0, 5], "b": [6, 1, 0, 4], "c": [7, 3, 0, 2]}


@pytest.fixture(scope="module")
def frames():
    frames = {}
    for site, counts in COUNTS.items():
        cell = np.append(np.repeat(np.arange(4.0), counts), np.nan)
        # `rare` is non-zero in the first cell alone: in 3 rows at a, and in 1 elsewhere.
        rare = np.arange(len(cell)) < (3 if site == "a" else 1)
        frames[site] = pd.DataFrame({"cell": cell, "x": cell + 1, "rare": 7.0 * rare})
    return frames


@pytest.fixture(scope="module")
def cluster(frames, tmp_path_factory):
    with insitu.local_cluster(write_sites(tmp_path_factory.mktemp("t"), "t", frames)) as cluster:
        yield cluster


@pytest.mark.parametrize("secure", [False, True])
def test_small_cells_and_thin_sums_are_withheld(cluster, secure):
    with insitu.connect(cluster.address, secure_aggregation=secure) as session:
        t = session.table("t")
        outputs = apply_many("cells.sum", 4, t["cell"], t[["x", "rare"]].to_array(), cells=4)
        with pytest.warns(UserWarning, match="withheld small cells"):
            sums, low, high, partial = insitu.compute(*outputs)
        assert session.last_run.secure_aggregation == secure
        assert session.last_run.total_rows == 22 + 3 + 9
    assert sums.tolist() == [[22, 21], [6, 0], [0, 0], [36, 0]]
    assert (low.tolist(), high.tolist()) == ([22, 5, 0, 10], [22, 7, 0, 11])
    assert partial.tolist() == [True, True, False, True]


@pytest.mark.parametrize("cell", [-1, 0.5, 4, np.inf])
def test_a_cell_out_of_range_is_an_error(public, cell):
    with pytest.raises(insitu.DataError, match="no whole number"):
        apply_many("cells.count", 3, lift(public, [0, cell]), cells=4)[0].compute()


@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("edges", [[0, 1], [0, 1, 2.5], [-np.inf, 0, 1, 2, 2.5, 3, np.inf]])
def test_bins_equal_pandas(public, edges, right):
    x = np.array([-1, 0, 0.5, 1, 2, 2.5, 3, 9, np.nan, np.inf, -np.inf])
    expected = pd.cut(x, edges, right=right, labels=False)
    found = apply("cells.bin", lift(public, x), edges, right=right).compute()
    np.testing.assert_array_equal(found, expected)
    expected[x == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    found = apply("cells.bin", lift(public, x), edges, right=right, closed_ends=True).compute()
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("edges", [[1], [2, 1], [0, np.nan]])
def test_bad_edges_are_refused(public, edges):
    with pytest.raises(insitu.PlanError, match="edges"):
        apply("cells.bin", lift(public, [0.0]), edges).compute()


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("ward", ["lung", "eye", "absent", "größe", "heart"]),
        ("children", [4, 3.0, 2, 1, 0]),
        ("old", [True, False]),
    ],
)
def test_codes_equal_pandas(public, visits, name, levels):
    t = public.table("visits").assign(old=lambda t: t["age"] > 50)
    cells = visits.assign(old=visits["age"] > 50)[name]
    expected = [np.nan if pd.isna(cell) else levels.index(cell) for cell in cells]
    names = [str(level) for level in levels]
    given = apply("table.codes", t, name=name, levels=names)
    declared = t._derive("table.categorize", name=name, levels=names)[[name]]
    for codes in insitu.compute(given, apply("table.codes", declared, name=name)):
        np.testing.assert_array_equal(codes, expected)


def test_moments_equal_pandas(worker):
    random = np.random.default_rng(2)
    cell, values = random.integers(0, 3, 50), random.normal(1e6, 1, (50, 2))
    values[::4, 0] = np.nan
    counts, means, deviations, *_ = worker.execute("cells.moments", cell, values, cells=4)
    groups = pd.DataFrame(values).groupby(pd.Categorical(cell, range(4)), observed=False)
    np.testing.assert_array_equal(counts, groups.count())
    np.testing.assert_allclose(means, groups.mean(), rtol=1e-14)
    np.testing.assert_allclose(deviations[:3], (groups.var(ddof=0) * counts)[:3], rtol=1e-8)


@pytest.mark.parametrize("secure", [False, True])
def test_nothing_is_left_of_withheld_moments(cluster, secure):
    with insitu.connect(cluster.address, secure_aggregation=secure) as session:
        t = session.table("t")
        values = np.column_stack([t["rare"], np.where(t["rare"] > 0, 0, np.nan)])
        with pytest.warns(UserWarning, match="withheld small cells"):
            counts, means, deviations, *_ = insitu.compute(
                *apply_many("cells.moments", 6, t["cell"], values, cells=4)
            )
    assert counts.tolist() == [[9, 3], [3, 0], [0, 0], [9, 0]]
    np.testing.assert_allclose(means[0], [21 / 9, 0])
    np.testing.assert_allclose(deviations, [[98, 0], [0, 0], [0, 0], [0, 0]])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("cells.count", [[0.0]], {"cells": -1}),
        ("cells.count", [[0.0]], {"cells": 2**62}),
        ("cells.sum", [[0.0], np.ones((1, 5))], {"cells": 10**6}),
        ("cells.moments", [[0.0], np.ones((1, 2))], {"cells": 10**6}),
        ("cells.moments", [[0.0], np.ones((2, 2))], {"cells": 1}),
        ("cells.moments", [[0.0], [1.0]], {"cells": 1}),
        ("cells.find", [[0.0], ["a"]], {}),
        ("cells.bin", [[0.0], 1.0], {}),
        ("group_moments", [[0.0], [1]], {"key_count": 1}),
        ("group_moments", [[0.0]], {"key_count": 2}),
        ("column.counts", [[0.0]], {}),
        ("column.cut", [[0.0], [[0.0, 1.0]]], {}),
        ("column.map", [[0.0], [0.0], [1.0, 2.0]], {}),
    ],
)
def test_operands_that_a_kernel_cannot_take_are_refused(worker, op, inputs, attributes):
    with pytest.raises(insitu.PlanError):
        worker.execute(op, *map(np.asarray, inputs), **attributes)


def test_an_approval_covers_levels_and_edges_and_says_what_leaves(frames, tmp_path):
    sites = write_sites(tmp_path, "t", {"a": frames["a"]})
    with insitu.local_cluster(sites, policy={"mode": "approved"}) as cluster:
        t = cluster.connect().table("t")
        x = t["x"]
        requests = [
            *(t.categorize("x", levels)["x"].value_counts() for levels in ([1, 2, 4], [1, 2, 5])),
            *(insitu.histogram(x, edges) for edges in ([0, 2, 9], [0, 3, 9])),
            *(insitu.cut(x, [0, 2, 9], right=right).value_counts() for right in (False, True)),
            *(x.replace({1: new}).sum() for new in (2, 3)),
            t.groupby("x").agg({"rare": "var"}),
            t.categorize("x", [1, 2, 4]).groupby("x").agg({"rare": "var"}),
        ]
        for request in requests:
            with pytest.raises(insitu.PolicyError) as caught:
                request.compute()
            assert caught.value.rule == "approval"
        operator = Operator(cluster, "a")
        assert len(operator.pending()) == len(requests)
        lines = [line for line in str(operator.run()).splitlines() if " over " in line]
        for op in ("group_moments(", "cells.moments("):
            [line] = [line for line in lines if op in line]
            assert "squared deviations" in line


@pytest.mark.parametrize("columns", [1, 2, 7, 10, 16, 17])
@pytest.mark.parametrize(("rows", "k"), [(1, 1), (32, 4), (77, 19)])
def test_nearest_centres_and_their_sums_equal_numpys(worker, rows, columns, k):
    """Narrow and wide rows take different kernels. Small integers make exact ties."""
    random = np.random.default_rng(5)
    x = random.integers(-3, 4, (rows, columns)).astype(float)
    centres = random.integers(-3, 4, (k, columns)).astype(float)
    # With a mean of zero, the scores are exact.
    centres[-1] -= centres.sum(axis=0)
    x[5::11, -1], x[7::13, 0] = np.nan, np.inf
    is_finite = np.isfinite(x).all(axis=1)
    squares = ((x[:, None] - centres) ** 2).sum(axis=2)
    cell, distance = worker.execute("clusters.nearest", x, centres)
    np.testing.assert_array_equal(cell, np.where(is_finite, squares.argmin(axis=1), np.nan))
    np.testing.assert_array_equal(distance, np.where(is_finite, squares.min(axis=1), np.nan))
    sums = worker.execute("cells.sum", cell, x, cells=k)[0]
    np.testing.assert_array_equal(sums, [x[cell == i].sum(axis=0) for i in range(k)])
