"""Nodes, graphs, dialects, visitors and the verifier."""

from loco.ir.builtin import BUILTIN, Literal, Pull, Push
from loco.ir.checks import MAX_NESTING
from loco.ir.copying import copy_node
from loco.ir.dialect import Dialect
from loco.ir.evaluation import Evaluation
from loco.ir.function import Function, callees
from loco.ir.graph import Graph
from loco.ir.location import Location
from loco.ir.node import Handle, Node, Op, Value
from loco.ir.ordering import by_position
from loco.ir.schema import Field, Schema, op, options_of
from loco.ir.traversal import enclosing_graphs, has_effects, postorder, walk
from loco.ir.verifier import Fault, conforms, verify
from loco.ir.visitor import Visitor

__all__ = [
    "BUILTIN",
    "MAX_NESTING",
    "Dialect",
    "Evaluation",
    "Fault",
    "Field",
    "Function",
    "Graph",
    "Handle",
    "Literal",
    "Location",
    "Node",
    "Op",
    "Pull",
    "Push",
    "Schema",
    "Value",
    "Visitor",
    "by_position",
    "callees",
    "conforms",
    "copy_node",
    "enclosing_graphs",
    "has_effects",
    "op",
    "options_of",
    "postorder",
    "verify",
    "walk",
]
