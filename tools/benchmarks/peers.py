"""One graph, a chain of `x = relu(x + w) * w`, built and handled in loco and in its peers."""

import copy
import operator

import onnx_ir
from onnx_shape_inference import infer_symbolic_shapes

import loco
from loco import text
from loco.dialects import canonical


def build_loco(count):
    graph = loco.Graph()
    x, w = graph.input("x", loco.float32, ["n", 8]), graph.input("w", loco.float32, [8])
    for _ in range(count // 3):
        x = graph.add(canonical.EltwiseAdd(x, w))
        x = graph.add(canonical.ReLU(x))
        x = graph.add(canonical.EltwiseMul(x, w))
    graph.output("y", x)
    return graph


def infer_loco(count):
    graph = build_loco(count)
    loco.apply(canonical.CanonicalShapeInferenceRule()).to(graph)
    return graph


def build_fx(count):
    import torch.fx

    graph = torch.fx.Graph()
    x, w = graph.placeholder("x"), graph.placeholder("w")
    for _ in range(count // 3):
        x = graph.call_function(operator.add, (x, w))
        x = graph.call_function(torch.relu, (x,))
        x = graph.call_function(operator.mul, (x, w))
    graph.output(x)
    return graph


def build_onnx_ir(count):
    float32 = onnx_ir.TensorType(onnx_ir.DataType.FLOAT)
    x = onnx_ir.Value(name="x", shape=onnx_ir.Shape(["n", 8]), type=float32)
    w = onnx_ir.Value(name="w", shape=onnx_ir.Shape([8]), type=float32)
    graph = onnx_ir.Graph([x, w], [], nodes=[], opset_imports={"": 21})
    for op_type in ("Add", "Relu", "Mul") * (count // 3):
        node = onnx_ir.Node("", op_type, [x] if op_type == "Relu" else [x, w])
        graph.append(node)
        [x] = node.outputs
    graph.outputs.append(x)
    return graph


def infer_onnx_ir(count):
    return infer_symbolic_shapes(onnx_ir.Model(build_onnx_ir(count), ir_version=10))


def build_xdsl(count):
    from xdsl.dialects import arith, builtin, func
    from xdsl.ir import Block, Region

    tensor = builtin.TensorType(builtin.f32, [8])
    block = Block(arg_types=[tensor, tensor])
    x, w = block.args
    for kind in (arith.AddfOp, arith.NegfOp, arith.MulfOp) * (count // 3):
        operation = kind(x) if kind is arith.NegfOp else kind(x, w)
        block.add_op(operation)
        x = operation.result
    block.add_op(func.ReturnOp(x))
    return builtin.ModuleOp([func.FuncOp("f", ([tensor, tensor], [tensor]), Region(block))])


def parse_xdsl(source):
    from xdsl.context import Context
    from xdsl.dialects import arith, builtin, func
    from xdsl.parser import Parser

    context = Context()
    for dialect in (builtin.Builtin, arith.Arith, func.Func):
        context.load_dialect(dialect)
    return Parser(context, source).parse_module()


def array_code(x, w, relu, count):
    for _ in range(count // 3):
        x = relu(x + w) * w
    return x


def trace_loco(count):
    b = loco.Builder()
    x, w = b.input("x", loco.float32, ["n", 8]), b.input("w", loco.float32, [8])
    b.output("y", array_code(x, w, b.relu, count))
    return b.graph


def trace_fx(count):
    import torch.fx

    return torch.fx.Tracer().trace(lambda x, w: array_code(x, w, torch.relu, count))


_BUILDERS = {"loco": build_loco, "fx": build_fx, "onnx_ir": build_onnx_ir, "xdsl": build_xdsl}

HELD_IN_MEMORY = _BUILDERS | {"loco": infer_loco}
JOBS = {  # for each tool: what to prepare from the count, and what to time on that
    "build": {name: (int, build) for name, build in _BUILDERS.items()},
    "build and infer": {"loco": (int, infer_loco), "onnx_ir": (int, infer_onnx_ir)},
    "trace array code": {"loco": (int, trace_loco), "fx": (int, trace_fx)},
    "clone": {
        "loco": (build_loco, loco.Graph.clone),
        "fx": (build_fx, copy.deepcopy),
        "xdsl": (build_xdsl, lambda module: module.clone()),
    },
    "print": {"loco": (infer_loco, text.to_text), "fx": (build_fx, str), "xdsl": (build_xdsl, str)},
    "parse": {
        "loco": (lambda count: text.to_text(infer_loco(count)), text.from_text),
        "xdsl": (lambda count: str(build_xdsl(count)), parse_xdsl),
    },
}
