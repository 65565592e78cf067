"""Score and time loco beside its peers, on the same ONNX models in the same run.

    models DIR   real models: verdicts per tensor, CPU time per model
    cases DIR    small edge cases: one verdict per case
    nodes        the ONNX project's own node tests, output types erased

Every call starts from a loaded ModelProto and runs in a fresh fork, so no tool profits from
an earlier model's caches and a hang becomes a result. Times are the best of --repeat forks.
"""

from __future__ import annotations

import argparse
import gc
import json
import logging
import math
import multiprocessing
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from tools.benchmarks.harness import timed
from tools.conformance import score

Infer = Callable[[onnx.ModelProto], onnx.ModelProto]
Case = tuple[str, onnx.ModelProto, score.Truth]
Result = dict[str, Any]


def _loco() -> Infer:
    from loco.dialects.onnx import infer_shapes

    return infer_shapes


def _onnx() -> Infer:
    return lambda model: onnx.shape_inference.infer_shapes(model, data_prop=True)


def _onnx_strict() -> Infer:
    return lambda model: onnx.shape_inference.infer_shapes(
        model, check_type=True, strict_mode=True, data_prop=True
    )


def _ort() -> Infer:
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    def infer(model: onnx.ModelProto) -> onnx.ModelProto:
        # Stepped, because the public entry point throws a partial result away.
        engine = SymbolicShapeInference(2**31 - 1, True, False, 0)
        engine._preprocess(model)
        while engine.run_:
            engine._infer_impl()
        engine._update_output_from_vi()
        return engine.out_mp_

    return infer


def _osi() -> Infer:
    import onnx_ir
    from onnx_shape_inference import infer_symbolic_shapes

    return lambda model: onnx_ir.to_proto(infer_symbolic_shapes(onnx_ir.from_proto(model)))


TOOLS = {"loco": _loco, "onnx": _onnx, "onnx-strict": _onnx_strict, "ort": _ort, "osi": _osi}
WARM_UP = """<ir_version: 8, opset_import: ["": 17]>
g (float[n, 6] x) => (float[?, ?] y) { c = Concat <axis=0> (x, x)  s = Shape(c)  y = Reshape(c, s) }
"""


def real_models(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*.onnx")):
        model = onnx.load(path, load_external_data=False)
        yield path.stem, model, score.load_truth(path.with_suffix(".truth.json.gz"))


def edge_cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*.onnxtxt")):
        truth = json.loads(path.with_suffix(".truth.json").read_text())
        yield path.stem, onnx.parser.parse_model(path.read_text()), truth


def _as_proto(value: Any) -> onnx.TensorProto:
    if isinstance(value, onnx.TensorProto):
        return value
    return onnx.numpy_helper.from_array(np.asarray(value))


def _can_steer_a_shape(tensor: onnx.TensorProto) -> bool:
    kind, size = onnx.TensorProto.DataType.Name(tensor.data_type), math.prod(tensor.dims)
    if "INT" in kind or kind == "BOOL":
        return size <= 1024
    return kind != "STRING" and len(tensor.dims) <= 1 and size <= 16


def node_tests() -> Iterator[Case]:
    """Small inputs become initializers, so that shapes which depend on them can be known."""
    from onnx.backend.test.case.node import collect_testcases

    for case in collect_testcases():
        model, (inputs, outputs) = case.model, case.data_sets[0]
        graph, tensors = model.graph, {}
        model.ir_version = max(model.ir_version, 4)
        del graph.value_info[:]
        for info, value in zip(graph.output, outputs, strict=False):
            if info.type.HasField("tensor_type"):
                dtype = info.type.tensor_type.elem_type
                tensors[info.name] = {"dtype": dtype, "shape": list(_as_proto(value).dims)}
            info.ClearField("type")
        for info, value in list(zip(graph.input, inputs, strict=False)):
            if info.type.HasField("tensor_type") and _can_steer_a_shape(_as_proto(value)):
                graph.initializer.append(_as_proto(value))
                graph.initializer[-1].name = info.name
                graph.input.remove(info)
        if tensors:
            yield case.name, model, {"runs": [{"bindings": {}, "tensors": tensors}]}


def with_zero_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    filled = onnx.ModelProto()
    filled.CopyFrom(model)
    for tensor in onnx.external_data_helper._get_all_tensors(filled):
        if tensor.data_location == tensor.EXTERNAL:
            width = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
            tensor.raw_data = bytes(math.prod(tensor.dims) * width)
    return filled


def attempt(infer: Infer, model: onnx.ModelProto, truth: score.Truth) -> Result:
    if "source" in truth:  # a timed model: take the fork's page faults before the clock starts
        gc.collect()
        infer(onnx.parser.parse_model(WARM_UP))
    gc.freeze()
    try:
        annotated, seconds = timed(infer, model)
    except Exception as error:
        diagnosed = type(error).__module__ != "builtins"
        return {"failed": f"{type(error).__name__}: {error}"[:200], "diagnosed": diagnosed}
    runs = [run["tensors"] for run in truth["runs"]]
    verdicts = score.classify(annotated, truth) if runs else {}
    claims = score.annotations(annotated)
    dynamic = [name for name in verdicts if any(run[name] != runs[0][name] for run in runs)]
    return {
        "seconds": seconds,
        **Counter(verdicts.values()),
        "dynamic_exact": sum(verdicts[name] == "EXACT" for name in dynamic),
        "unranked": sum(claims.get(name, (0, None))[1] is None for name in verdicts),
        "first_inexact": next((name for name, v in verdicts.items() if v != "EXACT"), None),
    }


def forked(infer: Infer, model: onnx.ModelProto, truth: score.Truth, limit: float) -> Result:
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send(attempt(infer, model, truth))
    )
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(limit) else {"failed": f"over {limit} s"}
    except EOFError:
        return {"failed": "the process died"}
    finally:
        child.kill()
        child.join()


def measure(tool: str, infer: Infer, case: Case, repeat: int, limit: float) -> Result:
    _, model, truth = case
    best = forked(infer, model, truth, limit)
    if tool == "ort" and "External tensor data" in best.get("failed", ""):
        model = with_zero_weights(model)  # ort reads weights that it does not need
        best = forked(infer, model, truth, limit)
    for _ in range(repeat - 1 if best.get("seconds", math.inf) < 2 else 0):
        again = forked(infer, model, truth, limit)
        best["seconds"] = min(best["seconds"], again.get("seconds", math.inf))
    return best | {"verdict": overall(best, truth.get("expect", "exact"))}


def overall(result: Result, expect: str) -> str:
    if "failed" in result:
        return "right" if expect == "error" and result.get("diagnosed") else "failed"
    if expect == "error":
        return "missed"
    if result.get("WRONG"):
        return "wrong"
    return "open" if result.get("OPEN") and expect == "exact" else "right"


def cell(result: Result) -> str:
    if "failed" in result:
        return f"{result['verdict']} ({result['failed'][:60]})"
    counts = "/".join(str(result.get(v, 0)) for v in ("EXACT", "OPEN", "WRONG"))
    return f"{result['verdict']} {counts} {result['seconds'] * 1e3:.1f} ms"


def summarise(rows: dict[str, dict[str, Result]], tool: str) -> Result:
    results = [row[tool] for row in rows.values()]
    keys = ("EXACT", "OPEN", "WRONG", "dynamic_exact", "unranked")
    summary: Result = dict(Counter(result["verdict"] for result in results))
    summary |= {key: sum(result.get(key, 0) for result in results) for key in keys}
    for label, rivals in (("vs_symbolic", {"ort", "osi"}), ("vs_onnx", {"onnx"})):
        ratios = [
            min(times) / row[tool]["seconds"]
            for row in rows.values()
            if "seconds" in row[tool]
            and (
                times := [row[r]["seconds"] for r in rivals - {tool} if "seconds" in row.get(r, {})]
            )
        ]
        if ratios:  # times faster than the fastest rival on each model
            summary[label] = round(math.exp(sum(map(math.log, ratios)) / len(ratios)), 2)
            summary[f"{label}_worst"] = round(min(ratios), 2)
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=["models", "cases", "nodes"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--tools", default="loco", help=f"comma-separated, of {', '.join(TOOLS)}")
    parser.add_argument("--only", default="", help="only names that contain this")
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--limit", type=float, default=20, help="seconds allowed for one call")
    parser.add_argument("--json", type=Path, help="also write every result to this file")
    args = parser.parse_args()
    if args.suite != "nodes" and not (args.folder and args.folder.is_dir()):
        parser.error(f"{args.suite} needs a folder")
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")

    tools = {name: TOOLS[name]() for name in args.tools.split(",")}
    for infer in tools.values():
        infer(onnx.parser.parse_model(WARM_UP))
    load = {"models": real_models, "cases": edge_cases, "nodes": lambda _: node_tests()}
    rows: dict[str, dict[str, Result]] = {}
    for case in load[args.suite](args.folder):
        if args.only not in case[0]:
            continue
        row = {t: measure(t, infer, case, args.repeat, args.limit) for t, infer in tools.items()}
        rows[case[0]] = row
        if args.suite == "models" or any(r["verdict"] != "right" for r in row.values()):
            print(f"{case[0]:26}", " | ".join(f"{t} {cell(r)}" for t, r in row.items()), flush=True)
    totals = {tool: summarise(rows, tool) for tool in tools}
    for tool, summary in totals.items():
        print(f"{tool} on {len(rows)}:", ", ".join(f"{k} {v}" for k, v in summary.items()))
    if args.json:
        args.json.write_text(json.dumps({"totals": totals, "rows": rows}, indent=1))


if __name__ == "__main__":
    main()
