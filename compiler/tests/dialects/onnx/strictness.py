"""Makes onnxruntime refuse the invalid runs that it would otherwise complete by accident.

It does not compare an empty operand of a Concat with the others, and may then return memory that
it never wrote. It reads past the end of a Resize's scales if the result is empty.
"""

import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper


def strict(model):
    """A copy that has a guard before each such node."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    _Guards().add_to(copy.graph)
    return copy


class _Guards:
    def __init__(self):
        self.serials, self.nodes = itertools.count(), []

    def add_to(self, graph):
        outer, self.nodes = self.nodes, []
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self.add_to(attribute.g)
            if guard := getattr(self, node.op_type, None):
                guard(
                    *node.input, **{a.name: helper.get_attribute_value(a) for a in node.attribute}
                )
            self.nodes.append(onnx.NodeProto.FromString(node.SerializeToString()))
        del graph.node[:]
        graph.node.extend(self.nodes)
        self.nodes = outer

    def add(self, op, *inputs, **attributes):
        name = f"guard{next(self.serials)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def number(self, value):
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, np.int64)))

    def never_empty(self, x):
        return self.add("ConstantOfShape", self.add("Add", self.add("Shape", x), self.number(1)))

    def Concat(self, *inputs, axis):
        if len(set(inputs)) > 1:
            self.add("Concat", *map(self.never_empty, inputs), axis=axis)

    def ConcatFromSequence(self, items, **attributes):
        outer, self.nodes = self.nodes, []
        index, going = (f"guard{next(self.serials)}" for _ in range(2))
        pair = [self.never_empty(self.add("SequenceAt", items, i)) for i in (self.number(0), index)]
        joined = self.add("ConcatFromSequence", self.add("SequenceConstruct", *pair), **attributes)
        outputs = [self.add("Identity", going), self.add("Size", joined)]
        formal = [helper.make_tensor_value_info(*x, []) for x in ((index, 7), (going, 9))]
        infos = [onnx.ValueInfoProto(name=name) for name in outputs]
        body, self.nodes = helper.make_graph(self.nodes, "guard", formal, infos), outer
        self.add("Loop", self.add("SequenceLength", items), "", body=body)

    def Resize(self, x, roi, scales, sizes=""):
        self.add("Reshape", self.add("Shape", x), self.add("Shape", sizes or scales))
