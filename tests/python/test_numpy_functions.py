"""The SDK turns NumPy's operators, methods, functions and indices into the right ops."""

import copy
import itertools
import operator

import numpy as np
import pandas as pd
import pytest

import insitu
from support import NUMPY_ERRORS, assert_same, lift, raises_at_next_line, shard

X = np.random.default_rng(3).integers(-8, 9, (9, 4)) / 4
X_WITH_HOLES = np.array([[np.nan, 1], [np.inf, -np.inf], [0, 2], [3, np.nan], [1, 1]], np.float32)
SQUARE = np.array([[9.0, 2, 1], [-1, 7, 3], [0.5, 2, 8]])
OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lt le gt ge eq ne".split()


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_work_both_ways(public, name):
    function, values = getattr(operator, name), np.arange(1, 13, dtype=np.int16).reshape(6, 2)
    lazy = shard(public, values)
    for other in (3, True, np.int32(2), np.array([2, 3], np.uint8), [1, 2]):
        assert_same(function(lazy, other).compute(), function(values, other))
        assert_same(function(other, lazy).compute(), function(other, values))


ON_ROWS = [
    "-x, +x, abs(x), ~(x > 0)",
    "divmod(x, 0.75) + divmod(2, abs(x) + 1) + np.divmod(x, 2)",
    "np.radians(x), np.degrees(x), np.abs(x), np.true_divide(x, 3), np.mod(x, 2)",
    "x @ np.ones(4), np.ones(4) @ x.T, [[1, 2, 3, 4]] @ x.T, x.dot(np.eye(4)), x.T.dot(x)",
    "x.sum(), x.sum(0), x.sum(axis=-1, keepdims=True), x.mean(0), x.var(0, ddof=1), x.std()",
    "x.min(0), x.max(), x.argmin(0), x.argmax(), x.any(1), x.all(0), np.amin(x), np.amax(x, 1)",
    "np.sum(x, 0, np.float32), x.astype('f4').mean(dtype=float), (x > 0).sum(dtype='i1')",
    "np.var(x, 0, None, None, 1), np.std(x, correction=1), np.nanvar(x, ddof=1)",
    "x.sum(np.int64(0)), x.sum(axis=()), x.sum(keepdims=1), x.cumsum(1), np.cumsum(x, 1, 'f4')",
    "np.add.reduce(x), np.add.reduce(x > 0, 1), np.add.reduce(x, axis=None, keepdims=True)",
    "np.minimum.reduce(x), np.maximum.reduce(x, axis=1), np.fmax.reduce(x), np.fmin.reduce(x)",
    "np.logical_and.reduce(x), np.logical_or.reduce(x, 1), np.logical_xor.reduce(x > 0)",
    "x.clip(0, 1), x.clip(max=0), x.clip(min=0), np.clip(x, None, 1), np.clip(x, a_min=0, a_max=1)",
    "x.round(), x.round(1), np.around(x, decimals=1), x.copy(), copy.deepcopy(x)",
    "np.zeros_like(x), np.ones_like(x, dtype=int), np.full_like(x[:, 0], 7, np.int8)",
    "x.astype(int), x.astype('float32', copy=False), np.astype(x, bool)",
    "x.T, x.mT, x.transpose(), x.transpose(1, 0), x.transpose((1, 0)), np.matrix_transpose(x)",
    "x.reshape(-1, 2, 2), x.reshape(x.shape[0], 2, -1), np.reshape(x[:, 0], (-1, 1))",
    "x[:, :1].ravel(), x[:, :1].flatten(), x[:, :1].squeeze(1), x.swapaxes(0, 1)",
    "x.take([0, 2], axis=1), x.take([], 1), x.compress([1, 0, 1], axis=1), x.argsort(stable=True)",
    "np.compress(x[:, 0], x, axis=0), np.compress(x[:, 0] > 0, x[:, 1])",
    "np.isin(x, [0, 0.5]), np.isin(x, [[1], [2]], invert=True), np.isin(x, []), np.isin(x, 1)",
    "np.where(x > 0, x, 0), np.where(np.array([True, False] * 2), x, -x)",
    "np.column_stack([np.ones_like(x[:, 0]), x]), np.hstack((x, x > 0))",
    "x.sum() / x.size, x.sum(0) / np.size(x, 0), x + np.ndim(x) + np.shape(x)[1]",
    "x * pd.Series([1.0, 2, 3, 4]).to_numpy(), x * 2**70, x.astype('f4') * 0.1 + 2**70",
    "x.astype('f4') * np.float64(2), x.astype('f4') + True, np.dot(x.astype('f4'), 2.0)",
    "x + np.arange(4, dtype='>f8'), x + np.arange(8.0)[::-2], x @ np.asfortranarray(np.tri(4))",
    "np.linalg.norm(x), np.linalg.norm(x, 'fro'), np.linalg.norm(x, 2, axis=0, keepdims=True)",
]
ON_HOLES = [
    "np.nan_to_num(x), np.nan_to_num(x, nan=-1, posinf=9, neginf=np.float64(-9))",
    "np.nan_to_num(x > 0), np.isin(x, [np.nan, 1])",
]
ON_SMALL_VALUES = [
    "np.concatenate([x, x[0]], axis=None), np.stack([x.sum(), 1.0]), np.sort(x, axis=None)",
    "np.ravel(x), x.trace(), np.diag(x), x[x[0].argmax()], x[:, np.argsort(x[1])]",
    "np.take(x, x[0].argmin()), np.linalg.solve(np.eye(3) * 2, x)",
    "np.linalg.cholesky(x, upper=True), np.linalg.eigvalsh(x, 'U'), np.linalg.eigh(x).eigenvalues",
    "np.linalg.svd(x, compute_uv=False), np.linalg.svdvals(x), np.linalg.svd(x).S",
    "abs(np.linalg.qr(x, 'r')), abs(np.linalg.qr(x).Q), np.linalg.matmul(x, x)",
]


@pytest.mark.parametrize(
    ("place", "values", "source"),
    [(shard, X, source) for source in ON_ROWS]
    + [(shard, X_WITH_HOLES, source) for source in ON_HOLES]
    + [(lift, SQUARE, source) for source in ON_SMALL_VALUES],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_expressions_equal_numpy(public, place, values, source):
    modules = {"np": np, "pd": pd, "copy": copy}
    actual = insitu.compute(*eval(source, {**modules, "x": place(public, values)}))
    for result, expected in zip(actual, eval(source, {**modules, "x": values}), strict=True):
        assert_same(result, expected, ulps=100)


def test_every_index_equals_numpy_or_is_refused(public):
    items = [0, -2, 5, slice(None), slice(1, None), slice(None, None, -2), None, Ellipsis]
    items += [[1, 0, 1], np.array([True, False, True])]
    values = np.arange(36).reshape(3, 4, 3)
    compared = 0
    for array in (values, values[0, 0], values[0, 0, 0]):
        lazy = lift(public, array)
        for length in range(4):
            for key in itertools.product(items, repeat=length):
                try:
                    expected = array[key]
                except NUMPY_ERRORS:
                    with pytest.raises((insitu.PlanError, insitu.DataError)):
                        lazy[key].compute()
                    continue
                advanced = sum(isinstance(item, int | list | np.ndarray) for item in key)
                try:
                    indexed = lazy[key]
                except insitu.PlanError:
                    assert advanced > 1, key
                    continue
                assert_same(indexed.compute(), expected)
                compared += 1
    assert compared > 600


@pytest.mark.parametrize(
    "key",
    [
        np.s_[:, np.int8(1)],
        np.s_[:, np.array(2)],
        np.s_[:, []],
        np.s_[:, [[0, 1], [3, 2]]],
        np.s_[:, range(2)],
        np.s_[..., -(10**30) : 10**30],
        np.s_[::1, [True, False, False, True]],
        np.s_[None, :, None, 1:3],
    ],
    ids=str,
)
def test_columns_of_sharded_rows_are_indexed_as_in_numpy(public, key):
    assert_same(shard(public, X)[key].compute(), X[key])


def test_a_lazy_mask_picks_rows(public):
    x = shard(public, X)
    assert_same(x[x[:, 0] > 0, 1].compute(), X[X[:, 0] > 0, 1])
    assert_same(x.T[:, x[:, 0] > 0].compute(), X.T[:, X[:, 0] > 0])


@pytest.mark.parametrize(
    ("source", "word"),
    [
        ("bool(x)", "truth value"),
        ("0 < x < 1", "truth value"),
        ("len(x)", "len()"),
        ("[row for row in x]", "iterated"),
        ("float(x.sum())", "compute()"),
        ("round(x.sum(), 2)", "compute()"),
        ("np.asarray(x)", "compute()"),
        ("x + [x, x]", "np.stack"),
        ("x[0] = 1", "in place"),
        ("x.sort()", "np.sort"),
        ("w = np.zeros(4); w += x", "out="),
        ("np.exp(x, out=np.zeros(4))", "out="),
        ("x.sum(0, None, np.zeros(4))", "out="),
        ("np.exp(x, where=True)", "where="),
        ("np.exp(x, dtype='f4')", "dtype="),
        ("np.sum(x, where=x > 0)", "where="),
        ("x.max(initial=0)", "initial="),
        ("x.mean(dtype=int)", "dtype="),
        ("x.sum(axis=0.5)", "sum"),
        ("x.astype('no such type')", "no such type"),
        ("x.astype('datetime64[D]')", "datetime64"),
        ("x.reshape(-1, 4, order='F')", "order="),
        ("x.ravel('F')", "order="),
        ("np.diag(x, 1)", "k="),
        ("np.take(x, [0], 1, mode='wrap')", "mode="),
        ("np.linalg.norm(x, 2)", "norm"),
        ("np.linalg.norm(x, 1, axis=0)", "norm"),
        ("np.median(x)", "median"),
        ("np.multiply.reduce(x)", "multiply.reduce"),
        ("np.add.outer(x, x)", "add.outer"),
        ("x << 1", "left_shift"),
        ("np.where(x > 0)", "two choices"),
        ("np.isin(x, np.arange(5000))", "at most"),
        ("x == None", "isna()"),
        ("x + 10**400", "too large"),
        ("x + [[1], [2, 3]]", "list"),
        ("x + np.ma.masked_less([1, 2, 3, 4], 2)", "masked"),
        ("np.ma.masked_less([1, 2, 3, 4], 2) + x", "does not convert"),
        ("x + pd.Series([True, None], dtype='boolean')", "objects"),
        ("x[[0], [1]]", "one array"),
        ("x[None, 0, :, [1]]", "two steps"),
        ("x[:, 0.5]", "index"),
        ("x[:, 'age']", "index"),
        ("x[True]", "index"),
        ("x[:, 0.5:]", "slice"),
        ("x[..., ...]", "ellipsis"),
        ("x[:, [True, False]]", "2 elements"),
        ("x[np.ones(9, bool)]", "rows"),
        ("insitu.compute([x])", "separate arguments"),
        ("x.compute(timeout=0)", "timeout"),
    ],
)
def test_what_is_not_supported_is_an_error_at_the_users_line(public, source, word):
    names = {"np": np, "pd": pd, "insitu": insitu, "x": shard(public, X)}
    with pytest.raises(insitu.PlanError) as caught:
        exec(compile(f"\n{source}", "study.py", "exec"), names)
    assert str(caught.value).startswith("study.py:2: ")
    assert word in str(caught.value)


def test_pandas_objects_count_by_position_with_nan_for_missing(public):
    x, weights = shard(public, X), pd.Series([1, None, 3, 4], index=list("dcba"), dtype="Int64")
    expected = X * [1, np.nan, 3, 4]
    assert_same((x * weights).compute(), expected)
    assert_same((weights * x).compute(), expected)


def test_an_array_is_copied_when_recorded(public):
    weights = np.ones(4)
    total = (shard(public, X) @ weights).sum()
    weights[:] = 0
    assert total.compute() == X.sum()


def test_results_are_writable_arrays_or_numpy_scalars(public):
    x = shard(public, X)
    total, sums = insitu.compute(x.sum(), x.sum(axis=0))
    assert type(total) is np.float64
    sums += 1
    assert_same(sums, X.sum(axis=0) + 1)


def test_values_of_two_sessions_do_not_mix(public, public_cluster):
    x, y = shard(public, X), shard(public_cluster.connect(), X)
    with raises_at_next_line(insitu.PlanError, "two sessions"):
        x + y
    with raises_at_next_line(insitu.PlanError, "two sessions"):
        insitu.compute(x, y)
