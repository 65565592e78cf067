"""What the fields of a serialised node say: its op, its place in the source, and its values."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from loco import Location
from loco.dialects.torch.arguments import Kind
from loco.dialects.torch.base import short_name

SYMBOLIC: dict[str, Kind] = {"as_sym_int": "int", "as_sym_float": "float", "as_sym_bool": "bool"}
LISTS = {
    **{f"{kind}s": kind for kind in (*SYMBOLIC, "as_tensor", "as_optional_tensor", "as_float")},
    "as_nested_tensors": "as_tensors",
    "as_int_lists": "as_ints",
    "as_float_lists": "as_floats",
}
_FRAME = re.compile(r'^\s*File "(.*)", line (\d+)', re.MULTILINE)
_NOT_THE_USERS = re.compile(r"^<|(^|[/\\])torch[/\\]")


class Target(NamedTuple):
    """What the name of an op says."""

    name: str
    stem: str
    functional: str
    written: str | None = None
    """The argument to which it writes, or "" for the first."""

    @property
    def is_in_place(self) -> bool:
        return self.written is not None


@functools.lru_cache(maxsize=4096)
def parsed_target(target: str) -> Target:
    """The parts of a name such as `torch.ops.aten.add_.Tensor`."""
    name = short_name(target)
    stem, dot, overload = name.partition(".")
    is_augmented = re.fullmatch("__i(and|or|xor|lshift|rshift)__", stem)
    if is_augmented or (stem.endswith("_") and not stem.endswith("__")):
        stem = f"__{stem[3:]}" if is_augmented else stem[:-1]
        return Target(name, stem, f"{stem}{dot}{overload}", "")
    if overload == "out" or overload.endswith("_out"):
        return Target(name, stem, f"{stem}.{overload[:-4]}".rstrip("."), "out")
    return Target(name, stem, name)


@functools.lru_cache(maxsize=4096)
def location_in(trace: str) -> Location | None:
    """The innermost line of a stack trace that is not torch's own."""
    frames = [frame for frame in _FRAME.findall(trace) if not _NOT_THE_USERS.search(frame[0])]
    return Location(frames[-1][0], int(frames[-1][1])) if frames else None


@functools.lru_cache(maxsize=4096)
def module_path_in(stack: str) -> str:
    """The path of the innermost module. Each entry is a key, a path and a class."""
    return [*stack.rpartition(";")[2].split(","), ""][1]


def names_in(arguments: Sequence[Any]) -> list[tuple[str | None, Kind]]:
    """The name and kind of each value among some serialised inputs or outputs."""
    names: list[tuple[str | None, Kind]] = []
    for argument in arguments:
        [(kind, content)] = argument.items()
        if kind == "as_tensor":
            names.append((content["name"], "tensor"))
        elif kind in LISTS:
            names += names_in([{LISTS[kind]: item} for item in content])
        elif kind in SYMBOLIC:
            names.append((content.get("as_name"), SYMBOLIC[kind]))
        else:
            names.append((None, "tensor"))
    return names
