"""Texts that release 0.1.0 wrote. Its `to_text` made `every_op.txt`, a graph in each paragraph."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest
from parsed_models import parsed
from random_models import session

import loco
from loco.interpreter import run
from loco.ir import walk
from loco.testing import assert_same_graph
from loco.text import from_text, to_text

FOLDER = Path(__file__).parent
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


TEXTS = re.split(r"(?m)^(?=loco\()", (FOLDER / "every_op.txt").read_text("utf-8"))[1:]


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_a_saved_graph_opens_whole(text, tmp_path):
    (tmp_path / "m.loco").write_text(text, "utf-8")
    graph = loco.formats.load(tmp_path / "m.loco")
    saved = re.findall(r"(?m)^ *(?:[^=\n(]+ = )?(?:[\w.]+\.)?([A-Z]\w*)\(", text)
    assert sorted(type(node).__name__ for node in walk(graph)) == sorted(saved)
    assert loco.apply(*loco.provided_rules()).check(graph) == []
    assert_same_graph(graph, from_text(to_text(graph, whole=True)))


def test_every_op_keeps_its_name_and_its_fields():
    for module in ("canonical", "onnx.ops", "onnx.microsoft", "tflite"):
        importlib.import_module(f"loco.dialects.{module}")
    lost = []
    for line in (FOLDER / "fields.txt").read_text("utf-8").splitlines():
        dialect, name, *fields = line.split()
        known = {field.name for field in loco.Dialect.by_name[dialect].ops[name].schema.fields}
        lost += [(dialect, name, field) for field in fields if field not in known]
    assert lost == []
