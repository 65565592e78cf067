"""Input dims as people write them, turned into symbols and formulas."""

import keyword
import numbers
import operator
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from loco.errors import FormatError
from loco.symbolic.expr import Dim, Expr, Symbol, symbols_of
from loco.symbolic.parsing import parse_dim

DimLike: TypeAlias = Dim | str | None
"""A number, an expression, a name or formula, or None (also -1 or "?") for an unnamed dim."""

_UNNAMED = ("", "?", "*", "-1", "None")
_PLACEHOLDER = re.compile(r"[\W_]*(|-1|none|null|nil|n/?a|unk|unknown|dyn|dynamic|any)[\W_]*", re.I)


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


def as_integer(size: Any) -> int:
    """A size as a plain `int`.

    Not just any `__index__` will do: torch's SymInt answers it by fixing itself, for good, to the
    size of the example.
    """
    is_scalar = isinstance(size, numbers.Integral) or getattr(size, "shape", None) == ()
    if not is_scalar or not hasattr(size, "__index__"):
        raise FormatError(f"{size!r} is not a dim: use a size, a name, a formula or None")
    return int(operator.index(size))


def spelt_formula(dim: Dim) -> Dim | None:
    """What the name of a dim such as `past + 1` says that it is, if it is such a dim."""
    try:
        return parse_dim(dim.name) if isinstance(dim, Symbol) and dim.is_spelt else None
    except FormatError:
        return None


class DimNamer:
    """Reads the dims of a set of inputs. Different names never become the same symbol.

    Args:
        names: Every dim of every input, if all are known up front. Text is then a formula only
            if each name in it is an input dim, so that `batch-size` is one name.

    Attributes:
        names: Those of the symbols that it has read or made.
    """

    def __init__(self, names: Iterable[object] | None = None) -> None:
        texts = [name.strip() for name in names or () if isinstance(name, str)]
        self._plain = None if names is None else set(filter(is_symbol_name, texts))
        self.names = set(self._plain or ())
        self._read: dict[str, Dim] = {}
        self._spelt: dict[str, Symbol] = {}

    def dims(self, input_name: str, shape: Sequence[DimLike]) -> tuple[Dim, ...]:
        """The dims of one input. An unnamed one is called `INPUT_dimAXIS`."""
        if isinstance(shape, str):
            raise FormatError(f"the shape of {input_name!r} must be a list of dims, not {shape!r}")
        return tuple(self._dim(dim, f"{input_name}_dim{axis}") for axis, dim in enumerate(shape))

    def stored_dims(self, input_name: str, shape: Sequence[DimLike]) -> tuple[Dim, ...]:
        """Like `dims`, for the names in a model file, to which no runtime holds its inputs.

        A placeholder such as `unk` names nothing, and what reads as a formula is one symbol that
        is spelt that way; see `spelt_formula`.
        """
        return self.dims(input_name, [self._stored(dim) for dim in shape])

    def _stored(self, dim: DimLike) -> DimLike:
        if not isinstance(dim, str):
            return dim
        text = dim.strip()
        if _PLACEHOLDER.fullmatch(text):
            return None
        if not is_symbol_name(text) and self._formula(text) is not None:
            self._spelt[text] = Symbol(text)
        elif not is_symbol_name(text) and text not in (*_UNNAMED, *self._read):
            self._read[text] = self._new_symbol(text)
        return self._spelt.get(text, text)

    def find(self, name: str) -> Dim:
        """The input dim that a user means by `name`."""
        return self.dims("", [self._spelt.get(name.strip(), name)])[0]

    def reserve(self, dims: Iterable[Expr]) -> None:
        """Never make up a name that one of these dims uses."""
        self.names.update(symbol.name for dim in dims for symbol in dim.symbols)

    def _dim(self, dim: DimLike, fallback: str) -> Dim:
        if isinstance(dim, str) and dim.strip() not in _UNNAMED:
            text = dim.strip()
            if text not in self._read:
                self._read[text] = self._from_text(text)
            dim = self._read[text]
        if isinstance(dim, Expr):
            self.reserve([dim])
            return dim
        if dim is None or isinstance(dim, str) or (size := as_integer(dim)) == -1:
            return self._new_symbol(fallback)
        if size < 0:
            raise FormatError(f"{dim!r} is not a dim: use a size, a name, a formula or None")
        return size

    def _from_text(self, text: str) -> Dim:
        if is_symbol_name(text):
            return Symbol(text)
        formula = self._formula(text, may_be_new=True)
        return self._new_symbol(text) if formula is None else formula

    def _formula(self, text: str, *, may_be_new: bool = False) -> Dim | None:
        try:
            formula = parse_dim(text)
        except FormatError:
            return None
        is_known = self._plain is None or all(s.name in self._plain for s in symbols_of(formula))
        is_new = may_be_new and len(symbols_of(formula)) == 1  # `32*h`, but not `batch-size`
        if is_new and isinstance(formula, Expr):
            self.reserve([formula])
        return formula if is_known or is_new else None

    def _new_symbol(self, text: str) -> Symbol:
        name = stem = identifier(text)
        suffix = 1
        while name in self.names:
            suffix += 1
            name = f"{stem}_{suffix}"
        self.names.add(name)
        return Symbol(name)
