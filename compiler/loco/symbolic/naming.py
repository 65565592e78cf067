"""Input dims as people write them, turned into symbols and formulas."""

import keyword
import operator
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from loco.errors import FormatError
from loco.symbolic.expr import Dim, Expr, Symbol, symbols_of
from loco.symbolic.parsing import parse_dim

DimLike: TypeAlias = Dim | str | None
"""A number, an expression, a name or formula, or None (also -1 or "?") for an unnamed dim."""

_UNNAMED = ("", "?", "-1", "None")


def is_symbol_name(text: str) -> bool:
    """Whether `text` can stand for a symbol in a formula."""
    is_reserved = keyword.iskeyword(text) or text in ("min", "max")
    return text.isidentifier() and not is_reserved and unicodedata.is_normalized("NFKC", text)


def identifier(text: str) -> str:
    """A symbol name that is as close to `text` as can be."""
    if is_symbol_name(text):
        return text
    letters = [c if f"_{c}".isidentifier() else " " for c in unicodedata.normalize("NFKC", text)]
    name = re.sub(" +", "_", "".join(letters).strip())
    if not name[:1].isidentifier():
        name = f"dim_{name}"
    return name if is_symbol_name(name) else f"{name}_"


class DimNamer:
    """Reads the dims of a set of inputs. Different names never become the same symbol.

    Args:
        names: Every dim of every input, if all are known up front. Text is then a formula only
            if each name in it is an input dim, so that `batch-size` is one name.
    """

    def __init__(self, names: Iterable[object] | None = None) -> None:
        texts = [name.strip() for name in names or () if isinstance(name, str)]
        self._plain = None if names is None else set(filter(is_symbol_name, texts))
        self._taken = set(self._plain or ())
        self._read: dict[str, Dim] = {}

    def dims(self, input_name: str, shape: Sequence[DimLike]) -> tuple[Dim, ...]:
        """The dims of one input. An unnamed one is called `INPUT_dimAXIS`."""
        if isinstance(shape, str):
            raise FormatError(f"the shape of {input_name!r} must be a list of dims, not {shape!r}")
        return tuple(self._dim(dim, f"{input_name}_dim{axis}") for axis, dim in enumerate(shape))

    def reserve(self, dims: Iterable[Expr]) -> None:
        """Never make up a name that one of these dims uses."""
        self._taken.update(symbol.name for dim in dims for symbol in dim.symbols)

    def _dim(self, dim: DimLike, fallback: str) -> Dim:
        if isinstance(dim, str) and dim.strip() not in _UNNAMED:
            text = dim.strip()
            if text not in self._read:
                self._read[text] = self._from_text(text)
            dim = self._read[text]
        if isinstance(dim, Expr):
            self.reserve([dim])
            return dim
        if dim is None or isinstance(dim, str) or dim == -1:
            return self._new_symbol(fallback)
        if not hasattr(dim, "__index__") or dim < 0:
            raise FormatError(f"{dim!r} is not a dim: use a size, a name, a formula or None")
        return operator.index(dim)

    def _from_text(self, text: str) -> Dim:
        if is_symbol_name(text):
            return Symbol(text)
        try:
            formula = parse_dim(text)
        except FormatError:
            return self._new_symbol(text)
        if self._plain is None or all(s.name in self._plain for s in symbols_of(formula)):
            return formula
        return self._new_symbol(text)

    def _new_symbol(self, text: str) -> Symbol:
        name = stem = identifier(text)
        suffix = 1
        while name in self._taken:
            suffix += 1
            name = f"{stem}_{suffix}"
        self._taken.add(name)
        return Symbol(name)
