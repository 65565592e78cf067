"""Write the op tables in docs/ops/ from the classes of every dialect that loco ships.

Usage: python tools/op_tables.py [--check]
"""

import importlib
import inspect
import pkgutil
import sys
from pathlib import Path

import attrs

import loco
import loco.dialects
from loco.ir import Field
from loco.text.spelling import Speller
from loco.text.syntax import vocabulary

FOLDER = Path(__file__).parents[1] / "docs" / "ops"
LEGEND = """\
`tools/op_tables.py` generates this page from the classes.

An operand is optional if it ends in `?`, and a sequence if it ends in `...`. A field in braces is a
region. An attribute is shown with its default, if it has one. The meaning of an op is a kernel, an
expansion into other ops, or both. With either it can be folded and interpreted, and inference
follows its small values. With an expansion it can be lowered. Each may decline some nodes.
"""


def shipped_dialects() -> list[loco.Dialect]:
    for module in pkgutil.walk_packages(loco.dialects.__path__, "loco.dialects."):
        importlib.import_module(module.name)
    return [
        dialect
        for _, dialect in sorted(loco.Dialect.by_name.items())
        if any(
            cls.__module__.startswith(("loco.dialects.", "loco.ir."))
            for cls in dialect.ops.values()
        )
    ]


def spelt(cls: type[loco.Node], field: Field) -> str:
    if field.role == "region":
        return f"{{{field.name}}}"
    if field.role != "attribute":
        return field.name + {"optional": "?", "variadic": "..."}.get(field.role, "")
    if field.default is attrs.NOTHING:
        return field.name
    return f"{field.name}={Speller(whole=False).value(field.default, vocabulary(cls))}"


def summary(cls: type[loco.Node]) -> str:
    """The first paragraph of the class's own docstring."""
    paragraph = inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0]
    return " ".join(paragraph.split())


def row(cls: type[loco.Node]) -> str:
    parameters = inspect.signature(cls).parameters.values()
    by_keyword = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}

    def listed(*roles: str) -> str:
        fields = sorted(cls.schema.fields, key=lambda field: field.name in by_keyword)
        texts = [spelt(cls, field) for field in fields if field.role in roles]
        return f"`{', '.join(texts)}`" if texts else ""

    is_fixed = inspect.getattr_static(cls, "result_count") is vars(loco.Node)["result_count"]
    meanings = {"kernel": cls.schema.has_kernel, "expansion": cls.schema.has_expansion}
    cells = [
        f"`{cls.__name__}`",
        listed("operand", "optional", "variadic", "region"),
        listed("attribute"),
        str(cls.schema.result_count) if is_fixed else "varies",
        ", ".join(name for name, has in meanings.items() if has),
        summary(cls),
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page(dialect: loco.Dialect) -> str:
    head = ["| Op | Operands | Attributes | Results | Meaning | Notes |", "|---" * 6 + "|"]
    rows = [row(cls) for _, cls in sorted(dialect.ops.items())]
    return "\n".join([f"# The ops of `{dialect.name}`\n", LEGEND, *head, *rows, ""])


def pages() -> dict[str, str]:
    """The text of each file, by name."""
    dialects = shipped_dialects()
    index = ["# Ops\n", "| Dialect | Ops |", "|---|---|"]
    index += [f"| [`{d.name}`]({d.name}.md) | {len(d.ops)} |" for d in dialects]
    return {"README.md": "\n".join([*index, ""]), **{f"{d.name}.md": page(d) for d in dialects}}


def main(arguments: list[str]) -> int | str | None:
    if arguments not in ([], ["--check"]):
        return __doc__
    wanted = pages()
    found = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.md")}
    stale = sorted(name for name in wanted | found if wanted.get(name) != found.get(name))
    if arguments:
        return f"{', '.join(stale)}: out of date; run tools/op_tables.py" if stale else 0
    FOLDER.mkdir(exist_ok=True)
    for name in stale:
        if name in wanted:
            (FOLDER / name).write_text(wanted[name], encoding="utf-8", newline="\n")
        else:
            (FOLDER / name).unlink()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
