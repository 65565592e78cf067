"""The sizes that an archive stores, in terms of the dims that the user names."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from loco import Dim, FormatError, LocoError
from loco.symbolic import DimLike, DimNamer, maximum, minimum, product, total
from loco.symbolic.expr import Atom

_MAX_EXPONENT = 16
_FUNCTIONS: dict[str, Callable[..., Dim]] = {
    "Add": lambda *terms: total(terms),
    "Mul": lambda *factors: product(factors),
    "Max": maximum,
    "Min": minimum,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
}


class StoredSizes:
    """Names the inputs' dims, and reads other stored sizes in their terms.

    Args:
        metas: The stored description of each tensor input.
        given: The user's dims for some of them.

    Attributes:
        inputs: The dims of each input.
    """

    def __init__(self, metas: Mapping[str, Any], given: Mapping[str, Sequence[DimLike]]) -> None:
        if unknown := [name for name in given if name not in metas]:
            raise FormatError(f"there is no input {unknown[0]!r}; there are: {', '.join(metas)}")
        namer = DimNamer()
        self._symbols: dict[str, Dim] = {}
        self.inputs = {name: namer.dims(name, dims) for name, dims in given.items()}
        for name, dims in self.inputs.items():
            if len(dims) != (rank := len(metas[name]["sizes"])):
                raise FormatError(f"the program was traced with {name!r} of rank {rank}")
        for name in [*given, *[name for name in metas if name not in given]]:
            for axis, size in enumerate(metas[name]["sizes"]):
                symbol = _symbol_in(size)
                if symbol is not None and symbol not in self._symbols:
                    unnamed = () if name in given else namer.dims("", [f"{name}_dim{axis}"])
                    self._symbols[symbol] = unnamed[0] if unnamed else self.inputs[name][axis]
        self._still_hold = True
        for name, meta in metas.items():
            if name not in given:
                self.inputs[name] = namer.dims(name, tuple(map(self.dim, meta["sizes"])))
        self._still_hold = all(
            self.dim(size) in (dim, None)
            for name, dims in self.inputs.items()
            for size, dim in zip(metas[name]["sizes"], dims, strict=True)
        )

    def dim(self, size: Any) -> Dim | None:
        """A stored size, if the inputs' dims give it and are still those that it was stored for."""
        if not self._still_hold:
            return None
        if "as_int" in size:
            return int(size["as_int"])
        try:
            return self._formula(ast.parse(size["as_expr"]["expr_str"], mode="eval").body)
        except (LookupError, SyntaxError, RecursionError, ValueError, TypeError, LocoError):
            return None

    def _formula(self, tree: ast.expr) -> Dim:
        """The text is SymPy's `srepr`. It is only parsed."""
        match tree:
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return self._symbols[name]
            case ast.Call(ast.Name("Integer"), [number]):
                return operator.index(ast.literal_eval(number))
            case ast.Call(ast.Name("Pow"), [base, power]):
                factor, count = self._formula(base), self._formula(power)
                if (
                    isinstance(factor, Atom)
                    and isinstance(count, int)
                    and 0 <= count <= _MAX_EXPONENT
                ):
                    return product([factor] * count)
            case ast.Call(ast.Name(head), arguments):
                return _FUNCTIONS[head](*map(self._formula, arguments))
        raise LookupError(tree)


def _symbol_in(size: Any) -> str | None:
    """The name of the symbol that a stored size is, if it is one."""
    text: str = size["as_expr"]["expr_str"] if "as_expr" in size else ""
    return text.split("'")[1] if text.startswith("Symbol('") else None


def example_of(size: Any) -> int | None:
    """What a stored size was in the traced run, unless it depends on data."""
    example: int | None = (size["as_expr"]["hint"] or {} if "as_expr" in size else size).get(
        "as_int"
    )
    return example
