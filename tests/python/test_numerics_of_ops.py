"""On finite inputs, check_numerics fails an op exactly when NumPy's result is not finite."""

import dataclasses

import numpy as np
import pytest

import insitu
from foreign_ops import record
from op_cases import cases, documented_ops
from support import NUMPY_ERRORS, lift, quiet_numpy, shard

SECTIONS = documented_ops()
TITLES = ("Elementwise", "Reductions", "Shapes and order", "Linear algebra", "Called by name")
OPS = [op for title in TITLES for op in SECTIONS[title]]


def is_float(value):
    return np.asarray(value).dtype.kind == "f"


def moderate(value):
    """Without what could overflow on the way to a finite result."""
    if not is_float(value):
        return value
    return np.clip(np.nan_to_num(value), -20, 20).astype(np.asarray(value).dtype)


def as_list(result):
    return list(result) if isinstance(result, tuple) else [result]


def float64_cases(op):
    for case in cases(op):
        arrays = [x for x in case.inputs if isinstance(x, np.ndarray)]
        floats = [x.dtype for x in arrays if is_float(x)]
        is_full = len(arrays) == len(case.inputs) and all(x.size for x in arrays)
        if is_full and set(floats) == {np.dtype(float)}:
            yield dataclasses.replace(case, inputs=tuple(map(moderate, case.inputs)))


def fails_check(op, case, session, inputs):
    if op in SECTIONS["Called by name"]:
        values = record(session, op, *inputs, domain="insitu", **case.attributes)
    else:
        values = as_list(case.function(*inputs))
    try:
        insitu.compute(*values, check_numerics=True)
    except insitu.DataError as error:
        if "(check_numerics)" not in str(error):
            raise
        return True
    return False


@pytest.mark.parametrize("on_rows", [False, True], ids=["coordinator", "sites"])
def test_every_op_fails_the_check_where_numpy_is_not_finite(public, on_rows):
    wrong, verdicts = [], set()
    for op in OPS:
        fitting = [
            case
            for case in float64_cases(op)
            if (case.sharded if on_rows else not case.rows_only and op != "compress")
        ]
        for case in fitting[-3:]:
            try:
                with quiet_numpy():
                    results = as_list(case.function(*case.inputs))
            except NUMPY_ERRORS:
                continue
            expected = any(is_float(x) and not np.isfinite(x).all() for x in results)
            inputs = [
                shard(public, x) if on_rows and i in case.sharded else lift(public, x)
                for i, x in enumerate(case.inputs)
            ]
            verdicts.add(expected)
            if fails_check(op, case, public, inputs) != expected:
                wrong.append(f"{op} {case}: expected {expected}")
    assert verdicts == {False, True}
    assert not wrong, "\n".join(wrong)
