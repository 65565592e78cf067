"""Check that every model under a folder survives the text form, and that its dims can be traced.

Usage: python -m tools.conformance.text FOLDER
"""

import sys
from pathlib import Path

import onnx

import loco
from loco.dialects import onnx as onnx_dialect
from loco.dialects import tflite
from loco.testing import assert_same_graph
from loco.text import draw, from_text, to_text

SUFFIXES = (".onnx", ".onnxtxt", ".tflite", ".circle")


def read(path: Path) -> loco.Graph:
    if path.suffix.startswith(".onnx"):
        return onnx_dialect.read_model(onnx.load(path, load_external_data=False))
    return tflite.read_model(path.read_bytes())


def check(graph: loco.Graph) -> str:
    inference = loco.apply(*loco.provided_rules())
    inference.check(graph)
    text = to_text(graph, whole=True)
    copy = from_text(text)
    lines = max((len(str(loco.explain(x)).splitlines()) for x in graph.outputs), default=0)
    assert_same_graph(graph, copy)
    inference.check(copy)
    types = [list(loco.inference.types_of(each).values()) for each in (graph, copy)]
    if types[0] != types[1]:
        raise AssertionError("the copy is inferred differently")
    draw(graph)
    return f"{len(graph):6} nodes; an explanation has at most {lines} lines"


def main(folder: Path) -> int:
    paths = [path for path in sorted(folder.rglob("*")) if path.suffix in SUFFIXES]
    failures = 0
    for path in paths:
        try:
            graph = read(path)
        except loco.LocoError as error:
            print(f"{path.name:44} not a graph: {error}")
            continue
        try:
            print(f"{path.name:44} {check(graph)}")
        except (AssertionError, loco.LocoError) as error:
            failures += 1
            print(f"{path.name:44} FAILED: {error}")
    print(f"{failures} of {len(paths)} failed")
    return 1 if failures or not paths else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
