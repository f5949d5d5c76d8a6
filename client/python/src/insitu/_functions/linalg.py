"""Products, and np.linalg."""

from typing import Any, NamedTuple

import numpy as np

from insitu._array import Array, apply, apply_many, implements
from insitu._errors import plan_error
from insitu._functions.arguments import int_list, only_default, strong


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


@implements(np.dot)
def _dot(a: object, b: object, out: object = None) -> Array:
    only_default("out", out, None)
    return apply("dot", *strong((a, b)))


@implements(np.outer)
def _outer(a: object, b: object, out: object = None) -> Array:
    only_default("out", out, None)
    return apply("outer", *strong((a, b)))


@implements(np.linalg.matmul)
def _matmul(x1: object, x2: object) -> Array:
    return apply("matmul", x1, x2)


@implements(np.linalg.solve)
def _solve(a: object, b: object) -> Array:
    return apply("linalg.solve", a, b)


@implements(np.linalg.inv)
def _inv(a: Array) -> Array:
    return apply("linalg.inv", a)


@implements(np.linalg.cholesky)
def _cholesky(a: Array, *, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT if upper else apply("linalg.cholesky", a)


@implements(np.linalg.eigh)
def _eigh(a: Array, UPLO: str = "L") -> EighResult:
    if UPLO not in ("L", "U", "l", "u"):
        raise plan_error("UPLO must be 'L' or 'U'")
    return EighResult(*apply_many("linalg.eigh", 2, a.mT if UPLO.upper() == "U" else a))


@implements(np.linalg.eigvalsh)
def _eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return _eigh(a, UPLO).eigenvalues


@implements(np.linalg.svd)
def _svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array:
    only_default("hermitian", hermitian, False)
    is_full = bool(full_matrices and compute_uv)
    result = SVDResult(*apply_many("linalg.svd", 3, a, full_matrices=is_full))
    return result if compute_uv else result.S


@implements(np.linalg.svdvals)
def _svdvals(x: Array) -> SVDResult | Array:
    return _svd(x, compute_uv=False)


@implements(np.linalg.qr)
def _qr(a: Array, mode: str = "reduced") -> QRResult | Array:
    if mode not in ("reduced", "complete", "r"):
        raise plan_error("with lazy arrays, mode= can be 'reduced', 'complete' or 'r'")
    if mode == "r":
        return apply("linalg.qr_r", a)
    return QRResult(*apply_many("linalg.qr", 2, a, complete=mode == "complete"))


@implements(np.linalg.norm)
def _norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    axes = int_list(axis)
    if ord is not None:
        # A matrix's 2-norm is its largest singular value, which the op does not compute.
        axis_count = x.ndim if axes is None else len(axes)
        if (ord, axis_count) not in ((2, 1), ("fro", 2)):
            raise plan_error("with lazy arrays, the norm is a vector's 2-norm or Frobenius's")
    return apply("linalg.norm", x, axis=axes, keepdims=bool(keepdims) or None)
