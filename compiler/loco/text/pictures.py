"""A graph as a Graphviz picture."""

from __future__ import annotations

import functools
import html
import itertools
import subprocess
import textwrap
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import networkx as nx

from loco.errors import FormatError, GraphError, LimitError, LocoError
from loco.files import PathLike, replacing
from loco.inference import error_reasons
from loco.ir import Graph, Literal, Node, Pull, Push, Value, enclosing_graphs
from loco.text.captions import caption
from loco.text.spelling import Speller
from loco.text.syntax import one_line, vocabulary

MAX_NODES_RENDERED = 2000

_SOURCE_FORMATS = ("dot", "gv")
_FORMATS = ("svg", "png", "pdf", *_SOURCE_FORMATS)
_MAX_ATTRIBUTES = 4
_MAX_LINE = 44
_MAX_EDGE_SPAN = 12
_INK, _FAINT, _RED = "#1f2933", "#616e7c", "#c62828"
_FONT = {"fontname": "Helvetica", "fontcolor": _INK}
_PLAIN = {"fillcolor": "#f5f7fa", "color": "#9aa5b1"}
_INPUT = {"fillcolor": "#e3f2fd", "color": "#4a90c9"}
_OUTPUT = {"fillcolor": "#e6f5ea", "color": "#4c9f68"}
_CONSTANT = {"fillcolor": "#fff8e1", "color": "#d1b25a"}
_FAULTY = {"fillcolor": "#fdecea", "color": _RED, "penwidth": "2"}


@attrs.frozen(repr=False)
class Picture:
    """A drawing, which a notebook shows.

    Attributes:
        source: The drawing in Graphviz's DOT language.
        node_count: How many nodes it shows.
    """

    source: str
    node_count: int

    def save(self, path: PathLike) -> None:
        """Write a .svg, .png or .pdf file, or the source as .dot or .gv."""
        kind = Path(path).suffix.lower().removeprefix(".")
        if kind not in _FORMATS:
            raise FormatError(f"{path}: a picture's name must end in .{', .'.join(_FORMATS)}")
        data = self.source.encode() if kind in _SOURCE_FORMATS else self._rendered(kind)
        with replacing(path) as temporary:
            temporary.write_bytes(data)

    def _rendered(self, kind: str) -> bytes:
        if self.node_count > MAX_NODES_RENDERED:
            raise LimitError(
                f"{self.node_count} nodes are too many to lay out (the limit is "
                f"{MAX_NODES_RENDERED}): draw around one tensor, or save a .dot file"
            )
        graphviz = _graphviz()
        try:
            data: bytes = graphviz.pipe("dot", kind, self.source.encode(), quiet=True)
        except graphviz.ExecutableNotFound:
            raise LocoError("drawing needs Graphviz's `dot` program: install Graphviz") from None
        except subprocess.CalledProcessError as error:
            raise LocoError(f"Graphviz failed: {error.stderr.decode(errors='replace')}") from None
        return data

    def _repr_svg_(self) -> str:
        return self._rendered("svg").decode()

    def __repr__(self) -> str:
        return f"<Picture of {self.node_count} nodes>"


def draw(graph: Graph, *, around: Value | None = None, radius: int = 3) -> Picture:
    """Draw a graph, with what inference knows of it: types on the edges, and faulty nodes in red.

    Args:
        around: Show only this value, what leads to it and what follows from it.
        radius: How many steps to go from `around`, each way.
    """
    canvas = _graphviz().Digraph(
        graph_attr={**_FONT, "fontsize": "10", "ranksep": "0.25", "nodesep": "0.3", "pad": "0.15"},
        node_attr={**_FONT, "fontsize": "11", "shape": "box", "style": "rounded,filled"}
        | {"height": "0.3", "margin": "0.12,0.05"},
        edge_attr={**_FONT, "fontsize": "9", "color": _FAINT, "arrowsize": "0.6"},
    )
    painter = _Painter(graph, around)
    painter.paint(canvas, graph.nodes if around is None else _near(graph, around, radius))
    return Picture(canvas.source, len(painter.names))


def _graphviz() -> Any:
    try:
        import graphviz
    except ImportError:
        raise LocoError("drawing needs an extra: pip install 'loco-ir[draw]'") from None
    return graphviz


def _near(graph: Graph, centre: Value, radius: int) -> tuple[Node, ...]:
    home = centre.node.graph if isinstance(centre, Value) else None
    if home is None or graph not in enclosing_graphs(home):
        raise GraphError(f"{centre} is not a value of this graph")
    if radius < 0:
        raise FormatError(f"the radius cannot be {radius}")
    dag = home.dag
    near = {
        *nx.single_source_shortest_path_length(dag, centre.node, radius),
        *nx.single_source_shortest_path_length(dag.reverse(copy=False), centre.node, radius),
    }
    return tuple(node for node in home.nodes if node in near)


def _short_edges(nodes: tuple[Node, ...]) -> set[tuple[Node, Node]]:
    """The edges to draw as lines. Long ones tangle a picture, and take Graphviz minutes."""
    heights = dict.fromkeys(nodes, 0)
    edges = [(v.node, user) for user in nodes for v in user.operands if v.node in heights]
    for source, user in reversed(edges):
        heights[source] = max(heights[source], heights[user] + 1)
    return {(s, u) for s, u in edges if not heights[u] or heights[s] - heights[u] <= _MAX_EDGE_SPAN}


class _Painter:
    def __init__(self, graph: Graph, centre: Value | None) -> None:
        self.names: dict[Node, str] = {}
        self._centre = centre and centre.node
        self._reasons = error_reasons(graph)
        self._ids = (f"n{number}" for number in itertools.count())
        self._classes: Callable[[Any], dict[str, type]] = functools.cache(vocabulary)

    def paint(self, canvas: Any, nodes: tuple[Node, ...]) -> None:
        self.names.update(zip(nodes, self._ids, strict=False))
        read = {value for node in nodes for value in node.operands}
        joined = _short_edges(nodes)
        for node in nodes:
            assert node.graph is not None
            apart = [user for user in node.graph.users(node) if (node, user) not in joined]
            canvas.node(self.names[node], self._label(node, bool(apart)), **self._style(node))
            for value in node.operands:
                is_joined = (value.node, node) in joined
                source = self.names[value.node] if is_joined else self._stub(canvas, value.label)
                canvas.edge(source, self.names[node], label=_edge_label(value))
            for field in node.schema.region_names:
                if (region := getattr(node, field)) is not None:
                    self._cluster(canvas, node, field, region)
            counts = Counter(value for user in apart for value in set(user.operands))
            for value in () if isinstance(node, Push) else node.results:
                if counts[value] or (value not in read and caption(value)):
                    end = self._stub(canvas, f"{counts[value]} more" if counts[value] else "unused")
                    canvas.edge(self.names[node], end, label=_edge_label(value), style="dashed")

    def _stub(self, canvas: Any, text: str) -> str:
        name = next(self._ids)
        canvas.node(name, _lines([_small(text)]), shape="plain", style="")
        return name

    def _cluster(self, canvas: Any, owner: Node, field: str, region: Graph) -> None:
        with canvas.subgraph(name=f"cluster_{next(self._ids)}") as cluster:
            cluster.attr(label=_lines([_small(field)]), style="rounded,dashed", color=_FAINT)
            cluster.attr(labeljust="l")
            self.paint(cluster, region.nodes)
        for push in region.outputs:
            canvas.edge(self.names[push], self.names[owner], style="dotted")

    def _style(self, node: Node) -> dict[str, str]:
        kinds = ((Pull, _INPUT), (Push, _OUTPUT), (Literal, _CONSTANT))
        style = next((style for kind, style in kinds if isinstance(node, kind)), _PLAIN)
        if node in self._reasons:
            return _FAULTY
        return {**style, "color": _INK, "penwidth": "2.5"} if node is self._centre else style

    def _label(self, node: Node, is_cited: bool) -> str:
        kind, name = type(node).__name__, node.label if is_cited else node.name
        if isinstance(node, Pull | Push):
            rows = [f"<b>{_text(name or kind)}</b>"]
        else:
            details = [*filter(None, [name]), *self._attributes(node)[:_MAX_ATTRIBUTES]]
            rows = [f"<b>{_text(kind)}</b>", *map(_small, details)]
        reason = textwrap.wrap(self._reasons.get(node, ""), _MAX_LINE, max_lines=4)
        return _lines([*rows, *[_small(line, _RED) for line in reason]])

    def _attributes(self, node: Node) -> list[str]:
        if isinstance(node, Literal):
            items = node.tensor.type.items or ()
            numbers = [f"{item:g}" if type(item) is float else str(item) for item in items]
            return [f"= {', '.join(numbers)}"] if items and None not in items else []
        spell = functools.partial(Speller(whole=False).value, classes=self._classes(type(node)))
        fields = [field for field in node.schema.fields if field.role == "attribute"]
        texts = [(f, spell(getattr(node, f.name))) for f in fields]
        return [f"{f.name}={text}" for f, text in texts if text != spell(f.default)]


def _edge_label(value: Value) -> str | None:
    rows = [] if isinstance(value, Node) else [value.name or f"result {value.index}"]
    rows += textwrap.wrap(caption(value), 2 * _MAX_LINE, max_lines=2)
    return _lines([f" {_text(row, 2 * _MAX_LINE)} " for row in rows]) if rows else None


def _lines(rows: list[str]) -> str:
    return f"<{'<br/>'.join(rows)}>"


def _small(text: str, colour: str = _FAINT) -> str:
    return f'<font point-size="9" color="{colour}">{_text(text)}</font>'


def _text(text: str, limit: int = _MAX_LINE) -> str:
    """Text that Graphviz shows as it is. Even in HTML labels, it expands escapes such as \\N."""
    text = one_line(text)
    if len(text) > limit:
        text = f"{text[: limit // 2 - 1]}…{text[-(limit // 2) :]}"
    return html.escape(text).replace("\\", "\\\\")
