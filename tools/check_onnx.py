"""Fail if loco does worse than it has on a folder with `models` and `cases`, or on ONNX's tests."""

import argparse
import sys
import warnings
from pathlib import Path

import scoreboard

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
    nodes = list(verdicts(scoreboard.node_tests()))
    faults = [f"{name}: {verdict}" for name, verdict in files.items() if verdict != "right"]
    faults += [f"{name}: {verdict}" for name, verdict in nodes if verdict not in ("right", "open")]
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
