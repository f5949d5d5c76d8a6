"""Local onnxruntime as the oracle, and the comparison of ONNX values of every kind."""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def local_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    data = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])


def run_locally(model, feeds):
    """As InferenceSession.run, but also for the element types that NumPy lacks."""
    session = local_session(model)
    declared = (*model.graph.input, *model.graph.output)
    if all(each.type.tensor_type.elem_type < TensorProto.BFLOAT16 for each in declared):
        return session.run(None, feeds)
    values = {name: _to_ort_value(array) for name, array in feeds.items()}
    return [_from_ort_value(value) for value in session.run_with_ort_values(None, values)]


def _to_ort_value(array):
    packed = numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, packed.data_type)
    assert value.tensor_size_in_bytes() == len(packed.raw_data)
    if packed.raw_data:
        ctypes.memmove(value.data_ptr(), packed.raw_data, len(packed.raw_data))
    return value


def _from_ort_value(value):
    size = value.tensor_size_in_bytes()
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    packed = TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)
    return numpy_helper.to_array(packed)


def _try_locally(model, feeds):
    try:
        return run_locally(model, feeds)
    except Exception:  # Its exceptions have no other common base.
        return None


class IsolatedOracle:
    """Runs onnxruntime in a process of its own, since a case may crash it."""

    def __init__(self):
        self._start()

    def run(self, model, feeds):
        """The outputs, or None if it fails."""
        try:
            return self._pool.submit(_try_locally, model, feeds).result()
        except BrokenProcessPool:
            self.close()
            self._start()
            return None

    def close(self):
        self._pool.shutdown()

    def _start(self):
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def difference(actual, expected, rtol=0.0, atol=0.0):
    """How two values differ in kind, type, shape or elements; None if they do not."""
    if isinstance(expected, np.ndarray | np.generic):
        return _tensor_difference(actual, np.asarray(expected), rtol, atol)
    if type(actual) is not type(expected):
        return f"a {type(actual).__name__}, expected a {type(expected).__name__}"
    if isinstance(expected, dict):
        if set(actual) != set(expected):
            return f"keys {list(actual)}, expected {list(expected)}"
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(expected, list):
        if len(actual) != len(expected):
            return f"{len(actual)} elements, expected {len(expected)}"
        found = (difference(*pair, rtol, atol) for pair in zip(actual, expected, strict=True))
        return next(filter(None, found), None)
    if expected is None:
        return None
    return _tensor_difference(np.asarray(actual), np.asarray(expected), rtol, atol)


def _tensor_difference(actual, expected, rtol, atol):
    if isinstance(actual, str):
        actual = np.array(actual, dtype=object)
    if not isinstance(actual, np.ndarray | np.generic):
        return f"a {type(actual).__name__}, expected an array"
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape}, expected {expected.dtype} {expected.shape}"
    if "float" in expected.dtype.name or expected.dtype.kind == "c":
        if expected.dtype == helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16) and rtol:
            # Two units in the last place, as ONNX's own runner allows.
            rtol = max(rtol, 2**-6)
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        with np.errstate(all="ignore"):
            same = np.isclose(actual.astype(wide), expected.astype(wide), rtol, atol, True).all()
    else:
        same = actual.tolist() == expected.tolist()
    return None if same else f"{actual.ravel()[:8]}..., expected {expected.ravel()[:8]}..."
