"""The node cases of the onnx package, and calls of the ops that it has no usable case for."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

ML = "ai.onnx.ml"


@dataclass
class NodeCase:
    name: str
    model: onnx.ModelProto
    feeds: dict
    expected: list
    rtol: float
    atol: float

    @property
    def node(self):
        """None unless the model has just one."""
        return self.model.graph.node[0] if len(self.model.graph.node) == 1 else None

    def has_kind(self, kind):
        declared = (*self.model.graph.input, *self.model.graph.output)
        return any(each.type.HasField(kind) for each in declared)


def node_cases():
    cases = []
    for test in sorted(load_model_tests(kind="node"), key=lambda test: test.name):
        model = onnx.load(Path(test.model_dir, "model.onnx"))
        [data] = Path(test.model_dir).glob("test_data_set_*")
        feeds = {
            each.name: _read(data / f"input_{i}.pb", each.type)
            for i, each in enumerate(model.graph.input)
        }
        expected = [
            _read(data / f"output_{i}.pb", each.type) for i, each in enumerate(model.graph.output)
        ]
        cases.append(NodeCase(test.name, model, feeds, expected, test.rtol, test.atol))
    return cases


def _read(path, declared):
    message, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[declared.WhichOneof("value")]
    return convert(message.FromString(path.read_bytes()))


def one_node_model(op, domain, opset, inputs, attributes, output_count):
    """The model and its feeds. Its outputs have no declared types."""
    feeds = {f"in{i}": value for i, value in enumerate(inputs) if value is not None}
    outputs = [f"out{i}" for i in range(output_count)]
    names = [f"in{i}" if f"in{i}" in feeds else "" for i in range(len(inputs))]
    domain = ML if domain == ML else ""
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, domain=domain, **attributes)],
        op,
        [helper.make_value_info(name, _type_of(value)) for name, value in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
    )
    opsets = [helper.make_opsetid(*pair) for pair in {"": 21, domain: opset}.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11), feeds


def _type_of(value):
    if isinstance(value, list):
        element = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, None))
    if isinstance(value, dict):
        key = TensorProto.STRING if isinstance(next(iter(value)), str) else TensorProto.INT64
        return helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def _floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


_X = _floats(4, 2)
_PARTS = [_floats(2, 3), _floats(1, 3)]
_TREE = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [1, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.1, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}

# By op: its inputs and attributes.
EXTRA_CALLS = {
    "Bernoulli": ([np.array([0, 1, 1, 0], np.float32)], {}),
    "ConcatFromSequence": ([_PARTS], {"axis": 0}),
    "GlobalLpPool": ([_floats(1, 2, 3, 3)], {"p": 3}),
    "MaxRoiPool": (
        [_floats(1, 2, 6, 6), np.array([[0, 0, 0, 4, 4]], np.float32)],
        {"pooled_shape": [2, 2]},
    ),
    "Multinomial": ([_X], {"sample_size": 3, "seed": 1.0}),
    "Optional": ([_X], {}),
    "RandomNormal": ([], {"shape": [2, 3], "seed": 1.0}),
    "RandomNormalLike": ([_X], {"seed": 1.0}),
    "RandomUniform": ([], {"shape": [2, 3], "seed": 1.0, "dtype": TensorProto.DOUBLE}),
    "RandomUniformLike": ([_X], {"seed": 1.0}),
    "SequenceAt": ([_PARTS, np.array(-1)], {}),
    "SequenceConstruct": (_PARTS, {}),
    "SequenceEmpty": ([], {"dtype": TensorProto.INT64}),
    "SequenceErase": ([_PARTS, np.array(0)], {}),
    "SequenceLength": ([_PARTS], {}),
    "CastMap": ([{3: 0.5, 1: 2.0}], {}),
    "CategoryMapper": (
        [np.array(["b", "?"], dtype=object)],
        {"cats_strings": ["a", "b"], "cats_int64s": [7, 8]},
    ),
    "DictVectorizer": ([{1: np.float32(0.5), 9: np.float32(2)}], {"int64_vocabulary": [9, 4, 1]}),
    "FeatureVectorizer": ([_X, _floats(4, 1)], {"inputdimensions": [2, 1]}),
    "Imputer": (
        [np.array([[1, np.nan]], np.float32)],
        {"imputed_value_floats": [5.0], "replaced_value_float": np.nan},
    ),
    "LinearClassifier": (
        [_X],
        {
            "coefficients": [1.0, -2.0, 0.5, 0.25, -1.0, 3.0],
            "intercepts": [0.0, 1.0, -1.0],
            "classlabels_strings": ["a", "b", "c"],
            "post_transform": "SOFTMAX",
        },
    ),
    "LinearRegressor": ([_X], {"coefficients": [1.0, -2.0], "intercepts": [0.5]}),
    "Normalizer": ([_X], {"norm": "L2"}),
    "OneHotEncoder": ([np.array([4, 2, 9])], {"cats_int64s": [2, 4]}),
    "SVMClassifier": (
        [_X],
        {
            "classlabels_ints": [0, 1],
            "coefficients": [1.0, -1.0],
            "kernel_params": [0.5, 0.0, 3.0],
            "kernel_type": "RBF",
            "rho": [0.1],
            "support_vectors": [0.0, 1.0, 1.0, -1.0],
            "vectors_per_class": [1, 1],
        },
    ),
    "SVMRegressor": (
        [_X],
        {
            "coefficients": [1.0, -1.0],
            "kernel_params": [0.5, 0.0, 3.0],
            "kernel_type": "RBF",
            "n_supports": 2,
            "rho": [0.1],
            "support_vectors": [0.0, 1.0, 1.0, -1.0],
        },
    ),
    "Scaler": ([_X], {"offset": [1.0, 2.0], "scale": [0.5, 4.0]}),
    "TreeEnsembleClassifier": (
        [_X],
        _TREE
        | {
            "classlabels_int64s": [4, 5, 6],
            "class_treeids": [0, 0],
            "class_nodeids": [1, 2],
            "class_ids": [0, 2],
            "class_weights": [1.0, 1.0],
        },
    ),
    "TreeEnsembleRegressor": (
        [_X],
        _TREE
        | {
            "n_targets": 1,
            "target_treeids": [0, 0],
            "target_nodeids": [1, 2],
            "target_ids": [0, 0],
            "target_weights": [-3.0, 7.0],
        },
    ),
    "ZipMap": ([_X], {"classlabels_strings": ["yes", "no"]}),
}
