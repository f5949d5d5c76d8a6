"""Checks a claim that a model keeps rows apart, by running it in local ONNX Runtime."""

import dataclasses
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

NODE_CASES = Path(onnx.__file__).parent / "backend/test/data/node"
onnxruntime.set_default_logger_severity(4)


@dataclasses.dataclass
class Trial:
    """A model that declares no lengths, and for each input its value and its row axis."""

    model: onnx.ModelProto
    arrays: dict[str, np.ndarray]
    axes: dict[str, int]

    def take(self, rows):
        return {name: np.take(self.arrays[name], rows, axis) for name, axis in self.axes.items()}

    @property
    def rows(self):
        name, axis = next(iter(self.axes.items()))
        return self.arrays[name].shape[axis]


def read_case(folder):
    """The model and its inputs by name; None unless they are tensors of NumPy's own types."""
    model = onnx.load(folder / "model.onnx")
    graph = model.graph
    if not all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
        return None
    defaults = {tensor.name for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name not in defaults]
    files = (folder / f"test_data_set_0/input_{i}.pb" for i in range(len(names)))
    arrays = [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
    kinds = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)]
    if not arrays or max(kinds) > onnx.TensorProto.UINT64:
        return None
    return model, dict(zip(names, arrays, strict=True))


def forget_lengths(graph):
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                forget_lengths(attribute.g)


def make_trial(model, arrays, axes):
    """Makes constants of the inputs that are not in `axes`."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    result.ir_version = min(max(model.ir_version, 4), 11)
    graph = result.graph
    del graph.input[:]
    forget_lengths(graph)
    for name, array in arrays.items():
        if name in axes:
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, kind, [None] * array.ndim))
        else:
            graph.initializer.append(numpy_helper.from_array(array, name))
    return Trial(result, {name: arrays[name] for name in axes}, axes)


def trials(model, arrays):
    """Rows on each axis of the first input: alone, and with the inputs whose lengths match."""
    first, *others = arrays
    for axis, length in enumerate(arrays[first].shape):
        from_end = axis - arrays[first].ndim
        choices = [{first: axis}]
        for candidates in ([axis], [from_end], [axis, 0]):
            axes = {first: axis}
            for name in others:
                shape = arrays[name].shape
                fits = [a for a in candidates if -len(shape) <= a < len(shape)]
                fits = [a for a in fits if shape[a] == length]
                if fits:
                    axes[name] = fits[0] % len(shape)
            if axes not in choices:
                choices.append(axes)
        if length > 0:
            yield from (make_trial(model, arrays, axes) for axes in choices)


def local_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_keeps_rows_apart(trial, session, shapes):
    """`shapes` are the claimed ones of the outputs, with None for the row axis."""
    if trial.rows == 1:
        # A second row, which differs if it can.
        doubled = {
            name: np.concatenate([x, x * x.dtype.type(0.5) if x.dtype.kind == "f" else x], axis)
            for (name, x), axis in zip(trial.arrays.items(), trial.axes.values(), strict=True)
        }
        trial = Trial(trial.model, doubled, trial.axes)
    count = trial.rows
    whole = session.run(None, trial.arrays)
    assert [x.shape for x in whole] == [tuple(count if n is None else n for n in s) for s in shapes]

    def compare(feeds, rows, positions):
        for part, full, shape in zip(session.run(None, feeds), whole, shapes, strict=True):
            axis = list(shape).index(None)
            assert part.shape[axis] == len(rows)
            actual = np.take(part, positions, axis)
            expected = np.take(full, rows[positions], axis)
            if expected.dtype.kind == "f":
                tolerance = 1e-2 if expected.dtype == np.float16 else 1e-4
                np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
            else:
                np.testing.assert_array_equal(actual, expected)

    everyone = np.arange(count)
    random_rows = np.random.default_rng(0).integers(0, count, count + 3)
    for rows in (np.roll(everyone, 1), everyone[-2:], np.zeros(2, int), random_rows):
        compare(trial.take(rows), rows, np.arange(len(rows)))

    # A weight of zero would hide a dependence, but not from NaN.
    feeds = trial.take(everyone)
    name, axis = next(iter(trial.axes.items()))
    refuses_nan = any(node.op_type == "Binarizer" for node in trial.model.graph.node)
    if feeds[name].dtype.kind == "f" and not refuses_nan:
        np.moveaxis(feeds[name], axis, 0)[1] = np.nan
        compare(feeds, everyone, np.delete(everyone, 1))
