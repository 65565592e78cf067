"""A graph as text."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from loco.errors import FormatError
from loco.files import PathLike, replacing
from loco.inference import conditions, error_reasons
from loco.ir import BUILTIN, Field, Function, Graph, Literal, Node, Pull, Push, Value, callees, walk
from loco.symbolic.naming import is_symbol_name
from loco.text.captions import caption
from loco.text.numbering import Numbering
from loco.text.spelling import Speller, quoted, tuple_of
from loco.text.syntax import UNNAMED, VERSION, implied_names, one_line, saved_fields, vocabulary


def to_text(graph: Graph, *, whole: bool = False) -> str:
    """The graph in Python syntax, with what inference knows of it in comments.

    Args:
        whole: Include constants of over 100 items, and refuse an attribute that has no text form.
    """
    writer = _Writer(graph, whole)
    body = [*writer.functions(graph), *writer.lines(graph, "")]
    name = "" if graph.name is None else f", name={quoted(graph.name)}"
    contract = [] if graph.owner else conditions(graph)
    head = [
        f"loco(version={VERSION}{name})",
        *[f"# {one_line(str(constraint))}" for constraint in contract],
        *writer.speller.declarations,
    ]
    return "\n".join([*head, *body, ""])


def save(graph: Graph, path: PathLike) -> None:
    """Write the whole graph to a file, by custom `NAME.loco`. A failure leaves the old file."""
    text = to_text(graph, whole=True)
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


class _Writer:
    def __init__(self, graph: Graph, whole: bool) -> None:
        self.speller = Speller(whole=whole)
        self._errors = error_reasons(graph)
        self._variables: dict[Value, str] = {}
        self._numbering, self._region_numbers = Numbering(graph), itertools.count()
        self._functions: dict[Function, str] = {}
        self._plan: Callable[[Any], _Plan] = functools.cache(_Plan)

    def functions(self, graph: Graph) -> Iterator[str]:
        """The definition of each function that a graph calls, after those that it calls."""
        for function in [f for node in walk(graph) for f in callees(node)]:
            if function not in self._functions:
                yield from self.functions(function.body)
                name = self._functions[function] = f"function_{len(self._functions)}"
                outer, self._numbering = self._numbering, Numbering(function.body)
                yield "@function"
                yield from self._region(function.body, name, "")
                self._numbering = outer

    def lines(self, graph: Graph, indent: str) -> Iterator[str]:
        for condition in graph.declared:
            yield f"{indent}assert {self.speller.condition(condition)}"
        interface = (*graph.inputs, *graph.outputs)
        in_node_order = [n for kind in (Pull, Push) for n in graph.nodes if isinstance(n, kind)]
        is_reordered = list(interface) != in_node_order
        read = {value for node in graph.nodes for value in node.operands}
        taken: set[str] = set()
        for node in graph.nodes:
            regions: dict[Graph, str] = {}
            for field in node.schema.region_names:
                if (region := getattr(node, field)) is not None:
                    regions[region] = f"{field}_{next(self._region_numbers)}"
                    yield from self._region(region, regions[region], indent)
            is_bare = isinstance(node, Push) and node not in read and not is_reordered
            variables = [] if is_bare else [self._variable(v, taken) for v in node.results]
            try:
                call = self._call(node, variables, regions)
            except (FormatError, ValueError) as error:  # Python will not print a vast integer
                raise FormatError(f"{node} cannot be written: {error}") from None
            target = f"{', '.join(variables)} = " if variables else ""
            yield f"{indent}{target}{call}{self._comment(node)}"
        if is_reordered:
            yield f"{indent}reorder({', '.join(self._variables[node] for node in interface)})"

    def _region(self, region: Graph, function: str, indent: str) -> Iterator[str]:
        name = "" if region.name is None else f"name={quoted(region.name)}"
        yield f"{indent}def {function}({name}):"
        yield from list(self.lines(region, f"{indent}    ")) or [f"{indent}    pass"]

    def _variable(self, value: Value, taken: set[str]) -> str:
        name = value.name
        if not name or not is_symbol_name(name) or UNNAMED.fullmatch(name) or name in taken:
            name = f"_{self._numbering.of(value)}"
        taken.add(name)
        self._variables[value] = name
        return name

    def _call(self, node: Node, variables: list[str], regions: dict[Graph, str]) -> str:
        plan = self._plan(type(node))
        arguments: list[str] = []
        for index, field in enumerate(plan.fields):
            text = self._argument(getattr(node, field.name), field, plan.classes, regions)
            if text != plan.defaults.get(field.name):
                is_positional = index == len(arguments) < plan.positionals
                arguments.append(text if is_positional else f"{field.name}={text}")
        implied = implied_names(variables)
        names = [result.name for result in node.results]
        if node.name != (implied[0] if variables and isinstance(node, Value) else None):
            arguments.append(f"name={self.speller.value(node.name, {})}")
        if not isinstance(node, Value) and names != implied:
            arguments.append(f"results={self.speller.value(tuple(names), {})}")
        return f"{plan.callee}({', '.join(arguments)})"

    def _argument(
        self, value: Any, field: Field, classes: dict[str, type], regions: dict[Graph, str]
    ) -> str:
        if isinstance(value, Function):
            return self._functions[value]
        if value is None or field.role in ("attribute", "note"):
            return self.speller.value(value, classes)
        if field.role == "variadic":
            return tuple_of("None" if item is None else self._variables[item] for item in value)
        return regions[value] if field.role == "region" else self._variables[value]

    def _comment(self, node: Node) -> str:
        if node in self._errors:
            return f"  # error: {one_line(self._errors[node])}"
        captions = [] if isinstance(node, Literal) else [caption(v) for v in node.results]
        if not any(captions) or (isinstance(node, Pull) and captions == [str(node.type)]):
            return ""
        return f"  # {'; '.join(text or '?' for text in captions)}"


class _Plan:
    """How the nodes of one class are written."""

    def __init__(self, cls: type[Node]) -> None:
        dialect = cls.dialect.name
        is_dotted = all(map(is_symbol_name, dialect.split(".")))
        prefix = "" if cls.dialect is BUILTIN else f"{dialect if is_dotted else quoted(dialect)}."
        self.callee = prefix + cls.__name__
        self.fields, self.classes = saved_fields(cls), vocabulary(cls)
        operands = itertools.takewhile(cls.schema.operand_fields.__contains__, self.fields)
        self.positionals = 1 if issubclass(cls, Pull | Literal) else len(list(operands))
        # Comparing spellings tells apart what == does not, such as 0.0 and -0.0.
        self.defaults = {
            field.name: Speller(whole=False).value(field.default, self.classes)
            for field in self.fields
            if field.default is not attrs.NOTHING
        }
