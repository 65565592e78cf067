"""Small models from ONNX's text syntax, with external weights on request."""

import numpy as np
import onnx
from onnx import numpy_helper


def parsed(text, opset=18, ir=8, imports=""):
    header = f'<ir_version: {ir}, opset_import: ["": {opset}{imports}]>'
    return onnx.parser.parse_model(header + text)


def saved_with_weights(folder, location="model.onnx.data"):
    """A file with a live, a repeated and a dead weight, and what it gives for `ones(2, 200)`."""
    model = parsed("""
        g (float[n, 200] x) => (float[n, 200] y) {
            s = Shape(x)
            same = Reshape(x, s)
            t = Transpose(again)
            h = MatMul(same, w)
            y = MatMul(h, t)
        }""")
    w = np.random.default_rng(0).standard_normal((200, 200)).astype(np.float32)
    for name, array in (("w", w), ("again", w), ("dead", -w)):
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location=location)
    return folder / "model.onnx", np.ones((2, 200), np.float32) @ w @ w.T
