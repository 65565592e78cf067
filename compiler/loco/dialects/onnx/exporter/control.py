"""Writes branches and loops. ONNX's subgraphs read outer values by name."""

from collections.abc import Iterable, Sequence

from loco import Graph, TensorType, Type, Value, bool_, int64
from loco.dialects import canonical as c
from loco.dialects.onnx.exporter.emitter import Emitter
from loco.dialects.onnx.exporter.registry import exports

_COUNTER, _FLAG = TensorType(int64, ()), TensorType(bool_, ())
_Outputs = Iterable[tuple[str, Type]]


def _unshaped(values: Iterable[Value], out: Emitter) -> list[Type]:
    """Only dtypes: annotating states as much of the shapes as is safe."""
    types = map(out.analysis.type_of, values)
    return [t.with_dims(None) if isinstance(t, TensorType) else t for t in types]


@exports(c.If)
def _if(node: c.If, out: Emitter) -> Sequence[str]:
    arguments, types = list(map(out.name, node.arguments)), _unshaped(node.results, out)

    def branch(region: Graph) -> object:
        return out.subgraph(
            [], lambda inner, _: zip(inner.write(region, arguments), types, strict=True)
        )

    branches = {"then_branch": branch(node.then_branch), "else_branch": branch(node.else_branch)}
    return out.add_all("If", len(types), node.condition, **branches)


@exports(c.While)
def _while(node: c.While, out: Emitter) -> Sequence[str]:
    captured, types = list(map(out.name, node.captured)), _unshaped(node.results, out)

    def goes_on(emitter: Emitter, carried: Sequence[str]) -> str:
        [flag] = emitter.write(node.condition, [*carried, *captured])
        return emitter.add("Reshape", flag, emitter.integers([]))

    def trip(inner: Emitter, names: list[str]) -> _Outputs:
        carried = inner.write(node.body, [*names[2:], *captured])
        return [(goes_on(inner, carried), _FLAG), *zip(carried, types, strict=True)]

    initial = list(map(out.name, node.initial))
    enters, body = goes_on(out, initial), out.subgraph([_COUNTER, _FLAG, *types], trip)
    return out.add_all("Loop", len(types), None, enters, *initial, body=body)


@exports(c.Scan)
def _scan(node: c.Scan, out: Emitter) -> Sequence[str]:
    """As a Loop, since ONNX's Scan takes neither an empty input nor a state that grows."""
    inputs, captured = (list(map(out.name, group)) for group in (node.inputs, node.captured))
    types = _unshaped(node.results, out)

    def trip(inner: Emitter, names: list[str]) -> _Outputs:
        index, flag, *carried = names
        rows = [inner.add("Gather", x, index) for x in inputs]
        results = inner.write(node.body, [*carried, *rows, *captured])
        return [(flag, _FLAG), *zip(results, types, strict=True)]

    length = out.add("Gather", out.add("Shape", inputs[0]), out.integers(0))
    body = out.subgraph([_COUNTER, _FLAG, *types[: len(node.initial)]], trip)
    return out.add_all(
        "Loop", len(types), length, out.scalar(True, bool_), *node.initial, body=body
    )
