"""Writes docs/api.md from the docstrings. With --check it only says whether that is current."""

import importlib
import inspect
import re
import sys
from pathlib import Path

import loco

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MODULES = [
    *("loco", "loco.formats", "loco.symbolic", "loco.rewrite", "loco.passes", "loco.profiling"),
    *("loco.interpreter", "loco.text", "loco.layout", "loco.shapes", "loco.testing"),
    *("loco.dialects.onnx", "loco.dialects.tflite", "loco.dialects.torch"),
]
HEAD = """# API reference

`tools/api_reference.py` generates this page from the docstrings. A name is listed under the first
module that exports it. The [op tables](ops/README.md) have the ops.
"""


def call(name, function):
    """The name with its parameters. Types are left to the annotations, and defaults are marked."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # an exception's, which is built in
        return name
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    words = [
        stars.get(each.kind, "") + each.name + "=..." * (each.default is not each.empty)
        for each in parameters
        if each.name not in ("self", "cls")
    ]
    return f"{name}({', '.join(words)})"


def prose(docstring):
    """Sections such as `Args:` become lists."""
    text = re.sub(r"\n {8}(?=\S)", " ", inspect.cleandoc(docstring))
    head, *sections = re.split(r"(?m)^(?=(?:Args|Attributes|Raises|Returns):$)", text)
    lists = [re.sub(r"(?m)^    ([\w, *]+): ", r"- `\1`: ", section) for section in sections]
    return head + "".join(section.replace(":\n", ":\n\n", 1) for section in lists)


def members(cls):
    """Its public methods and properties, and those of bases that are not exported themselves."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith("loco.")]
    own = [base for base in bases if base is cls or base.__name__ not in loco.__all__]
    found = {name: member for base in reversed(own) for name, member in vars(base).items()}
    for name, member in sorted(found.items()):
        getter = getattr(member, "fget", None) or getattr(member, "func", None)
        function = getter or getattr(member, "__func__", member)
        if not name.startswith("_") and inspect.isfunction(function) and function.__doc__:
            summary = " ".join(function.__doc__.split("\n\n")[0].split())
            yield f"- `{name if getter else call(name, function)}`: {summary}"


def entries(module, seen):
    for name in sorted(module.__all__, key=lambda name: (name.lower(), name)):
        thing = getattr(module, name)
        is_class = inspect.isclass(thing)
        if not (is_class or inspect.isfunction(thing)) or thing in seen or not thing.__doc__:
            continue
        seen.add(thing)
        if thing.__module__.startswith("loco.") and not hasattr(thing, "dialect"):
            yield f"### `{name if is_class else call(name, thing)}`\n\n{prose(thing.__doc__)}\n"
            if is_class and inspect.isfunction(vars(thing).get("__init__")):
                yield f"Made by `{call(name, thing.__init__)}`.\n"
            if is_class and (rows := list(members(thing))):
                yield "\n".join([*rows, ""])


def page():
    parts, seen = [HEAD], set()
    for module in map(importlib.import_module, MODULES):
        parts += [f"## `{module.__name__}`\n", *entries(module, seen)]
    return "\n".join(parts)


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page(), encoding="utf-8", newline="\n")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/api.md is out of date; run tools/api_reference.py")
