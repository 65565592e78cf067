"""Patterns that are written as the array code which they match."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from loco.dialects.canonical import CANONICAL
from loco.dialects.canonical.builder import Builder, Operand, Var
from loco.errors import LocoError
from loco.ir import Dialect, Literal, Node, Op, Pull, Value, op, options_of
from loco.ir.interfaces import ElementwiseOp
from loco.rewrite import Pattern, RewriteError
from loco.rewrite.subgraphs import SubgraphPattern
from loco.rewrite.terms import Constant, Either, Operation, Parameter, Search, Slot, Term
from loco.types import DType, TensorType
from loco.types.dtypes import bool_, float32

Form: TypeAlias = Callable[..., Var | Sequence[Var]]
"""Array code that is to be found: a function of a `PatternBuilder` and some parameters."""

_ANY_FLOATS = TensorType(float32, None)


@op(Dialect("pattern"))
class Written(Op):
    """Stands for a term that no array code spells."""

    term: Term = attrs.field(eq=False)


class PatternBuilder(Builder):
    """The builder that a pattern's array code gets. Nothing is known of its values' shapes."""

    def __init__(self) -> None:
        super().__init__()
        self._terms: dict[Value, Term] = {}

    def like(self, op: type, *operands: Operand | Sequence[Var] | None, **attributes: Any) -> Var:
        """A node of an op, a family or an interface, of any dialect.

        It matches whatever the attributes and the further operands are. An attribute that is given
        is a value, or a predicate on it.
        """
        if unknown := [name for name in attributes if not hasattr(op, name)]:
            raise RewriteError(f"{op.__name__} has no attribute {unknown[0]!r}")
        return self._written(_optional(Operation(op, list(map(self._slot, operands)), attributes)))

    def either(self, *options: Operand) -> Var:
        """Any of several ways to compute a value. The first that leads to a match counts."""
        return self._written(Either([self.term(option) for option in options]))

    def maybe(self, x: Var, *, repeated: bool = False) -> Var:
        """`x`, or just the first operand of its node. With `repeated`, also a chain of those."""
        term = self.term(x)
        if not isinstance(term, Operation) or not term.parts:
            raise RewriteError("`maybe` takes the result of an op that has an operand")
        return self._written(term.repeated() if repeated else Either([term, term.parts[0]]))

    def shared(self, x: Var) -> Var:
        """`x`, which nodes outside the match may read too. It then stays in the graph."""
        pending = [self.term(x)]
        while pending:
            (term := pending.pop()).is_shared = True
            pending += term.parts if isinstance(term, Either) else ()
        return x

    def astype(self, x: Operand, dtype: Any, *, checked: bool = True) -> Var:
        """As for any builder, but what is used as a condition is taken to be one already."""
        if isinstance(x, Var) and DType.of(dtype) is bool_ and isinstance(x.value, Written):
            return self._written(self.term(x), TensorType(bool_, None))
        return super().astype(x, dtype, checked=checked)

    def term(self, x: Operand) -> Term:
        """For `matches`: the term for a value."""
        return self._term_of(self.asarray(x).value)

    def parameter(self, term: Parameter) -> Var:
        """For `matches`: the value for a leaf."""
        return self._written(term)

    def named_terms(self) -> dict[str, Term]:
        """For `matches`: the terms of the values that were given a name."""
        values = [value for node in self.graph.nodes for value in node.results]
        return {value.name: self._term_of(value) for value in values if value.name}

    def _written(self, term: Term, type_: TensorType = _ANY_FLOATS) -> Var:
        node = self.graph.load(Written(term))
        self._engine.types[node] = type_
        return self._var(node)

    def _slot(self, operand: Any) -> Slot:
        if isinstance(operand, list | tuple):
            return tuple(map(self.term, operand))
        if isinstance(operand, Value):
            return self._term_of(operand)
        return None if operand is None else self.term(operand)

    def _term_of(self, value: Value) -> Term:
        node = value.node
        if isinstance(node, Written):
            return node.term
        if value not in self._terms:
            if isinstance(node, Pull) or node.regions:
                raise RewriteError(f"a pattern cannot hold {node}")
            self._terms[value] = (
                Constant(node.tensor.array) if isinstance(node, Literal) else self._operation(value)
            )
        return self._terms[value]

    def _operation(self, value: Value) -> Term:
        node, slots = value.node, list[Slot]()
        for field in node.schema.operand_fields:
            given = getattr(node, field.name)
            is_many = field.role == "variadic"
            slots.append(tuple(map(self._term_of, given)) if is_many else self._slot(given))
        attributes = {name: getattr(node, name) for name in node.schema.attribute_names}
        return _optional(Operation(type(node), slots, attributes, value.index))


def _optional(term: Operation) -> Term:
    """Arithmetic on a parameter that may be None is missing where that is."""
    if issubclass(term.op, ElementwiseOp) and len(term.parts) == 2:
        for part, other in (term.parts, term.parts[::-1]):
            if isinstance(part, Parameter) and part.is_optional:
                return Either([term, other])
    return term


def matches(
    *forms: Form, tolerance: float | None = None
) -> Callable[[Callable[..., Any]], Pattern]:
    """Make a function the replacement for some array code, and return the pattern.

    Each form takes a `PatternBuilder` and parameters, and returns one value or several. The
    function takes a builder and any of those parameters, or of the values that a form has `named`.
    It returns what replaces each value, or None. Its annotations say what a parameter matches:

    - `Var` is any value, and `Sequence[Var]` all of a variadic operand.
    - `float` is a constant with one element, and `Array` any constant.
    - An op's class gives the node that makes a named value.
    - With `| None` the operand may be absent, or the arithmetic that uses it.

    Args:
        tolerance: By what share a constant may differ. By default it follows the dtype.
    """
    return lambda function: _ArrayPattern(forms, function, tolerance)


class _ArrayPattern(SubgraphPattern):
    native = CANONICAL

    def __init__(
        self, written: Sequence[Form], function: Callable[..., Any], tolerance: float | None
    ) -> None:
        self._written, self._function, self.tolerance = written, function, tolerance
        self.__name__, self.__doc__ = function.__name__, function.__doc__

    @property
    def forms(self) -> Sequence[Sequence[Term]]:
        return self._traced[0]

    @functools.cached_property
    def _annotations(self) -> dict[str, tuple[Any, ...]]:
        """The options for each of the function's parameters."""
        hints = typing.get_type_hints(self._function)
        names = list(inspect.signature(self._function).parameters)[1:]
        return {name: options_of(hints.get(name, Var)) for name in names}

    @functools.cached_property
    def _traced(self) -> tuple[list[list[Term]], list[dict[str, Term]]]:
        """The results of each form, and its terms by name. Tracing waits until they are needed."""
        results, names = [], []
        for form in self._written:
            b, leaves = PatternBuilder(), list(inspect.signature(form).parameters)[1:]
            parameters = {name: self._parameter(name) for name in leaves}
            try:
                answer = form(b, *map(b.parameter, parameters.values()))
            except LocoError as error:
                raise RewriteError(
                    f"a form of {self.__name__} cannot be traced: {error}"
                ) from error
            results.append([b.term(x) for x in ([answer] if isinstance(answer, Var) else answer)])
            names.append({**b.named_terms(), **parameters})
            for name, options in self._annotations.items():
                if name not in names[-1] and type(None) not in options:
                    raise RewriteError(f"{self.__name__} takes {name!r}, which a form lacks")
        return results, names

    def _parameter(self, name: str) -> Parameter:
        options = self._annotations.get(name)
        if options is None:
            return Parameter(name, "any", optional=False)
        origin = typing.get_origin(options[0]) or options[0]
        kinds: dict[Any, Any] = {float: "number", np.ndarray: "array", Sequence: "values"}
        return Parameter(name, kinds.get(origin, "value"), optional=type(None) in options)

    def build(self, search: Search, form: int) -> Sequence[Var] | None:
        terms = self._traced[1][form]
        arguments = {
            name: _argument(terms.get(name), options[0], search)
            for name, options in self._annotations.items()
        }
        if any(x is None and type(None) not in self._annotations[k] for k, x in arguments.items()):
            return None
        answer = self._function(search.rewriter.builder, **arguments)
        return [answer] if isinstance(answer, Var) else answer


def _argument(term: Term | None, annotation: Any, search: Search) -> Any:
    value = search.bound.get(term) if term else None
    if term is None or value is None:
        return None
    b = search.rewriter.builder
    if isinstance(value, tuple):
        return [b[x] for x in value]
    if isinstance(annotation, type) and issubclass(annotation, Node):
        while isinstance(term, Either):
            term = next(part for part in term.parts if search.bound.get(part) is value)
        return search.nodes.get(term)
    if annotation is float:
        return search.rewriter.meanings.constant(value).item()
    if annotation is not Var:
        return search.rewriter.meanings.constant(value)
    if isinstance(value, Literal) and not search.is_real(value):
        return b.asarray(value.tensor)
    return b[value] if search.is_real(value) else None
