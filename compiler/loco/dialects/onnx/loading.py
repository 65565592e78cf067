"""Whether ONNX's own inference accepts a model, as onnxruntime runs it when it loads one."""

from collections.abc import Mapping

import onnx
from onnx import GraphProto, ModelProto, TensorProto

from loco.dialects.onnx.scopes import captured_names, subgraphs

_MAX_CONSTANT_BYTES = 1024  # no larger one is a shape


def satisfies_onnx(model: ModelProto) -> bool:
    """Whether it finds no fault. It overlooks those in subgraphs, so each is tried alone."""
    try:
        _check(model)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return False
    return True


def with_constants(model: ModelProto, constants: Mapping[str, TensorProto]) -> ModelProto:
    """A copy in which some results of the main graph are folded."""
    folded = ModelProto()
    folded.CopyFrom(model)
    for node in folded.graph.node:
        if len(node.output) == 1 and (name := node.output[0]) in constants:
            node.CopyFrom(onnx.helper.make_node("Constant", [], [name], value=constants[name]))
    return folded


def _check(model: ModelProto) -> None:
    graph = onnx.shape_inference.infer_shapes(
        model, check_type=True, strict_mode=True, data_prop=True
    ).graph
    types = {info.name: info for info in (*graph.value_info, *graph.output, *graph.input)}
    constants = _constants(graph)
    for tensor in graph.initializer:
        info = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        types.setdefault(tensor.name, info)
    for node in graph.node:
        for inner in subgraphs(node.attribute):
            probe = ModelProto(
                ir_version=onnx.IR_VERSION,
                opset_import=model.opset_import,
                functions=model.functions,
                graph=inner,
            )
            for name in captured_names([onnx.helper.make_attribute("body", inner)]):
                if name in constants:
                    probe.graph.initializer.append(constants[name])
                    probe.graph.initializer[-1].name = name
                elif name in types:
                    probe.graph.input.append(types[name])
            _check(probe)


def _constants(graph: GraphProto) -> dict[str, TensorProto]:
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            tensors[node.output[0]] = node.attribute[0].t
    return {name: t for name, t in tensors.items() if t.ByteSize() <= _MAX_CONSTANT_BYTES}
