"""Patterns that span several nodes."""

from __future__ import annotations

import abc
import functools
import math
from collections.abc import Iterator, Mapping, Sequence

from loco.errors import GraphError
from loco.ir import Dialect, Handle, Node, Value
from loco.ir.ordering import late_ancestors
from loco.rewrite.meanings import Outline
from loco.rewrite.rewriter import Rewriter
from loco.rewrite.terms import Operation, Parameter, Search, Term, Ways

_MAX_COPIED_ITEMS = 1024


class SubgraphPattern(abc.ABC):
    """Matches terms at a node, and builds what replaces their values. See `loco.passes.matches`.

    Attributes:
        native: Nodes of other dialects are seen as their expansions.
    """

    __name__: str
    native: Dialect
    tolerance: float | None = None

    @property
    @abc.abstractmethod
    def forms(self) -> Sequence[Sequence[Term]]:
        """For each way to write the subgraph, a term for each value that is replaced."""

    @abc.abstractmethod
    def build(self, search: Search, form: int) -> Sequence[Value | Handle] | None:
        """What replaces the values that a form has matched. It may decline."""

    @functools.cached_property
    def ops(self) -> tuple[type, ...]:
        """The ops at which a match can start."""
        return tuple(dict.fromkeys(op for form in self.forms for op in form[0].ops))

    def fits(self, outline: Outline) -> bool:
        """Whether a match may start at a node that has this outline."""
        return any(form[0].fits(outline) for form in self.forms)

    def search(self, rewriter: Rewriter) -> Search:
        """A search that has matched nothing yet."""
        return Search(rewriter, self.native, self.tolerance)

    def matches(self, node: Node, search: Search) -> Iterator[int]:
        """The form of each match whose first value is a result of `node`."""
        for form, (first, *others) in enumerate(self.forms):
            for value in node.results:
                for _ in first.match(value, search):
                    for _ in _further(others, search):
                        if _can_go([first, *others], search):
                            yield form

    def replacements(self, search: Search, form: int) -> Mapping[Value, Value | Handle] | None:
        """For each matched value, what takes its place."""
        answer = self.build(search, form)
        olds = [search.bound[term] for term in self.forms[form]]
        if answer is None or _is_remade(olds[0], answer[0], search):
            return None
        return dict(zip(olds, answer, strict=True))


def _is_remade(old: Value, new: Value | Handle, search: Search) -> bool:
    """A fused op matches, through its expansion, the very pattern that made it."""
    before, after = old.node, (new.value if isinstance(new, Handle) else new).node
    is_alone = all(node is before for node, _ in search.inner)
    return is_alone and before.schema.signature(before) == after.schema.signature(after)


def _further(terms: Sequence[Term], search: Search) -> Ways:
    """Match the other results, which are found by walking down from what is matched already."""
    if not terms:
        yield
        return
    for value in _candidates(terms[0], search):
        for _ in terms[0].match(value, search):
            yield from _further(terms[1:], search)


def _candidates(term: Term, search: Search) -> list[Value]:
    if term in search.bound:
        value = search.bound[term]
        return [value] if isinstance(value, Value) and search.is_real(value) else []
    found = [value for part in term.parts for value in _candidates(part, search)]
    if isinstance(term, Operation):
        graph = search.rewriter.graph
        found = [value for x in found for user in graph.users(x) for value in user.results]
    return list(dict.fromkeys(found))


def _can_go(terms: Sequence[Term], search: Search) -> bool:
    """Whether the results are distinct, and nothing else needs what the match consists of."""
    graph, results = search.rewriter.graph, [search.bound[term] for term in terms]
    if len(set(results)) < len(results) or not all(map(search.is_real, results)):
        return False
    matched = {node for node, _ in search.inner}
    leaves = [(t, v) for t, v in search.bound.items() if type(t) is Parameter]
    private = [value for node, shared in search.inner if not shared for value in node.results]
    private += [v for t, v in leaves if t.kind == "array" and _would_be_copied(t, v, search)]
    for value in private:
        if value not in results and not matched.issuperset(graph.users(value)):
            reader = next(user for user in graph.users(value) if user not in matched)
            search.fail(value, "is also read by {}; mark it `shared` to allow that", reader)
            return False
    if len(results) > 1:
        given = [x for _, v in leaves for x in (v if isinstance(v, tuple) else [v]) if x]
        try:
            late_ancestors(filter(search.is_real, given), [value.node for value in results])
        except GraphError:
            search.fail(results[0], "and the other results would depend on each other")
            return False
    return True


def _would_be_copied(term: Parameter, value: object, search: Search) -> bool:
    """A large constant that is read as an array, and stays for other users too, doubles."""
    if term.is_shared or not isinstance(value, Value):
        return False
    dims = search.rewriter.tensor(value).static_dims or ()
    return search.is_real(value) and math.prod(dims) > _MAX_COPIED_ITEMS
