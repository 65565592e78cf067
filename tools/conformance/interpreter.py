"""Lower ONNX models, run the standard passes, and compare the interpreter with onnxruntime.

A ResNet-style CNN with random weights is always checked, at two sizes. Times are the best CPU time
of a run on one thread. The exit status is 1 if an op is not lowered, if a result is off by more
than 1e-4, or if the CNN does not run at least twice as fast as in `onnx.reference`.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # before numpy loads

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from tools.benchmarks import harness

import loco
from loco.dialects.canonical import CANONICAL
from loco.dialects.onnx import read_model
from loco.interpreter import run
from loco.passes import lower, standard_passes
from loco.rewrite import Phase

TOLERANCE = 1e-4
LEAST_SPEED_UP = 2
RANDOM = np.random.default_rng(0)

Feeds = dict[str, Any]


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    runs: list[Feeds]
    with_reference: bool = True


def normal(*shape: int, scale: float = 1.0) -> Any:
    return RANDOM.standard_normal(shape, np.float32) * np.float32(scale)


def resnet() -> Case:
    """The layers of ResNet-18, for any batch and image size."""
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(op_type: str, *operands: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else f"w{len(nodes)}_{i}" for i, x in enumerate(operands)]
        for name, x in zip(names, operands, strict=True):
            if not isinstance(x, str):
                weights.append(numpy_helper.from_array(x, name))
        nodes.append(helper.make_node(op_type, names, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x: str, depth: int, count: int, size: int, stride: int) -> str:
        filters = normal(count, depth, size, size, scale=(depth * size**2) ** -0.5)
        y = add("Conv", x, filters, strides=[stride] * 2, pads=[size // 2] * 4)
        scale, bias, mean, variance = normal(4, count, scale=0.1)
        return add("BatchNormalization", y, scale + 1, bias, mean, variance + 1)

    x, depth = add("Relu", conv("image", 3, 64, 7, 2)), 64
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for count in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = count // depth
        y = conv(add("Relu", conv(x, depth, count, 3, stride)), count, count, 3, 1)
        x = add("Relu", add("Add", y, x if stride == 1 else conv(x, depth, count, 1, stride)))
        depth = count
    x = add("Flatten", add("GlobalAveragePool", x))
    logits = add("Gemm", x, normal(1000, depth, scale=depth**-0.5), normal(1000), transB=1)
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["n", 3, "h", "w"])
    graph = helper.make_graph(nodes, "resnet", [image], [onnx.ValueInfoProto(name=logits)], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    runs = [{"image": normal(*shape)} for shape in ((1, 3, 224, 224), (2, 3, 97, 130))]
    return Case("resnet", model, runs)


def minilm(path: Path) -> Case:
    def feeds(*shape: int) -> Feeds:
        mask = np.ones(shape, np.int64)
        mask[-1, -3:] = 0
        tokens = RANDOM.integers(0, 30000, shape)
        return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": mask * 0}

    return Case("minilm", onnx.load(path), [feeds(1, 16), feeds(4, 128)])


def bundled() -> Iterator[Case]:
    """The CNNs that come with `onnx`, with random weights where they fill in one number."""
    for path in sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx")):
        model = onnx.load(path)
        graph = model.graph
        constants = {tensor.name: tensor for tensor in graph.initializer}
        [image] = [info for info in graph.input if info.name not in constants]
        for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
            shape = numpy_helper.to_array(constants[node.input[0]]).tolist()
            fan_in = np.prod(shape[1:])
            data = (
                normal(*shape, scale=fan_in**-0.5)
                if fan_in > 1
                else normal(*shape, scale=0.1) + 0.7
            )
            graph.initializer.append(numpy_helper.from_array(data, node.output[0]))
            graph.input.add(name=node.output[0], type=helper.make_tensor_type_proto(1, shape))
            graph.node.remove(node)
        dims = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
        yield Case(path.stem.removeprefix("light_"), model, [{image.name: normal(*dims)}], False)


def timed(function: Callable[..., Any], *arguments: Any, repeats: int = 3) -> tuple[Any, float]:
    """The function's result, and its best time in milliseconds."""
    results, times = zip(
        *[harness.timed(function, *arguments) for _ in range(repeats)], strict=True
    )
    return results[-1], 1e3 * min(times)


def check(case: Case) -> list[str]:
    """Print a model's rows, and return what is wrong."""
    graph = read_model(case.model)
    _, lowering = timed(lower, graph, repeats=1)
    _, passes = timed(Phase(standard_passes()).run, graph, repeats=1)
    print(
        f"{case.name}: lowered in {lowering:.0f} ms, passes in {passes:.0f} ms, {len(graph)} nodes"
    )
    faults = [f"{case.name}: {fault}" for fault in loco.verify(graph, [CANONICAL])]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
    for feeds in case.runs:
        found, ours = timed(run, graph, feeds)
        expected, theirs = timed(session.run, None, feeds)
        pairs = zip(found, expected, strict=True)
        error = max(np.abs(a - b).max() if a.shape == b.shape else np.inf for a, b in pairs)
        shape = list(next(iter(feeds.values())).shape)
        row = f"  {shape}: error {error:.1e}, loco {ours:.0f} ms, onnxruntime {theirs:.0f} ms"
        if not error <= TOLERANCE:
            faults.append(f"{case.name} at {shape} is off by {error}")
        if case.with_reference:
            _, slow = timed(ReferenceEvaluator(case.model).run, None, feeds, repeats=2)
            row += f", onnx.reference {slow:.0f} ms ({slow / ours:.1f}x)"
            if case.name == "resnet" and slow < LEAST_SPEED_UP * ours:
                faults.append(
                    f"resnet at {shape} is not {LEAST_SPEED_UP}x as fast as the reference"
                )
        print(row, flush=True)
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minilm", type=Path, help="the published all-MiniLM-L6-v2 model.onnx")
    parser.add_argument("--bundled", action="store_true", help="also the nine CNNs in `onnx`")
    arguments = parser.parse_args()
    faults = check(resnet())
    if arguments.minilm:
        faults += check(minilm(arguments.minilm))
    for case in bundled() if arguments.bundled else ():
        faults += check(case)
    for fault in faults:
        print(fault, file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
