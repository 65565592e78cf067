"""Checks inference on a folder of .tflite and .circle models against LiteRT.

Each entry point runs at its stored size and at larger ones. At every size that LiteRT accepts, each
tensor must have LiteRT's dtype and shape, both with the sizes given to the reader and, where the
signature allows them, by its formulas. A static model that LiteRT cannot run is held to its stored
shapes.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.schema_py_generated import ModelT

import loco
from loco.dialects.tflite import Custom, TFLiteShapeInferenceRule, read_model, tensor_info
from loco.ir import walk
from loco.symbolic import evaluate, symbols_of


def inferred(path, **options):
    graph = read_model(path, **options)
    loco.apply(TFLiteShapeInferenceRule()).to(graph)
    return graph


def candidate_sizes(graph, tensors):
    """The stored shapes; then with dynamic dims, the first axis, or the second grown."""
    stored = {pull.name: shape_of(tensors[tensor_info(pull).index]) for pull in graph.inputs}
    changes = [
        lambda size, axis, dim: size,
        lambda size, axis, dim: size if isinstance(dim, int) else size + 2,
        lambda size, axis, dim: size if isinstance(dim, int) or axis == 0 else 700,
        lambda size, axis, dim: size * 2 if axis == 0 else size,
        lambda size, axis, dim: size * 2 if axis == 1 else size,
    ]
    candidates = []
    for change in changes:
        sizes = {
            pull.name: [*map(change, stored[pull.name], range(64), pull.shape or ())]
            for pull in graph.inputs
        }
        if sizes not in candidates:
            candidates.append(sizes)
    return candidates


def shape_of(tensor):
    return [] if tensor.shape is None else tensor.shape.tolist()


def run(path, signature, graph, sizes):
    """Each tensor's dtype and shape by subgraph and index, or None if LiteRT refuses."""
    feeds = {}
    for pull in graph.inputs:
        is_text = pull.dtype is loco.string
        feeds[tensor_info(pull).index] = np.full(
            sizes[pull.name], *((b"a",) if is_text else (2, pull.dtype.numpy))
        )
    try:
        interpreter = Interpreter(
            str(path),
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=True,
        )
        if signature is None:
            for index, array in feeds.items():
                interpreter.resize_tensor_input(index, np.array(array.shape, np.int32))
            interpreter.allocate_tensors()
            for index, array in feeds.items():
                interpreter.set_tensor(index, array)
            interpreter.invoke()
        else:
            runner = interpreter.get_signature_runner(signature)
            runner(**{k: feeds[v["index"]] for k, v in runner.get_input_details().items()})
    except (RuntimeError, ValueError):
        return None
    return {
        (subgraph, detail["index"]): (detail["dtype"], detail["shape"].tolist())
        for subgraph in range(interpreter.num_subgraphs())
        for detail in interpreter.get_tensor_details(subgraph)
    }


def assumes_stored_size(constraint, inputs):
    """Whether a condition is about a size that the file stores for an op without a rule."""
    names = set(compile(str(constraint.condition), "condition", "eval").co_names)
    if constraint.kind != "assumes" or names <= {*inputs, "min", "max"}:
        return False
    inner = [node for region in constraint.node.regions for node in walk(region)]
    return any(isinstance(node, Custom) for node in (constraint.node, *inner))


def compare(graph, truth, sizes, tally):
    """Yield each disagreement. A symbol that stands for data must have one value throughout."""
    known = {
        dim.name: size
        for pull in graph.inputs
        for dim, size in zip(pull.shape, sizes[pull.name], strict=True)
        if isinstance(dim, loco.Symbol)
    }
    for constraint in loco.conditions(graph):
        if assumes_stored_size(constraint, known):  # those sizes are compared below
            continue
        if not eval(str(constraint.condition), {}, known):
            yield f"the run breaks {constraint}"
    values = [value for node in walk(graph) for value in node.results if tensor_info(value)]
    pairs = []
    for value in values:
        info, type_ = tensor_info(value), loco.type_of(value)
        dtype, shape = truth[info.subgraph, info.index]
        if type_.known_dims is None or type_.rank != len(shape):
            yield f"{value.name} is {type_}, not {shape}"
        elif dtype is not None and type_.dtype.bits and type_.dtype.numpy != dtype:
            yield f"{value.name} is {type_}, not {np.dtype(dtype)}"
        else:
            pairs.append((value.name, type_.dims, shape))
    inputs = set(known)
    for _, dims, shape in pairs:
        for dim, size in zip(dims, shape, strict=True):
            if isinstance(dim, loco.Symbol):
                known.setdefault(dim.name, size)
    for name, dims, shape in pairs:
        used = {symbol.name for dim in dims for symbol in symbols_of(dim)}
        if not used <= known.keys() or [evaluate(dim, known) for dim in dims] != shape:
            yield f"{name} is {list(dims)}, not {shape}"
        tally["exact" if used <= inputs else "exact given the data"] += 1


def fits(graph, sizes):
    pairs = [
        pair for pull in graph.inputs for pair in zip(pull.shape, sizes[pull.name], strict=True)
    ]
    return all(dim == size for dim, size in pairs if isinstance(dim, int))


def check(path, tally):
    """Print a line for the model, and return its disagreements."""
    model = ModelT.InitFromPackedBuf(path.read_bytes())
    entries = {s.signatureKey.decode(): s.subgraphIndex for s in model.signatureDefs or ()}
    stored = {
        (number, index): (None, shape_of(tensor))
        for number, subgraph in enumerate(model.subgraphs)
        for index, tensor in enumerate(subgraph.tensors)
    }
    faults, runs, before = [], 0, tally["exact"]
    for signature, subgraph in (entries or {None: 0}).items():
        graph = inferred(path, signature=signature)
        is_dynamic = any(pull.type.static_dims is None for pull in graph.inputs)
        first, *others = candidate_sizes(graph, model.subgraphs[subgraph].tensors)
        for sizes in (first, *others):
            truth = run(path, signature, graph, sizes)
            runs += truth is not None
            # With a dynamic input the stored sizes are placeholders, which need not be valid.
            if truth is None and (sizes is not first or is_dynamic):
                continue
            try:
                graphs = [inferred(path, signature=signature, inputs=sizes)]
            except loco.ShapeError as error:
                faults.append(f"at {sizes}: {error}")
                continue
            for each in graphs + [graph] * fits(graph, sizes):
                faults += [f"at {sizes}: {x}" for x in compare(each, truth or stored, sizes, tally)]
    if tally["exact"] == before:
        faults.append("nothing could be checked")
    tally["runs"] += runs
    print(f"{path.name}: {f'{runs} runs' if runs else 'stored shapes'}, {len(faults)} faults")
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    paths = sorted([*folder.glob("*.tflite"), *folder.glob("*.circle")])
    if not paths:
        parser.error(f"{folder} holds no .tflite or .circle file")
    tally = Counter(models=len(paths), faults=0)
    for path in paths:
        for fault in check(path, tally):
            print(f"  {fault}")
            tally["faults"] += 1
    print(", ".join(f"{name}: {count}" for name, count in tally.items()))
    return bool(tally["faults"])


if __name__ == "__main__":
    sys.exit(main())
