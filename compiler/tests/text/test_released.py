"""Texts that release 0.1.0 wrote."""

from pathlib import Path

import numpy as np
from parsed_models import parsed
from random_models import session

import loco
from loco.interpreter import run

FOLDER = Path(__file__).parent / "released"
SOURCE = """
    g (float[1, 4, 2, 2] x) => (float[] y) <float[4] s = {1, 1, 2, 2}, float[2] g = {2, 3}> {
        a = LeakyRelu<alpha = 0.25>(x)
        r = Resize<mode = "linear">(a, , s)
        y = GroupNormalization<num_groups = 2, epsilon = 0.5>(r, g, g)
    }"""


def test_serialised_attributes_become_fields():
    graph = loco.formats.load(FOLDER / "onnx.loco")
    nodes = {node.name: node for node in graph if not isinstance(node, loco.Push)}
    assert (nodes["a"].alpha, nodes["r"].mode, nodes["y"].epsilon) == (0.25, "linear", 0.5)
    assert not any(nodes[name].extra for name in "ary")
    x = np.linspace(-2, 2, 16, dtype=np.float32).reshape(1, 4, 2, 2)
    [expected] = session(parsed(SOURCE)).run(None, {"x": x})
    np.testing.assert_allclose(run(graph, [x])[0], expected, atol=1e-5)
