"""Fail if loco does worse than it has on a folder with `models` and `cases`, or on ONNX's tests."""

import argparse
import sys
import warnings
from pathlib import Path

from tools.conformance import scoreboard

from loco.dialects.onnx import infer_shapes

# Some sizes in these models depend on data, so not every tensor can be exact.
LEAST_EXACT = {"kokoro": 1625, "maskrcnn_ts": 1340, "piper": 5514}
LEAST_RIGHT_NODE_TESTS = 2166


def verdicts(cases):
    for name, model, truth in cases:
        result = scoreboard.attempt(infer_shapes, model, truth)
        verdict = scoreboard.overall(result, truth.get("expect", "exact"))
        is_enough = verdict == "open" and result.get("EXACT", 0) >= LEAST_EXACT.get(
            name, sys.maxsize
        )
        yield name, "right" if is_enough else verdict


def with_symbolic_dims(cases):
    """The same cases, with a symbol of its own for each input dim that is not 0."""
    for name, model, truth in cases:
        sizes = {}
        for info in model.graph.input:
            for dim in info.type.tensor_type.shape.dim:
                if dim.dim_value:
                    symbol = f"d{len(sizes)}"
                    sizes[symbol], dim.dim_param = dim.dim_value, symbol
        yield f"symbolic {name}", model, {"runs": [truth["runs"][0] | {"bindings": sizes}]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    files = dict(
        verdicts(
            [*scoreboard.real_models(folder / "models"), *scoreboard.edge_cases(folder / "cases")]
        )
    )
    tests = list(scoreboard.node_tests())
    nodes = list(verdicts(tests))
    symbolic = list(verdicts(with_symbolic_dims(tests)))
    faults = [f"{name}: {verdict}" for name, verdict in files.items() if verdict != "right"]
    faults += [
        f"{name}: {verdict}"
        for name, verdict in nodes + symbolic
        if verdict not in ("right", "open")
    ]
    right = sum(verdict == "right" for _, verdict in nodes)
    if right < LEAST_RIGHT_NODE_TESTS:
        faults.append(f"fewer than {LEAST_RIGHT_NODE_TESTS} node tests are right")
    print(
        *faults,
        f"{len(files)} models and cases; {right} of {len(nodes)} node tests right",
        sep="\n",
    )
    return bool(faults) or not files


if __name__ == "__main__":
    sys.exit(main())
