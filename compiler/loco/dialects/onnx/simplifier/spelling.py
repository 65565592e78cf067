"""Lets patterns that make canonical nodes rewrite an ONNX graph, which stays all ONNX."""

from collections.abc import Iterable, Sequence

from onnx import GraphProto

from loco import Array, Declined, Literal, Node, Tensor, Value
from loco.dialects import canonical as c
from loco.dialects.onnx.exporter.emitter import Emitter, Input
from loco.dialects.onnx.exporter.registry import writer_for
from loco.dialects.onnx.exporter.store import Store
from loco.dialects.onnx.node_builders import builder_for
from loco.dialects.onnx.ops.base import Initializer
from loco.dialects.onnx.ops.normalization import BatchNormalization
from loco.dialects.onnx.ops.products import Gemm
from loco.dialects.onnx.simplifier.folding import stays_external
from loco.ir import Handle
from loco.rewrite import Pattern, Rewriter
from loco.rewrite.subgraphs import SubgraphPattern
from loco.rewrite.terms import Parameter, Search, Term

_TWO_STEPS = (Gemm, BatchNormalization)  # a MatMul and an Add in their place become a Gemm


def in_onnx(patterns: Iterable[Pattern], opset: int) -> list[Pattern]:
    """The patterns, where an opset has fewer nodes for what they make than for what they match."""
    return [_InOnnx(p, opset) if isinstance(p, SubgraphPattern) else p for p in patterns]


class _InOnnx(SubgraphPattern):
    def __init__(self, pattern: SubgraphPattern, opset: int) -> None:
        self._pattern, self._opset = pattern, opset
        self.__name__, self.native = pattern.__name__, pattern.native
        self.tolerance = pattern.tolerance

    @property
    def forms(self) -> Sequence[Sequence[Term]]:
        return self._pattern.forms

    def build(self, search: Search, form: int) -> Sequence[Value] | None:
        rewriter = search.rewriter
        matched = {node for node, _ in search.inner}
        read = [
            v for t, v in search.bound.items() if isinstance(t, Parameter) and t.kind == "array"
        ]
        if not matched.isdisjoint(rewriter.frozen) or any(map(stays_external, read)):
            return None
        answer = self._pattern.build(search, form)
        if answer is None:
            return None
        speller = _Speller(rewriter, self._opset)
        values = [speller.spelt(x.value if isinstance(x, Handle) else x) for x in answer]
        going = {node for node, is_shared in search.inner if not is_shared}
        olds = [search.bound[term] for term in self.forms[form]]
        fit = all(map(rewriter.can_replace, olds, values))
        cost = len(going) + sum(isinstance(node, _TWO_STEPS) for node in going)
        return values if fit and len(speller.proto.node) < cost else None


class _Speller(Emitter):
    """Has the exporter write new canonical nodes, and reads each of its nodes back at once."""

    def __init__(self, rewriter: Rewriter, opset: int) -> None:
        super().__init__(proto := GraphProto(), opset, rewriter.analysis, Store(proto, ()))
        self._rewriter = rewriter
        self._values: dict[str, Value] = {}

    def spelt(self, value: Value) -> Value:
        return self._values[self.name(value)]

    def name(self, source: Input) -> str:
        if source is None or isinstance(source, str):
            return source or ""
        if not isinstance(source, Value):
            return self._named(self._constant(source))
        if source not in self.names:
            node = source.node
            if node.dialect is not c.CANONICAL or not (node.operands or isinstance(node, Literal)):
                self.names[source] = self._named(source)
            elif isinstance(node, Literal):
                self.names[source] = self._named(self._rewriter.add(Initializer(node.tensor)))
            else:
                self._spell(node)
        return self.names[source]

    def add_all(self, op_type: str, count: int, *inputs: Input, **attributes: object) -> list[str]:
        outputs = super().add_all(op_type, count, *inputs, **attributes)
        proto = self.proto.node[-1]
        build = builder_for(proto, proto.attribute, {"": self.opset}, None)
        if build is None:
            raise Declined(f"opset {self.opset} has no {op_type} of this kind")
        node = self._rewriter.add(build(*map(self._values.get, proto.input)))
        self._values.update(zip(outputs, node.results, strict=True))
        return outputs

    def _spell(self, node: Node) -> None:
        write = writer_for(node, self.opset)
        if write is None or node.regions:
            raise Declined(f"opset {self.opset} has nothing like {node}")
        answer = write(node, self)
        outputs = [answer] if isinstance(answer, str) else answer
        self.names.update(zip(node.results, outputs, strict=False))

    def _constant(self, array: Array) -> Value:
        return self._rewriter.add(Initializer(Tensor(array)))

    def _named(self, value: Value) -> str:
        self._values[name := self._store.invent("value")] = value
        return name
