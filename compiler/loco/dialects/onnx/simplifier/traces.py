"""Drops the stack traces that exporters put on nodes, which show paths and can outweigh a graph."""

from onnx import ModelProto

from loco.dialects.onnx.simplifier.statistics import all_nodes

_PYTHON_FRAME = ".py("  # as in TorchScript's `model.py(12): forward`


def drop_stack_traces(model: ModelProto) -> None:
    """Edit a model in place. Other metadata and doc strings stay."""
    for node in all_nodes(model):
        for entry in [x for x in node.metadata_props if x.key.endswith("stack_trace")]:
            node.metadata_props.remove(entry)
        if isinstance(node.doc_string, str) and _PYTHON_FRAME in node.doc_string:
            node.ClearField("doc_string")
