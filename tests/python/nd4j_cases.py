"""Calls of each ND4J op, with the results that NumPy and SciPy give them."""

import itertools
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.signal
import scipy.special

from insitu.nd4j.op_pb2 import ArgDescriptor
from op_cases import sample


@dataclass
class Call:
    op: str
    inputs: tuple
    expected: list
    named: dict
    # As (argType, argIndex, value), if the call is made by position alone.
    unnamed: list = field(default_factory=list)

    def __str__(self):
        inputs = [f"{x.dtype}{list(x.shape)}" for x in self.inputs]
        return f"{self.op} {inputs} {self.named or self.unnamed}"


def call(op, expected, *inputs, **named):
    outputs = expected if isinstance(expected, tuple) else (expected,)
    return Call(op, tuple(map(np.asarray, inputs)), [np.asarray(x) for x in outputs], named)


def listed(op, expected, *inputs, integers=(), doubles=(), flags=()):
    """With the argument lists that ND4J's Java classes send."""
    made = call(op, expected, *inputs)
    lists = {
        ArgDescriptor.INT64: integers,
        ArgDescriptor.DOUBLE: doubles,
        ArgDescriptor.BOOL: flags,
    }
    made.unnamed = [(kind, *each) for kind, values in lists.items() for each in enumerate(values)]
    return made


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


X, CUBE, COUNTS = normal(5, 3), normal(4, 3, 2), sample("i4", 4, 3, 2)


def _arithmetic():
    plain = {
        "add": np.add,
        "subtract": np.subtract,
        "multiply": np.multiply,
        "maximum": np.maximum,
        "minimum": np.minimum,
        "floormod": np.remainder,
        "floordiv": np.floor_divide,
        "squaredsubtract": lambda x, y: (x - y) ** 2,
        "equals": np.equal,
        "not_equals": np.not_equal,
        **{op: getattr(np, op) for op in ("greater", "greater_equal", "less", "less_equal")},
    }
    for dtype in ("f8", "f4", "i4", "i8"):
        x, y = np.array([[7], [-7], [2], [0]], dtype), np.array([2, -2, 4], dtype)
        for op, function in plain.items():
            yield call(op, function(x, y), x, y)
        is_float = x.dtype.kind == "f"
        yield call("divide", x / y if is_float else np.trunc(x / y).astype(dtype), x, y)
        yield call("realdiv", x / y, x, y)
        yield call("mod", x % y if is_float else np.fmod(x, y), x, y)
        yield call("Pow", x ** abs(y), x, abs(y))
        yield call("pow", x**3.0, x, pow=3.0)
        yield call("pow", x**2.0, x, 2.0)
        yield call("pow", x**2.0, x, np.float32(2), pow=2)
    yield call("divide", [(2**63 - 1) // 3, -(2**62 // 3)], [2**63 - 1, -(2**62)], 3)
    yield call("floordiv", 10.0, 1.0, 0.1)
    yield call("add", np.float32([3.5]), np.int64([1]), np.float32([2.5]))
    yield call("add", X.astype("f4") + X, X.astype("f4"), X, inPlace=True)
    yield call("add", (X + X).astype("f4"), X, X, dataType=np.float32)
    yield call("less", (X < 0).astype("u1"), X, 0.0, dataType=np.uint8)
    mask, other = np.array([[True], [False]]), np.array([True, False])
    yield call("boolean_and", mask & other, mask, other)
    yield call("boolean_or", mask | other, mask, other)
    yield call("boolean_not", ~mask, mask)


def _unary():
    same = {"abs": np.abs, "neg": np.negative, "identity": np.copy, "relu": lambda x: x.clip(0)}
    same |= {op: getattr(np, op) for op in ("floor", "ceil", "sign", "square")}
    floating = {op: getattr(np, op) for op in ("exp", "log", "sqrt", "sin", "cos", "tanh")}
    floating["sigmoid"] = scipy.special.expit
    for x in (X, X.astype("f4"), COUNTS, np.array([np.nan, np.inf, -np.inf, 800, -800])):
        for op, function in same.items():
            yield call(op, function(x), x)
        floats = x if x.dtype.kind == "f" else x.astype("f8")
        for op, function in floating.items():
            yield call(op, function(floats), x)
    halves = [0.5, 1.5, 2.5, -0.5, -2.5, np.nextafter(0.5, 0), 2.0**52 + 1, np.inf, np.nan]
    yield call("round", [1, 2, 3, -1, -3, 0, 2.0**52 + 1, np.inf, np.nan], halves)
    yield call("round", COUNTS, COUNTS)
    yield call("relu", np.maximum(X, 0.5), X, cutoff=0.5)
    for op, x in itertools.product(("softmax", "log_softmax"), (CUBE * 500, CUBE.astype("f4"))):
        yield call(op, getattr(scipy.special, op)(x, -1), x)
        yield call(op, getattr(scipy.special, op)(x, 1), x, dimension=1)
    yield call("cast", X.astype("i2"), X, dtype=np.int16)
    # libnd4j's own numbers for its types.
    for number, dtype in zip(
        (1, 3, *range(5, 15)), "? f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split(), strict=True
    ):
        yield call("cast", abs(COUNTS).astype(dtype), abs(COUNTS), dst=number)


def _reductions():
    functions = {
        "reduce_sum": lambda x, **along: x.sum(dtype=x.dtype, **along),
        "reduce_prod": lambda x, **along: x.prod(dtype=x.dtype, **along),
        "reduce_mean": np.mean,
        "reduce_max": np.max,
        "reduce_min": np.min,
        "reduce_norm2": lambda x, **along: np.sqrt((x**2).sum(**along)),
        "reduce_variance": np.var,
        "reduce_stdev": np.std,
    }
    for (op, function), x in itertools.product(functions.items(), (CUBE, COUNTS)):
        yield call(op, function(x), x)
        yield call(op, function(x), x, dimensions=[])
        yield listed(op, function(x), x, integers=[2**31 - 1])
        for axes in ((1,), (-1, 0)):
            kept = function(x, axis=axes, keepdims=True)
            yield call(op, function(x, axis=axes), x, np.int32(axes))
            yield call(op, kept, x, dimensions=axes, keepDims=True)
            yield listed(op, kept, x, axes, integers=axes, flags=[True])
            yield listed(op, kept, x, integers=axes, doubles=[1])
    yield call("reduce_sum", np.int64(300), np.int8([100] * 3), dtype=np.int64)
    yield call("reduce_variance", X.var(0, ddof=1), X, [0], biasCorrected=True)
    yield listed("reduce_stdev", X.std(ddof=1), X, flags=[False, True])
    for op in ("argmax", "argmin"):
        function = getattr(np, op)
        yield call(op, function(CUBE), CUBE)
        yield call(op, function(COUNTS, 0, keepdims=True), COUNTS, dimensions=[0], keepDims=True)
        yield call(op, function(CUBE, 2).astype("i4"), CUBE, -1, dtype=np.int32)
        yield call(op, function(CUBE.swapaxes(0, 1).reshape(3, 8), 1), CUBE, dimensions=[2, 0])


def _running():
    for (op, first), x in itertools.product((("cumsum", 0), ("cumprod", 1)), (CUBE, COUNTS)):

        def run(lines, exclusive=False, reverse=False, op=op, first=first):
            lines = lines[..., ::-1] if reverse else lines
            if exclusive:
                lines = np.insert(lines, 0, first, axis=-1)[..., :-1]
            totals = getattr(np, op)(lines, -1, dtype=lines.dtype)
            return totals[..., ::-1] if reverse else totals

        for flags in itertools.product((False, True), repeat=2):
            along = run(x.swapaxes(1, 2), *flags).swapaxes(1, 2)
            yield call(op, along, x, exclusive=flags[0], reverse=flags[1], dimensions=[1])
            yield listed(op, along, x, -2, integers=flags)
            yield listed(op, run(x.ravel(), *flags).reshape(x.shape), x, integers=flags)
        both = run(x.swapaxes(0, 1).reshape(3, 8)).reshape(3, 4, 2).swapaxes(0, 1)
        yield listed(op, both, x, integers=[0, 0, 0, 2])
        yield call(op, np.empty((2, 0)), np.empty((2, 0)), exclusive=True, dimensions=[1])


def _shapes():
    yield call("concat", np.hstack([X, -X, X]), X, -X, X, concatDimension=-1)
    yield call("concat", np.vstack([X, -X]), X, -X, 0, isDynamicAxis=True)
    yield call("concat", [1.0, 2.0, 3.0], 1.0, [2.0, 3.0], concatDimension=0)
    yield call("stack", np.stack([X, -X, X]), X, -X, X)
    yield call("stack", np.stack([X, -X], 2), X, -X, dimensions=2)
    yield call("split", tuple(np.split(CUBE, 2)), CUBE, numSplit=2)
    parts = tuple(np.split(CUBE, 3, 1))
    yield call("split", parts, CUBE, numSplit=3, dimensions=1)
    yield call("split", parts, CUBE, -2, numSplit=3)
    yield call("split", parts, 1, CUBE, numSplit=3)
    for op, name in (("transpose", "permuteDims"), ("permute", "reverseDims")):
        yield call(op, CUBE.T, CUBE)
        yield call(op, CUBE.transpose(1, 2, 0), CUBE, [1, 2, 0])
        yield call(op, CUBE.transpose(1, 2, 0), CUBE, **{name: [1, 2, 0]})
    yield listed("transpose", CUBE.transpose(2, 0, 1), CUBE, integers=[2, 0, 1])
    for marker, order in (([], "C"), ([-99], "C"), ([-102], "F")):
        expected = CUBE.reshape(2, 12, order=order)
        yield call("reshape", expected, CUBE, shapeArr=[*marker, 2, -1])
        yield listed("reshape", expected, CUBE, [2, 12], integers=marker)
    yield call("reshape", 2.5, [[2.5]], shapeArr=[])
    yield call("expand_dims", X[:, None], X, dimensions=1)
    yield call("expand_dims", X[..., None], X, -1)
    thin = X[None, :, None]
    yield call("squeeze", X, thin)
    yield call("squeeze", X[None], thin, _a=[2, 1])
    yield call("squeeze", X[:, None], thin, [-4])
    yield call("tile", np.tile(CUBE, (2, 1, 3)), CUBE, dimensions=[2, 1, 3], is_static_reps=True)
    yield call("tile", np.tile(X, (0, 2)), X, [0, 2])
    yield call("reverse", CUBE, CUBE)
    yield call("reverse", CUBE[::-1, :, ::-1], CUBE, dimensions=[0, -1])
    yield call("reverse", CUBE[:, ::-1], CUBE, [1])


def _selection():
    yield call("slice", X[1:3, 2:], X, size=[1, 2, 2, -1])
    yield call("slice", X[5:, :2], X, [5, 0], [-1, 2])
    yield call("slice", X[1:3, :2], X, [1, 0], size=[2, 2])
    indices = np.int32([[2, 0], [1, 1]])
    yield call("gather", X[indices], X, indices)
    yield call("gather", X[:, indices], X, indices, dimensions=[1])
    yield call("gather", X[:, indices], X, indices, -1)
    yield call("gather", X[:, [2, 0]], X, dimensions=[1, 2, 0])
    yield call("gather", X[3], X, dimensions=[0, 3])
    for op in ("select", "Where"):
        yield call(op, np.where(X > 0, X, -X), X > 0, X, -X)
        rows = np.array([True, False, True])
        yield call(op, np.where(rows[:, None], X[:3], -X[:3]), rows, X[:3], -X[:3])
    for x in (CUBE > 0, COUNTS, np.zeros((2, 2), bool), np.array([np.nan, 0])):
        yield call("Where", np.argwhere(x), x)
    for x, k in itertools.product((normal(3, 6), sample("i1", 4, 9)), (1, 4)):
        best = np.argsort(-x.astype("f8"), kind="stable")[:, :k]
        yield call("top_k", (np.take_along_axis(x, best, 1), best), x, k=k)
        best = np.sort(best)
        yield call("top_k", (np.take_along_axis(x, best, 1), best), x, k, needSort=False)
    for x in (COUNTS, np.array([3.5, 0.0, 3.5, -0.0, 1]), np.empty(0)):
        positions, values = pd.factorize(x.ravel())
        yield call("unique", (values, positions), x)
    yield call("unique", ([np.nan, 1, np.nan], [0, 1, 2, 1]), [np.nan, 1, np.nan, 1])


def _creation():
    yield call("fill", np.full((2, 3), 2.5, "f4"), [2, 3], value=2.5)
    yield call("fill", np.full((2, 0), 0.1), [2, 0], value=0.1, dtype=np.float64)
    yield call("fill", np.full(2, 2**60 + 1), [2], 2**60 + 1)
    yield listed("fill", np.full(2, 6, "i4"), [2], integers=[6])
    yield listed("fill", np.full(2, 0.1), [2], integers=[6], doubles=[0.1])
    yield call("eye", np.eye(3, dtype="f4"), numRows=3)
    yield call("eye", np.eye(2, 4, dtype="i8"), numRows=2, numCols=4, dtype=np.int64)
    yield call("eye", np.eye(4, 2, dtype="f4"), [4], [2])
    stacked = np.broadcast_to(np.eye(2, 3), (4, 5, 2, 3))
    yield call("eye", stacked, numRows=2, numCols=3, batchDimension=[4, 5], dataType=6)
    yield listed("eye", stacked, integers=[-102, 2, 3, 4, 5], doubles=[6])
    yield listed("eye", np.eye(3, dtype="f4"), integers=[-99, 3])
    yield call("range", np.arange(4, dtype="i4"), to=4)
    yield call("range", np.arange(-9, -2, 3, dtype="i4"), **{"from": -9, "to": -2, "step": 3})
    yield call("range", np.arange(5, dtype="i2"), np.int16(5))
    yield call("range", np.arange(1, -1, -0.3), 1.0, -1.0, -0.3)
    yield call("range", np.arange(2**60, 2**60 + 3), 2**60, 2**60 + 3)
    yield call("range", np.arange(0), 3, 3)
    yield listed("range", np.arange(3, dtype="f4"), doubles=[2.5])
    yield listed("range", np.arange(2**31, 2**31 + 2), integers=[2**31, 2**31 + 2])
    yield call("range", np.arange(0, 1, 0.1), to=1, step=0.1, dtype=np.float64)


def _products():
    a, b = normal(2, 4, 3), normal(2, 3, 5)
    for flags in itertools.product((False, True), repeat=3):
        x, y, z = (m.mT if flag else m for m, flag in zip((a, b, a @ b), flags, strict=True))
        yield call(
            "matmul", z, x, y, **dict(zip(("transX", "transY", "transZ"), flags, strict=True))
        )
        yield listed("matmul", z, x, y, flags=flags)
        yield listed("matmul", z / 2, x, y, integers=flags, doubles=[0.5, 0], flags=flags)
    yield call("matmul", X.T @ X[:, 0], X, X[:, 0], transposeX=True)
    yield call("matmul", 2 * COUNTS @ COUNTS.mT, COUNTS, COUNTS, transY=1, alpha=2.0)
    yield call("diag", np.diag(X[0]), X[0])
    yield call("diag", np.diag(X[0]), X[:1])
    wide = np.einsum("ij,ik,jl->ijkl", X, np.eye(5), np.eye(3))
    yield call("diag", wide, X)
    yield call("diag_part", X, wide)
    yield call("diag_part", np.diag(X[:3]), X[:3])
    for x in (X, X.T, CUBE, COUNTS, np.empty((2, 0))):
        yield call("trace", np.trace(x, axis1=-2, axis2=-1, dtype=x.dtype), x)


def _solvers():
    for stack in ((), (2, 3)):
        a, b = normal(*stack, 4, 4), normal(*stack, 4, 2)
        yield call("matrix_determinant", np.linalg.det(a), a)
        yield call("matrix_inverse", np.linalg.inv(a), a)
        yield call("cholesky", np.linalg.cholesky(a @ a.mT), a @ a.mT)
        yield call("solve", np.linalg.solve(a, b), a, b)
        yield call("solve", np.linalg.solve(a.mT, b), a, b, useAdjoint=True)
        yield call("triangular_solve", np.linalg.solve(np.tril(a), b), a, b)
        for lower, adjoint in itertools.product((False, True), repeat=2):
            triangle = np.tril(a) if lower else np.triu(a)
            x = np.linalg.solve(triangle.mT if adjoint else triangle, b)
            yield call("triangular_solve", x, a, b, isLower=lower, useAdjoint=adjoint)
        places, low, high = scipy.linalg.lu(a, p_indices=True)
        factors, rows = np.tril(low, -1) + high, np.argsort(places)
        yield call("lu", (factors, rows.astype("i4")), a)
        yield call("lu", (factors, rows), a, dtype=np.int64)
        for m in (normal(*stack, 4, 3), normal(*stack, 4, 6)):
            for fast in (True, False):
                yield call("lstsq", np.linalg.pinv(m) @ b, m, b, fastFlag=fast)
            ridged = m.mT @ m + 0.5 * np.eye(m.shape[-1])
            yield call("lstsq", np.linalg.solve(ridged, m.mT @ b), m, b, l2_factor=0.5)
            yield listed("svd", np.linalg.svdvals(m), m, integers=[1, 0, 16])
            for full in (False, True):
                u, s, vh = np.linalg.svd(m, full_matrices=full)
                yield call("svd", (s, u, vh.mT), m, fullUV=full, calcUV=True)
                yield call("svd", (s, u, vh.mT), m, full_matrices=full)
                yield call(
                    "qr",
                    tuple(np.linalg.qr(m, "complete" if full else "reduced")),
                    m,
                    fullMatricies=full,
                )
    yield call("matrix_determinant", 0.0, np.ones((3, 3)))


def correlate(images, weights, strides=(1, 1), pads=((0, 0), (0, 0)), dilations=(1, 1)):
    """NHWC images with HWIO weights."""
    shape = [(taps - 1) * step + 1 for taps, step in zip(weights.shape, dilations, strict=False)]
    kernel = np.zeros((*shape, *weights.shape[2:]))
    kernel[:: dilations[0], :: dilations[1]] = weights
    padded = np.pad(images, [(0, 0), *pads, (0, 0)])
    planes = [
        scipy.signal.correlate(padded, each[None], "valid") for each in np.moveaxis(kernel, 3, 0)
    ]
    return np.concatenate(planes, 3)[:, :: strides[0], :: strides[1]]


def _convolutions():
    images, weights, bias = normal(2, 7, 6, 3), normal(3, 2, 3, 4), normal(4)
    planes = images.transpose(0, 3, 1, 2)
    yield call("conv2d", correlate(images, weights).transpose(0, 3, 1, 2), planes, weights)
    expected = correlate(images, weights, (2, 1), ((1, 1), (2, 2)), (1, 2)) + bias
    for number, order in enumerate(((0, 1, 2, 3), (3, 2, 0, 1), (3, 0, 1, 2))):
        integers = [3, 2, 2, 1, 1, 2, 1, 2, 0, 1, number]
        yield listed("conv2d", expected, images, weights.transpose(order), bias, integers=integers)
    # The odd column of padding goes last.
    same = correlate(images, weights, (2, 1), ((1, 1), (0, 1)))
    yield call("conv2d", same, images, weights, sH=2, isSameMode=True, isNCHW=1)


def all_calls():
    """By op."""
    families = (_arithmetic, _unary, _reductions, _running, _shapes, _selection, _creation)
    calls = {}
    with np.errstate(all="ignore"):
        for family in (*families, _products, _solvers, _convolutions):
            for each in family():
                calls.setdefault(each.op, []).append(each)
    return calls
