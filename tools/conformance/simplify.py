"""Puts every ONNX model in a folder through the writer and the simplifier, with or without weights.

A model must come back from the writer unchanged, must not grow, and must keep its interface. With
--run, absent weights are made up and both forms are compared in onnxruntime. It exits with 1 on
any fault.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import loco
from loco.dialects.onnx import load_model, read_model, simplify, write_model
from loco.dialects.onnx.model_files import data_files
from loco.dialects.onnx.simplifier.statistics import node_count
from loco.inference import provided_rules


def interface(model):
    constants = {tensor.name for tensor in model.graph.initializer} if model.ir_version < 4 else ()
    infos = (*model.graph.input, *model.graph.output)
    return [info.name for info in infos if info.name not in constants]


def make_up_weights(model):
    random = np.random.default_rng(0)
    attributes = [attribute.t for node in model.graph.node for attribute in node.attribute]
    for tensor in (*model.graph.initializer, *attributes):
        if tensor.data_location == TensorProto.EXTERNAL:
            data = random.random(tensor.dims, np.float32)
            # Vectors may be variances, so they stay positive.
            data = (data - 0.5) / 10 if data.ndim > 1 else data
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
            data = data if dtype.kind == "f" else np.abs(data) * 40
            tensor.CopyFrom(numpy_helper.from_array(data.astype(dtype), tensor.name))


def faults_in_runs(model, folder):
    from loco.dialects.onnx.simplifier.checking import compare

    if not all(path.exists() for path in data_files(model, folder)):
        make_up_weights(model)
    graph = read_model(model, folder=folder)
    loco.apply(*provided_rules(), assume=False).to(graph)
    trials = list(compare(model, simplify(model, folder=folder), graph, folder))
    print(f"  {sum(not trial.refusal for trial in trials)} of {len(trials)} sizes ran")
    return [f"at {trial.sizes}: {trial.difference}" for trial in trials if trial.difference]


def faults_of(path, run):
    model = load_model(path)
    result = simplify(model, folder=path.parent)
    before, after = node_count(model), node_count(result)
    print(f"{path.name:<24}{before:>7,} ->{after:>7,} nodes", flush=True)
    checks = {
        "the writer changes it": write_model(read_model(model)) == model,
        "it has grown": after <= before,
        "its interface has changed": interface(result) == interface(model),
        "a second run removes more": node_count(simplify(result, folder=path.parent)) == after,
    }
    faults = [fault for fault, holds in checks.items() if not holds]
    return faults + (faults_in_runs(model, path.parent) if run else [])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", help="a pattern for the models' names")
    parser.add_argument("--run", action="store_true")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob(f"{arguments.only}.onnx"))
    has_failed = not paths
    for path in paths:
        for fault in faults_of(path, arguments.run):
            print("  FAULT:", fault)
            has_failed = True
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
