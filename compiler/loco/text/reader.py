"""A graph from text, which is parsed with `ast` and never run."""

import ast
import difflib
import functools
import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import attrs

from loco.errors import FormatError, LocoError
from loco.files import InputFile, PathLike
from loco.garbage import collector_paused
from loco.ir import BUILTIN, Dialect, Field, Function, Graph, Location, Node, Value, options_of
from loco.text.literals import Literals, checked, excerpt, keywords_of
from loco.text.syntax import UNNAMED, VERSION, implied_names, saved_fields, vocabulary

T = TypeVar("T")

_STRING = r""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
_TOKEN = re.compile(rf"#.*|({_STRING}|\w++)((?:\.\w++)*+)( *\()?")


def from_text(text: str) -> Graph:
    """The graph that `to_text` wrote. Its dialects must have been imported.

    Raises:
        FormatError: With the line, for anything else.
    """
    return _Reader("<text>").read(text.removeprefix("\ufeff"))


def load(path: PathLike | InputFile) -> Graph:
    """Like `from_text`, for a file. Each node's location is its line there."""
    file = path if isinstance(path, InputFile) else InputFile(path)
    try:
        with io.TextIOWrapper(file.open(), encoding="utf-8-sig") as stream:
            text = stream.read()
    except OSError as error:
        raise FormatError(f"cannot read {file.path}: {error.strerror}") from None
    except UnicodeError:
        raise FormatError(f"{file.path} is not UTF-8 text") from None
    return _Reader(str(file.path)).read(text)


def dialects_in(text: str) -> list[str]:
    """The names of the dialects that a text uses, in order, found without parsing it."""
    calls = (token for token in _TOKEN.finditer(text) if token[2] and token[3])
    names = (call[1].strip("\"'") + call[2].rpartition(".")[0] for call in calls)
    return list(dict.fromkeys(names))


class _LocatedError(FormatError):
    """A fault whose message already gives the line."""


class _Reader:
    def __init__(self, file: str) -> None:
        self._file = file
        self._literals = Literals()
        self._functions: dict[str, Function] = {}
        self._vocabulary: Callable[[Any], dict[str, type]] = functools.cache(vocabulary)

    @collector_paused
    def read(self, text: str) -> Graph:
        statements = self._parse(text)
        with self._at(statements[0].lineno if statements else 1):
            graph = Graph(self._header(statements[:1]))
        self._fill(graph, statements[1:])
        return graph

    def _parse(self, text: str) -> list[ast.stmt]:
        try:
            with warnings.catch_warnings(action="ignore"):  # the compiler's, about odd literals
                return ast.parse(textwrap.dedent(text)).body
        except SyntaxError as error:
            raise FormatError(f"{Location(self._file, error.lineno)}: {error.msg}") from None
        except ValueError as error:
            raise FormatError(f"{self._file}: {error}") from None
        except (RecursionError, MemoryError):
            raise FormatError(f"{self._file}: an expression nests too deeply") from None

    @contextmanager
    def _at(self, line: int) -> Iterator[None]:
        try:
            yield
        except _LocatedError:
            raise
        except Exception as error:  # a dialect's constructors may raise anything at bad values
            cause = None if isinstance(error, LocoError) else error
            reason = "it nests too deeply" if isinstance(error, RecursionError) else error
            raise _LocatedError(f"{self._file}:{line}: {reason}") from cause

    def _header(self, statements: list[ast.stmt]) -> str | None:
        """The graph's name."""
        match statements:
            case [ast.Expr(ast.Call(func=ast.Name(id="loco"), args=[]) as call)]:
                options = {k: self._literals.value(v, {}) for k, v in keywords_of(call).items()}
                version = options.pop("version", None)
                if version != VERSION:
                    raise FormatError(f"this loco reads format version {VERSION}, not {version!r}")
                name: str | None = checked(options.pop("name", None), str | None, "name")
                if not options:
                    return name
        raise FormatError(f'a text starts with loco(version={VERSION}), or that with name="..."')

    def _fill(self, graph: Graph, statements: list[ast.stmt]) -> None:
        values: dict[str, Value] = {}
        regions: dict[str, Graph] = {}
        for statement in statements:
            with self._at(statement.lineno):
                self._statement(statement, graph, values, regions)
        for statement in statements:
            if not isinstance(statement, ast.FunctionDef) or statement.decorator_list:
                continue
            if regions[statement.name].owner is None:
                with self._at(statement.lineno):
                    raise FormatError(f"no node takes the region {statement.name}")

    def _statement(
        self, tree: ast.stmt, graph: Graph, values: dict[str, Value], regions: dict[str, Graph]
    ) -> None:
        match tree:
            case ast.Assign(targets=[target], value=ast.Call() as call):
                targets = target.elts if isinstance(target, ast.Tuple) else [target]
                self._node(call, list(map(_variable, targets)), graph, values, regions)
            case ast.Expr(ast.Call(ast.Name("symbol"), [ast.Name(alias), *arguments], [])):
                self._literals.declare(alias, arguments)
            case ast.Expr(ast.Call(ast.Name("reorder"), arguments, [])):
                graph.reorder([_look_up(_variable(x), values, "value").node for x in arguments])
            case ast.Expr(ast.Call() as call):
                self._node(call, [], graph, values, regions)
            case ast.Assert(test=test, msg=None):
                graph.declare(self._literals.condition(test))
                # The input that had the dim may have been given another shape since.
                graph.dim_namer.reserve(s for c in graph.declared[-1:] for s in c.symbols)
            case ast.FunctionDef(name=name, decorator_list=[], returns=None):
                if name in regions and regions[name].owner is None:
                    raise FormatError(f"no node takes the earlier region {name}")
                regions[name] = Graph(self._region_name(tree.args))
                self._fill(regions[name], tree.body)
            case ast.FunctionDef(name=name, decorator_list=[ast.Name("function")], returns=None):
                body = Graph(self._region_name(tree.args))
                self._fill(body, tree.body)
                self._functions[name] = Function(body)
            case ast.Pass():
                pass
            case _:
                raise FormatError(f"{excerpt(tree)} is not a node, a region or a condition")

    def _region_name(self, parameters: ast.arguments) -> str | None:
        match parameters:
            case ast.arguments([], [], None, [], [], None, []):
                return None
            case ast.arguments(
                [], [ast.arg("name")], None, [], [], None, [ast.Constant(str(name))]
            ):
                return name
        raise FormatError('a region takes only name="..."; its inputs are Pull nodes')

    def _node(
        self,
        call: ast.Call,
        variables: list[str],
        graph: Graph,
        values: dict[str, Value],
        regions: dict[str, Graph],
    ) -> None:
        cls = _op_class(call.func)
        fields, classes = {f.name: f for f in saved_fields(cls)}, self._vocabulary(cls)
        trees = keywords_of(call)
        labels: dict[str, Any] = {
            k: self._literals.value(trees.pop(k), {}) for k in ("name", "results") if k in trees
        }

        def argument(field: Field, tree: ast.expr) -> Any:
            if Function in options_of(field.annotation):
                return _reference(tree, self._functions, "function")
            if field.role in ("attribute", "note"):
                return self._literals.value(tree, classes)
            if field.role == "region":
                return _reference(tree, regions, "region")
            if field.role != "variadic":
                return _reference(tree, values, "value")
            if not isinstance(tree, ast.Tuple | ast.List):
                raise FormatError(f"{field.name} must be a tuple of values, such as (x, y)")
            return tuple([_reference(item, values, "value") for item in tree.elts])

        bound = _bound(cls, fields, call.args, trees)
        node = cls(**{name: argument(fields[name], tree) for name, tree in bound.items()})
        for name in bound:
            checked(getattr(node, name), fields[name].annotation, name)
        if len(variables) != node.result_count and (variables or node.result_count != 1):
            counts = f"{node.result_count} results, not {len(variables)}"
            raise FormatError(f"this {cls.__name__} has {counts}")
        node.location = Location(self._file, call.lineno)
        _name(node, variables, labels)
        graph.add(node).upgrade()
        for variable, value in zip(variables, node.results, strict=False):
            values[variable] = value
            if UNNAMED.fullmatch(variable) and 1 < len(variable) < 20:
                graph.numbers[value] = int(variable[1:])


def _bound(
    cls: type[Node], fields: dict[str, Field], given: list[ast.expr], named: dict[str, ast.expr]
) -> dict[str, ast.expr]:
    """The argument for each field that has one."""
    if len(given) > len(fields):
        raise FormatError(f"{cls.__name__} has {len(fields)} fields, not {len(given)}")
    bound = dict(zip(fields, given, strict=False))
    for name, tree in named.items():
        if name not in fields:
            raise FormatError(f"{cls.__name__} has no field {name}{_hint(name, fields)}")
        if bound.setdefault(name, tree) is not tree:
            raise FormatError(f"{name} is given twice")
    for name, field in fields.items():
        if field.default is attrs.NOTHING and name not in bound:
            raise FormatError(f"{cls.__name__} needs {name}")
    return bound


def _name(node: Node, variables: list[str], labels: dict[str, Any]) -> None:
    """Name a node and its results after their variables, unless the call says otherwise."""
    names = implied_names(variables)
    if "results" in labels:
        names = list(checked(labels["results"], tuple[str | None, ...], "results"))
    if len(names) != len(variables):
        raise FormatError(f"results has {len(names)} names for {len(variables)} variables")
    for result, name in zip(node.results, names, strict=False):
        result.name = name
    if "name" in labels:
        node.name = checked(labels["name"], str | None, "name")


def _op_class(callee: ast.expr) -> type[Node]:
    if isinstance(callee, ast.Name):
        return _look_up(callee.id, BUILTIN.ops, "op without a dialect")
    if not isinstance(callee, ast.Attribute):
        raise FormatError(f"{excerpt(callee)} is not an op: write DIALECT.OP")
    match callee.value:
        case ast.Name(id=name) | ast.Constant(value=str(name)):
            pass
        case dotted:
            name = ast.unparse(dotted)
    if name not in Dialect.by_name:
        raise FormatError(f"the dialect {name!r:.60} is not loaded: import its module first")
    return _look_up(callee.attr, Dialect.by_name[name].ops, f"{name} op")


def _variable(tree: ast.expr) -> str:
    if not isinstance(tree, ast.Name):
        raise FormatError(f"{excerpt(tree)} is not a variable")
    return tree.id


def _reference(tree: ast.expr, known: Mapping[str, T], what: str) -> T | None:
    is_absent = isinstance(tree, ast.Constant) and tree.value is None
    return None if is_absent else _look_up(_variable(tree), known, what)


def _look_up(name: str, known: Mapping[str, T], what: str) -> T:
    if name not in known:
        raise FormatError(f"there is no {what} called {name}{_hint(name, known)}")
    return known[name]


def _hint(name: str, known: Iterable[str]) -> str:
    guesses = difflib.get_close_matches(name, known, 1)
    return f"; did you mean {guesses[0]}?" if guesses else ""
