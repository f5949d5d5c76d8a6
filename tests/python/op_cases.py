"""For each op of docs/ops.md on tensors, the calls on which it must agree with NumPy."""

import functools
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import scipy.linalg

from support import ROOT

DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()]
WEAK_SCALARS = [0, 2, -3, 300, 2**63, 0.5, -2.0, 1e50, float("nan"), float("inf")]


@dataclass
class Case:
    """`function(*inputs)` is the call in NumPy's terms, and `attributes` in the op's."""

    function: Callable
    inputs: tuple
    attributes: dict = field(default_factory=dict)
    # The inputs whose first axis can be the sites' rows.
    sharded: tuple = ()
    ulps: int = 8
    checks_sign_of_zero: bool = False
    # Its attributes name the row axis.
    rows_only: bool = False

    def __str__(self):
        inputs = [f"{x.dtype}{list(x.shape)}" if hasattr(x, "dtype") else x for x in self.inputs]
        return f"{inputs} {self.attributes}"


def documented_ops():
    """By section of docs/ops.md, the names in its tables' column of ops."""
    sections = {}
    for section in (ROOT / "docs/ops.md").read_text().split("\n## ")[1:]:
        title, *lines = section.splitlines()
        names, column = [], None
        for line, following in itertools.pairwise([*lines, ""]):
            cells = [cell.strip() for cell in line.strip("|").split("|")]
            if following.startswith("|---"):
                column = next((i for i, cell in enumerate(cells) if cell in ("Op", "Ops")), None)
            elif line.startswith("|") and column is not None:
                names += re.findall(r"`([\w.]+)`", cells[column])
        sections[title] = names
    return sections


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        ordinary = [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2, 2.5, -3, 0.1, 7.25, -20.5, 1000]
        extreme = [np.nan, np.inf, -np.inf, limits.max, limits.min, limits.smallest_subnormal]
        return np.array(ordinary + extreme, dtype)
    limits = np.iinfo(dtype)
    negative = [-1, -2, -7, limits.min] if dtype.kind == "i" else []
    return np.array([0, 1, 2, 3, 7, 100, limits.max - 1, limits.max, *negative], dtype)


def sample(dtype, *shape):
    """Small multiples of a quarter, so that sums and products are exact in any order."""
    values = np.random.default_rng([len(shape), *shape]).integers(-6, 7, shape)
    if np.dtype(dtype).kind == "f":
        return np.asarray(values / 4, dtype)
    return np.asarray(np.maximum(values, 0) if np.dtype(dtype).kind in "ub" else values, dtype)


def _unary(op):
    ufunc = getattr(np, op)
    for dtype in DTYPES:
        values = edge_values(dtype)
        if op == "reciprocal" and dtype.kind != "f":
            # NumPy's integer 1 / 0 is whatever the CPU makes of infinity.
            values = values[values != 0]
        yield Case(ufunc, (values,), sharded=(0,), checks_sign_of_zero=True)
        yield Case(ufunc, (np.empty((0, 2), dtype),), sharded=(0,))
        yield Case(ufunc, (np.ones((), dtype),))
    wide = np.random.default_rng(0).standard_normal((999, 3)) * [1, 30, 1e-5]
    for dtype in (np.float32, np.float64):
        yield Case(ufunc, (wide.astype(dtype),), sharded=(0,))


def _binary(op):
    ufunc = getattr(np, op)
    # Which zero is the greater of 0.0 and -0.0 depends on NumPy's build.
    signs = op not in ("maximum", "minimum", "fmax", "fmin")
    gives_bool = ufunc(1, 1).dtype == np.bool_
    for first, second in itertools.product(DTYPES, repeat=2):
        x, y = (grid.ravel() for grid in np.meshgrid(edge_values(first), edge_values(second)))
        sharded = (0, 1) if first == second or np.float64 in (first, second) else ()
        yield Case(ufunc, (x, y), sharded=sharded, checks_sign_of_zero=signs)
        if op == "power" and second.kind == "i":
            yield Case(ufunc, (x[y >= 0], y[y >= 0]), sharded=sharded)
    for dtype in (np.bool_, np.int8, np.uint8, np.int64, np.uint64, np.float32, np.float64):
        values = edge_values(np.dtype(dtype))
        for scalar in WEAK_SCALARS:
            if scalar == 2**63 and gives_bool and (op.startswith("logical") or dtype is np.bool_):
                # NumPy overflows a C long on its way to this answer, and insitu simply gives it.
                continue
            if op == "power" and scalar == 0.5:
                # NumPy takes a square root for this exponent, which differs from pow() there.
                values = values[(values != -np.inf) & (values != 0)]
            yield Case(ufunc, (values, scalar))
            yield Case(ufunc, (scalar, values))
    for x, y in [((5, 3), (3,)), ((5, 1), (1, 3)), ((5, 2, 1), (3,)), ((0, 3), ()), ((5, 3), (2,))]:
        yield Case(ufunc, (sample("i8", *x), abs(sample("i8", *y))), sharded=(0,))


def _call(function, *inputs, sharded=(), ulps=8, **attributes):
    return Case(functools.partial(function, **attributes), inputs, attributes, sharded, ulps)


def _where(_):
    mask = sample(bool, 6, 1)
    for first, second in itertools.product(DTYPES, repeat=2):
        yield Case(np.where, (mask, sample(first, 6, 3), sample(second, 3)), sharded=(0, 1))
    for dtype, scalar in itertools.product(DTYPES, (0, 7, 0.5, float("nan"))):
        yield Case(np.where, (mask, sample(dtype, 6, 3), scalar), sharded=(0, 1))
        yield Case(np.where, (edge_values(dtype), scalar, 1), sharded=(0,))
    yield Case(np.where, (mask, sample("f8", 6, 3), sample("f8", 2)), sharded=(0, 1))


def _clip(_):
    bounds = [
        (1, 5),
        (5, 1),
        (-0.5, 2.5),
        (-1000, 1000),
        (float("nan"), 1),
        (np.int8(1), np.float32(3)),
    ]
    for dtype, (low, high) in itertools.product(DTYPES, bounds):
        yield Case(np.clip, (edge_values(dtype), low, high), sharded=(0,))
    yield Case(np.clip, (sample("f8", 6, 3), sample("f8", 3), np.ones((6, 1))), sharded=(0, 2))


def _astype(_):
    for source, target in itertools.product(DTYPES, repeat=2):
        values = edge_values(source)
        if source.kind == "f" and target.kind in "iu":
            # NumPy leaves the other floats to the CPU.
            values = values[(values > (-100 if target.kind == "i" else -1)) & (values < 100)]
        yield Case(lambda x, to=target: x.astype(to), (values,), {"dtype": target}, (0,), ulps=0)


def _round(_):
    for dtype, decimals in itertools.product(DTYPES, (0, 1, 2, -1)):
        values = np.array([0, 0.5, 1.5, 2.5, 0.125, 1.26, 15, 25, 114.99]).astype(dtype)
        yield _call(np.round, values, decimals=decimals, sharded=(0,))
    yield _call(np.round, np.array([np.nan, np.inf, -2.5, -0.04]), decimals=1, sharded=(0,))


def _full_like(_):
    for dtype, value in itertools.product(DTYPES, (0, 3, 2.5, np.True_)):
        yield _call(np.full_like, sample(dtype, 5, 2), value, sharded=(0,))
        yield _call(np.full_like, sample("f8", 5), value, dtype=dtype, sharded=(0,))
    yield _call(np.full_like, sample("f8", 0, 2), np.nan, sharded=(0,))


def _reduction(op):
    function = getattr(np, op)
    holes = sample("f8", 8, 5)
    holes[2, 0], holes[:, 1], holes[0, 2], holes[[1, 5], 3] = (
        np.nan,
        np.nan,
        np.inf,
        (np.inf, -np.inf),
    )
    arrays = [sample(dtype, 7, 3) for dtype in DTYPES]
    arrays += [holes, holes.astype("f4"), np.empty((0, 3)), np.empty((5, 0)), sample("f8", 1, 2)]
    if "sum" in op or "min" in op or "max" in op:
        arrays += [edge_values(np.dtype(code))[:, None] for code in ("i1", "i8", "u8")]
    for array, axis in itertools.product(arrays, (None, 0, 1, -1, 2)):
        yield _call(function, array, axis=axis, sharded=(0,))
    axes = [None, 0, 1, -1] if op.startswith("arg") else [None, 1, (0, 2), (2, 1), (), (1, 1)]
    for axis in axes:
        keepdims = {} if op == "size" else {"keepdims": True}
        yield _call(function, sample("f8", 6, 2, 3), axis=axis, sharded=(0,))
        yield _call(function, sample("f8", 6, 2, 3), axis=axis, sharded=(0,), **keepdims)
    yield _call(function, np.array(2.5))
    if "var" in op or "std" in op:
        for array, ddof in itertools.product((holes, sample("f8", 8, 2)), (1, 0.5, 8, 9)):
            yield _call(function, array, axis=0, ddof=ddof, sharded=(0,))


def _prod(op):
    for case in _reduction(op):
        axis = case.attributes.get("axis")
        if axis is None or 0 in np.atleast_1d(axis):
            case.sharded = ()
        yield case


def _broadcast_to(_):
    for dtype, shape in itertools.product(DTYPES, [(5, 3), (2, 5, 0), (5,), (4, 3), (5, -3)]):
        yield _call(np.broadcast_to, sample(dtype, 5, 1), shape=shape)
    to_rows = functools.partial(np.broadcast_to, shape=(2, 5, 3))
    yield Case(to_rows, (sample("f8", 5, 1),), {"shape": (2, -2, 3)}, (0,), rows_only=True)


def _argwhere(_):
    for dtype, shape in itertools.product(DTYPES, [(), (7,), (3, 0), (3, 2, 4)]):
        yield Case(np.argwhere, (sample(dtype, *shape),))


def _solve_triangular(_):
    a = sample("f8", 4, 4) + 3 * np.eye(4)
    for shape, lower in itertools.product([(4,), (4, 2), (3,)], (False, True)):
        yield _call(scipy.linalg.solve_triangular, a, sample("f8", *shape), lower=lower, ulps=1000)
    yield _call(scipy.linalg.solve_triangular, np.zeros((2, 2)), np.ones(2))


def _moves(function, shape, *variants):
    """Each variant is (attributes, whether the first axis can be rows)."""
    for (attributes, can_shard), dtype in itertools.product(variants, ("?", "i2", "f4", "f8")):
        for rows in (shape[0], 0):
            array = sample(dtype, rows, *shape[1:])
            yield _call(function, array, sharded=(0,) * can_shard, **attributes)


def _joins(op):
    def function(*arrays, **attributes):
        return getattr(np, op)(arrays, **attributes)

    shapes = [((5,), (5,)), ((5, 2), (5, 2)), ((5, 2), (5, 3)), ((5, 2), (5,)), ((0, 2), (0, 2))]
    shapes += [((5, 2, 2), (5, 2, 2)), ((), ()), ((4, 2), (5, 2))]
    has_axis = op in ("concatenate", "stack")
    variants = [{}, {"axis": 1}, {"axis": -1}, {"axis": 5}] if has_axis else [{}]
    for (first, second), attributes in itertools.product(shapes, variants):
        keeps_rows = {
            "concatenate": attributes.get("axis", 0) != 0 and len(first) > 1,
            "stack": True,
            "column_stack": True,
            "hstack": len(first) > 1,
            "vstack": len(first) == 1,
        }[op]
        sharded = (0, 1) if keeps_rows and first and first[0] == second[0] else ()
        for one, other in (("f8", "f8"), ("i1", "u1"), ("?", "f4")):
            inputs = sample(one, *first), sample(other, *second)
            yield _call(function, *inputs, sharded=sharded, **attributes)


def _slice(_):
    bounds = [None, -9, -2, 0, 1, 3, 9]
    for start, stop, step in itertools.product(bounds, bounds, (None, 2, -1, -3, 0)):
        attributes = {"axis": 1, "start": start, "stop": stop, "step": step}
        key = np.s_[:, start:stop:step]
        yield Case(lambda x, key=key: x[key], (sample("f8", 6, 5, 2),), attributes, (0,))
    yield Case(lambda x: x[1:], (sample("i2", 6, 5),), {"axis": 0, "start": 1})


def _take(_):
    choices = [np.array(1), np.array([2, -1, 0, 0]), np.array([[0], [1]], "u1"), np.array([99])]
    choices += [np.empty(0, "i8"), np.array([0.5])]
    for indices, axis in itertools.product(choices, (None, 0, 1, -1, 3)):
        sharded = (0,) if axis in (1, -1) else ()
        yield _call(np.take, sample("f4", 6, 3, 4), indices, axis=axis, sharded=sharded)
    yield _call(np.take, sample("f8", 2, 4), sample("i8", 9) % 4, axis=1, sharded=(1,))


def _ordering(op):
    stable = {} if op.startswith("cum") else {"kind": "stable"}
    function = functools.partial(getattr(np, op), **stable)
    holes = np.array([[np.nan, 1, -np.inf, 1, np.inf, 0]] * 5)
    arrays = [sample(dtype, 6, 5) for dtype in DTYPES] + [holes, np.empty((0, 2)), np.empty((5, 0))]
    for array in arrays:
        yield _call(function, array, sharded=() if op.startswith("cum") else (0,))
        for axis in (0, 1, 2):
            yield _call(function, array, axis=axis, sharded=(0,) * (axis > 0))


def _diagonal(op):
    for dtype, shape in itertools.product(DTYPES, [(3, 3), (2, 4), (4, 2), (3,), (0, 0), ()]):
        yield Case(getattr(np, op), (sample(dtype, *shape),))


def _product(op):
    function = getattr(np, op)
    shapes = [((6, 3), (3,)), ((6, 3), (3, 2)), ((0, 3), (3, 2)), ((6, 0), (0, 2)), ((6, 3), (4,))]
    shapes += [((6, 2, 3), (3, 4)), ((6,), ())]
    for first, second in shapes:
        can_shard = op != "outer" or len(first) == 1
        yield Case(function, (sample("f8", *first), sample("f8", *second)), {}, (0,) * can_shard)
    for first, second in itertools.product(DTYPES, repeat=2):
        yield Case(function, (sample(first, 5, 3), sample(second, 3, 2)))
    for dtype, rows in itertools.product(DTYPES, (0, 1, 9)):
        sharded = (0,) if op == "outer" else (0, 1)
        yield Case(function, (sample(dtype, rows), sample(dtype, rows)[::-1]), sharded=sharded)
        if op != "outer":
            yield Case(function, (sample(dtype, rows), sample(dtype, rows, 3)), sharded=(0, 1))
    yield Case(function, (np.array([[np.nan, 1], [np.inf, 0], [1, 1]]), np.array([0.0, 1])))
    if op == "matmul":
        yield Case(function, (sample("f8", 5, 2, 3), sample("f8", 5, 3, 2)), sharded=(0, 1))
        yield Case(function, (sample("f8", 4, 1, 2, 3), sample("f8", 5, 3, 2)), sharded=(0,))


def _factorisation(op):
    function = getattr(np.linalg, op.removeprefix("linalg."))
    positive = np.array([[9, 2, 1], [2, 7, 3], [1, 3, 8]])
    square = np.array([[5, -2, 1], [3, 7, 4], [-1, 2, 9]])
    matrices = [matrix.astype(code) for matrix in (positive, square) for code in ("f8", "f4", "i8")]
    matrices += [
        np.zeros((3, 3)),
        np.empty((0, 0)),
        np.ones(3),
        square[:2] * 1.0,
        square[:, :2] * 1.0,
        np.array([[positive, positive + 1]] * 3),
        np.empty((0, 3, 3)),
    ]
    for matrix in matrices:
        if op == "linalg.solve":
            stacked = [(*matrix.shape[:-1], 2)]
            for shape in stacked if matrix.ndim > 2 else ((len(matrix),), (len(matrix), 2), (7,)):
                yield Case(function, (matrix, sample(matrix.dtype, *shape)), ulps=1000)
        elif op == "linalg.qr":
            for complete, mode in ((False, "reduced"), (True, "complete")):
                qr = functools.partial(function, mode=mode)
                yield Case(qr, (matrix,), {"complete": complete}, ulps=1000)
        else:
            yield _call(function, matrix, ulps=1000)
            if op == "linalg.svd":
                yield _call(function, matrix, full_matrices=False, ulps=1000)


def _norm(_):
    for dtype, axis in itertools.product(DTYPES, (None, 0, 1, (0, 1), 2)):
        yield _call(np.linalg.norm, sample(dtype, 7, 3), axis=axis, sharded=(0,))
    yield _call(np.linalg.norm, sample("f8", 7, 3), axis=0, keepdims=True, sharded=(0,))
    yield _call(np.linalg.norm, np.empty((0, 3)), sharded=(0,))
    yield _call(np.linalg.norm, np.array([[np.nan, np.inf], [1, 1]]), axis=0, sharded=(0,))


def _reshape(_):
    for shape in [(-1,), (4, 9), (3, -1, 2), (5, 5), (-1, -1), ()]:
        yield Case(lambda x, to=shape: x.reshape(to), (sample("f4", 6, 2, 3),), {"shape": shape})
    for shape in [(-1, 6), (-1, 3, 2), (1, -1, 6)]:
        array = sample("i8", 6, 2, 3)
        yield Case(lambda x, to=shape: x.reshape(to), (array,), {"shape": shape}, (0,))


def _compress(_):
    for dtype, mask in itertools.product(DTYPES, (sample(bool, 9), np.zeros(9, bool))):
        yield Case(lambda x, keep: x[keep], (sample(dtype, 9, 2), mask), sharded=(0, 1))


def _variants(name, *values, can_shard=True):
    return [({name: value}, can_shard) for value in values]


_FAMILIES = {
    "where": _where,
    "clip": _clip,
    "astype": _astype,
    "round": _round,
    "full_like": _full_like,
    "transpose": lambda _: _moves(
        np.transpose, (5, 2, 3), *_variants("axes", None, (1, 2, 0), (-1, 0, 1), (0, 0, 1), (0, 1))
    ),
    "swapaxes": lambda _: _moves(
        np.swapaxes, (5, 2, 3), *[({"axis1": 0, "axis2": axis}, True) for axis in (0, 1, -1, 3)]
    ),
    "expand_dims": lambda _: _moves(
        np.expand_dims, (5, 2), *_variants("axis", 0, -1, (0, 2), (), 3, (1, 1))
    ),
    "squeeze": lambda _: _moves(np.squeeze, (5, 1, 3, 1), *_variants("axis", None, 1, (1, -1), 2)),
    "reshape": _reshape,
    "slice": _slice,
    "take": _take,
    "compress": _compress,
    "linalg.norm": _norm,
    "prod": _prod,
    "broadcast_to": _broadcast_to,
    "argwhere": _argwhere,
    "linalg.solve_triangular": _solve_triangular,
    **dict.fromkeys(("concatenate", "stack", "column_stack", "hstack", "vstack"), _joins),
    **dict.fromkeys(("sort", "argsort", "cumsum", "cumprod"), _ordering),
    **dict.fromkeys(("diag", "trace"), _diagonal),
    **dict.fromkeys(("matmul", "dot", "outer"), _product),
}


def cases(op):
    if op in _FAMILIES:
        return list(_FAMILIES[op](op))
    if op.startswith("linalg."):
        return list(_factorisation(op))
    if op in documented_ops()["Reductions"]:
        return list(_reduction(op))
    return list((_unary if getattr(np, op).nin == 1 else _binary)(op))
