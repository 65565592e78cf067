"""Attribute values as Python source."""

import enum
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from loco.errors import FormatError
from loco.layout import Layout
from loco.symbolic import Condition, Dim, Expr, Symbol, identifier, substitute
from loco.text.constants import data_of
from loco.text.syntax import UNKNOWN_DTYPE, record_fields
from loco.types import Domain, DType, Tensor, TensorType
from loco.types.values import KEYWORDS


def quoted(text: str) -> str:
    """A string literal, in double quotes where that needs no more escapes."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)


def tuple_of(items: Iterable[str]) -> str:
    """A tuple of expressions that are already spelt."""
    items = list(items)
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


class Speller:
    """Spells the values of one text.

    Attributes:
        declarations: A statement for each symbol that its name alone does not describe.
    """

    def __init__(self, *, whole: bool) -> None:
        self.declarations: list[str] = []
        self._whole = whole
        self._aliases: dict[Symbol, Symbol] = {}
        self._taken: set[str] = set()

    def value(self, value: Any, classes: Mapping[str, type]) -> str:
        """Source for an attribute, whose enums and records must be among `classes`."""
        cls = type(value)
        if cls in (int, float, bool, bytes) or value is None:
            return repr(value)
        if cls is str:
            return quoted(value)
        if cls in (tuple, list, frozenset, dict):
            return self._collection(value, classes)
        if classes.get(cls.__name__) is cls:
            return self._instance(value, classes)
        match value:
            case TensorType():
                return self._type(value, classes)
            case Tensor():
                type_ = self._type(TensorType(value.dtype, value.shape, layout=value.layout), {})
                return f"Tensor({type_}, {self.value(data_of(value, whole=self._whole), {})})"
            case DType():
                return value.name
            case Expr():
                return f"dim({self.dim(value)})"
            case Layout():
                return f"Layout({quoted(str(value))})"
            case complex():
                return f"complex({float(value.real)!r}, {float(value.imag)!r})"
            case slice():
                return f"slice{self.value((value.start, value.stop, value.step), classes)}"
            case np.bool_() | np.integer() | np.floating() | np.str_() | np.bytes_():
                return self.value(value.item(), classes)
        if value is ...:
            return "..."
        if self._whole:
            raise FormatError(
                f"a value of type {cls.__name__} has no text form; use plain data, a Tensor, or "
                "an enum, attrs class, dataclass or named tuple that the field's annotation names"
            )
        return f"unwritable({quoted(cls.__name__)})"

    def dim(self, dim: Dim) -> str:
        """A formula."""
        renamed = self._renamed(dim.symbols) if isinstance(dim, Expr) else {}
        return str(substitute(dim, renamed) if renamed else dim)

    def condition(self, condition: Condition) -> str:
        """A condition."""
        renamed = self._renamed(condition.symbols)
        return str(condition.substitute(renamed) if renamed else condition)

    def _collection(self, items: Any, classes: Mapping[str, type]) -> str:
        spelt = [self.value(item, classes) for item in items]
        if isinstance(items, dict):
            values = [self.value(item, classes) for item in items.values()]
            return f"{{{', '.join(map(': '.join, zip(spelt, values, strict=True)))}}}"
        if isinstance(items, frozenset):
            return f"frozenset({tuple_of(sorted(spelt))})"
        return tuple_of(spelt) if isinstance(items, tuple) else f"[{', '.join(spelt)}]"

    def _instance(self, value: Any, classes: Mapping[str, type]) -> str:
        cls = type(value)
        if isinstance(value, enum.Enum):
            if value.name and value.name.isidentifier():
                return f"{cls.__name__}.{value.name}"
            return f"{cls.__name__}({self.value(value.value, classes)})"
        fields = [
            f"{name}={self.value(getattr(value, name), classes)}"
            for name, default in (record_fields(cls) or {}).items()
            if getattr(value, name) is not default
        ]
        return f"{cls.__name__}({', '.join(fields)})"

    def _type(self, type_: TensorType, classes: Mapping[str, type]) -> str:
        dims = ["..."] if type_.known_dims is None else map(self.dim, type_.known_dims)
        plain = f"{type_.dtype or UNKNOWN_DTYPE}[{', '.join(dims) or '()'}]"
        extras = [
            f"{name}={self.value(value, classes)}"
            for name in KEYWORDS
            if (value := getattr(type_, name)) is not None and value is not Domain.TENSOR
        ]
        return f"TensorType({', '.join([plain, *extras])})" if extras else plain

    def _renamed(self, symbols: Iterable[Symbol]) -> dict[Symbol, Dim]:
        return {s: alias for s in symbols if (alias := self._alias(s)) is not s}

    def _alias(self, symbol: Symbol) -> Symbol:
        if symbol not in self._aliases:
            name = identifier(symbol.name)
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            alias = self._aliases[symbol] = Symbol(name)
            if alias is not symbol:
                parts = self.value((symbol.name, symbol.low, symbol.high, symbol.serial), {})
                self.declarations.append(f"symbol({name}, {parts[1:]}")
        return self._aliases[symbol]
