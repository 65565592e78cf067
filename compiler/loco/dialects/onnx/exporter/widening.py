"""Computes in a wider dtype where an ONNX op does not take a narrow one."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence

from onnx import GraphProto, NodeProto, TensorProto, defs, helper

from loco.dialects.onnx.exporter.store import Store
from loco.dialects.onnx.scopes import subgraphs

_WIDER: dict[int, int] = {
    TensorProto.BFLOAT16: TensorProto.FLOAT,
    TensorProto.INT8: TensorProto.INT32,
    TensorProto.UINT8: TensorProto.INT32,
    TensorProto.INT16: TensorProto.INT32,
    TensorProto.UINT16: TensorProto.INT32,
    TensorProto.UINT32: TensorProto.INT64,
}
_WITHOUT_KERNEL = {"ReduceMax", "ReduceMin"}
"""The ops that take uint32 by their schemas, but not in onnxruntime."""


def widen_unsupported(
    graph: GraphProto, opset: int, store: Store, outer: Mapping[str, int] | None = None
) -> None:
    """Put casts around each such node of an annotated graph, and of its subgraphs."""
    infos = (*graph.input, *graph.value_info, *graph.output)
    own = {info.name: info.type.tensor_type.elem_type for info in infos}
    own.update((tensor.name, tensor.data_type) for tensor in graph.initializer)
    dtypes, nodes = ChainMap(own, dict(outer or {})), list[NodeProto]()
    for node in graph.node:
        for inner in subgraphs(node.attribute):
            widen_unsupported(inner, opset, store, dtypes)
        if any(dtypes.get(name) in _WIDER for name in node.input):
            nodes += _widened(node, defs.get_schema(node.op_type, opset), dtypes, store)
        else:
            nodes.append(node)
    if len(nodes) > len(graph.node):
        copies = GraphProto(node=nodes)
        graph.ClearField("node")
        graph.node.extend(copies.node)


def _widened(
    node: NodeProto, schema: defs.OpSchema, dtypes: Mapping[str, int], store: Store
) -> list[NodeProto]:
    """The node, changed in place, between any casts that it needs."""
    narrow: dict[str, int] = {}
    before, after = [], []
    for position, name, formal in _with_formals(node.input, schema.inputs):
        dtype = dtypes.get(name, 0)
        wider = _WIDER.get(dtype)
        if wider and not _takes(schema, formal, dtype) and _takes(schema, formal, wider):
            narrow[formal.type_str] = dtype
            node.input[position] = wide = store.invent("Cast")
            before.append(helper.make_node("Cast", [name], [wide], to=wider))
    for position, name, formal in _with_formals(node.output, schema.outputs):
        if name and formal.type_str in narrow:
            node.output[position] = wide = store.invent(node.op_type)
            after.append(helper.make_node("Cast", [wide], [name], to=narrow[formal.type_str]))
    return [*before, node, *after]


def _with_formals(
    names: Sequence[str], formals: Sequence[defs.OpSchema.FormalParameter]
) -> Iterator[tuple[int, str, defs.OpSchema.FormalParameter]]:
    """Each name with its position and its parameter. The last parameter may be variadic."""
    for position, name in enumerate(list(names)):
        yield position, name, formals[min(position, len(formals) - 1)]


def _takes(schema: defs.OpSchema, formal: defs.OpSchema.FormalParameter, dtype: int) -> bool:
    if dtype == TensorProto.UINT32 and schema.name in _WITHOUT_KERNEL:
        return False
    # `formal.types` says the same, but raises in onnx 1.20.
    allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    wanted = f"tensor({TensorProto.DataType.Name(dtype).lower()})"
    return wanted in allowed.get(formal.type_str, [formal.type_str])
