"""The example compiler. onnxruntime is the oracle."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from random_models import session

import loco
from loco.dialects.onnx import write_model

EXAMPLE = Path(__file__).parents[2] / "examples/npu.py"


def test_the_emitted_code_gives_the_models_outputs(tmp_path):
    random, b = np.random.default_rng(0), loco.Builder()

    def floats(*shape):
        return random.normal(size=shape).astype(np.float32)

    x = b.input("x'); import os #", loco.float32, ["batch", 3, "inputs", 8])
    y = b.batch_norm(
        b.conv(x, floats(4, 3, 3, 3), padding=1, stride=2), floats(4), floats(4) ** 2 + 1
    )
    rows = b.layer_norm(b.relu(y), floats(4))
    b.output("y", b.softmax(b.relu(rows @ floats(4, 4) + floats(4)) + rows))
    model = write_model(b.graph)
    onnx.save(model, tmp_path / "model.onnx")
    subprocess.run([sys.executable, EXAMPLE, tmp_path / "model.onnx", tmp_path / "out"], check=True)
    code = (tmp_path / "out/model.py").read_text()
    assert code.count("relu=True") == 2 and "import os" not in code
    for shape in ((1, 3, 5, 8), (3, 3, 12, 8)):
        np.save(tmp_path / "out/x.npy", data := floats(*shape))
        script = "import model, numpy; numpy.save('y', model.run(numpy.load('x.npy'))[0])"
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "out", check=True)
        [wanted] = session(model).run(None, {model.graph.input[0].name: data})
        np.testing.assert_allclose(np.load(tmp_path / "out/y.npy"), wanted, rtol=1e-4, atol=1e-5)
