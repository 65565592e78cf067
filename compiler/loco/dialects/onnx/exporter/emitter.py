"""What the function that writes an op is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, helper

from loco import Analysis, Array, Declined, Dim, DType, Graph, Tensor, Value
from loco.dialects.onnx.dtypes import to_onnx

Input = Value | str | Array | None
"""A value of the graph, a name that `add` gave, a constant, or an input that is left out."""


class Emitter:
    """Adds nodes to one ONNX graph.

    Attributes:
        opset: The version of ONNX's default domain that is being written.
        analysis: The types of the canonical graph.
        names: The name of each value that has been written.
    """

    def __init__(
        self,
        proto: GraphProto,
        opset: int,
        analysis: Analysis,
        invent: Callable[[str], str],
        store: Callable[[Tensor], str],
    ) -> None:
        self.proto, self.opset, self.analysis = proto, opset, analysis
        self.invent, self._store = invent, store
        self.names: dict[Value, str] = {}
        self.write_region: Callable[[Emitter, Graph, Sequence[str]], list[str]]

    def add(self, op_type: str, *inputs: Input, **attributes: Any) -> str:
        """Add a node with one output, and return its name. None leaves an attribute out."""
        return self.add_all(op_type, 1, *inputs, **attributes)[0]

    def add_all(self, op_type: str, count: int, *inputs: Input, **attributes: Any) -> list[str]:
        """Like `add`, for a node with `count` outputs."""
        names = list(map(self.name, inputs))
        while names and not names[-1]:
            names.pop()
        outputs = [self.invent(op_type) for _ in range(count)]
        node = self.proto.node.add(op_type=op_type, input=names, output=outputs)
        given = {name: value for name, value in attributes.items() if value is not None}
        node.attribute.extend(map(helper.make_attribute, given, given.values()))
        return outputs

    def name(self, source: Input) -> str:
        """The name by which a node reads an input."""
        if isinstance(source, np.ndarray):
            return self._store(Tensor(source, copy=False))
        if isinstance(source, Value) and source not in self.names:
            self.names[source] = self._store(getattr(source, "tensor"))  # noqa: B009
        return self.names[source] if isinstance(source, Value) else source or ""

    def integers(self, numbers: int | Sequence[int]) -> Array:
        """A constant of int64."""
        return np.array(numbers, np.int64)

    def scalar(self, number: complex, dtype: DType) -> Array:
        """A constant of rank 0."""
        return np.array(number, dtype.numpy)

    def cast(self, source: Value | str, dtype: DType) -> str:
        """The source in a dtype."""
        if isinstance(source, Value) and self.dtype(source) is dtype:
            return self.name(source)
        return self.add("Cast", source, to=to_onnx(dtype))

    def dtype(self, value: Value) -> DType:
        """The dtype of a value. Declines if it is unknown."""
        dtype = self.analysis.tensor(value).dtype
        if dtype is None:
            raise Declined(f"the dtype of {value.label} is unknown")
        return dtype

    def dims(self, value: Value) -> tuple[Dim, ...]:
        """The dims of a value. Declines if its rank is unknown."""
        return self.analysis.dims(value)
