"""Hypothesis strategies for dims, shapes and the sizes that symbols take."""

import operator
from collections.abc import Iterable, Sequence

from hypothesis import strategies as st

from loco.symbolic import Dim, Symbol, maximum, minimum

NAMES = ("a", "b", "c")


def dims(names: Sequence[str] = NAMES, *, formulas: bool = True) -> st.SearchStrategy[Dim]:
    """Small numbers, the named symbols and, if `formulas`, expressions that are never negative."""
    plain: st.SearchStrategy[Dim] = st.integers(0, 5)
    if names:
        plain |= st.sampled_from([Symbol(name) for name in names])

    def combined(parts: st.SearchStrategy[Dim]) -> st.SearchStrategy[Dim]:
        operations = [(f, parts) for f in (operator.add, operator.mul, minimum, maximum)]
        operations += [(f, st.integers(1, 4)) for f in (operator.floordiv, operator.mod)]
        return st.one_of([st.builds(f, parts, second) for f, second in operations])

    return st.recursive(plain, combined, max_leaves=3) if formulas else plain


def shapes(
    elements: st.SearchStrategy[Dim] | None = None, *, min_rank: int = 0, max_rank: int = 4
) -> st.SearchStrategy[tuple[Dim, ...]]:
    """Tuples of dims: by default, of small numbers and the symbols `a`, `b` and `c`."""
    each = dims(formulas=False) if elements is None else elements
    return st.lists(each, min_size=min_rank, max_size=max_rank).map(tuple)


def sizes(
    names: Iterable[str] = NAMES, *, min_size: int = 0, max_size: int = 6
) -> st.SearchStrategy[dict[str, int]]:
    """A size for each symbol, as `loco.symbolic.evaluate` takes them."""
    return st.fixed_dictionaries({name: st.integers(min_size, max_size) for name in names})
