"""The ONNX models that several tests share."""

import onnx
import onnxruntime

HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>\n'
SCORE = """score (float[N, 2] X) => (float[N, 1] risk, float[N, 2] doubled)
<float[2, 1] W = {0.03125, -0.0625}> {
  z = MatMul(X, W)
  risk = Sigmoid(z)
  doubled = Add(X, X)
}
"""
MIXING = """mixing (float[N, 2] X) => (float[N, 2] Y) {
  [over_rows] Y = Softmax<axis = 0>(X)
}
"""
ZIP = """zip (float[N, 2] X) => (seq(map(int64, float)) Y) {
  Y = ai.onnx.ml.ZipMap<classlabels_int64s = [10, 20]>(X)
}
"""


def to_model(text):
    return onnx.parser.parse_model(HEADER + text)


def save_model(path, text):
    onnx.save(to_model(text) if isinstance(text, str) else text, path)
    return path


def run_locally(text, **inputs):
    model = to_model(text) if isinstance(text, str) else text
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
