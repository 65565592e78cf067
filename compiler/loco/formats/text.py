"""loco's own text form."""

import importlib
from typing import Any

from loco.errors import FormatError
from loco.files import InputFile
from loco.formats.registry import Format, Shapes, formats
from loco.ir import Dialect, Graph


class Text(Format):
    name = ".loco"
    suffixes = (".loco",)
    dialects = {"canonical": "loco.dialects.canonical"}  # noqa: RUF012

    def read(self, file: InputFile, inputs: Shapes, **options: Any) -> Graph:
        from loco import text

        for dialect in text.dialects_in(file.read().decode("utf-8-sig", errors="replace")):
            modules = (f.dialects[dialect] for f in formats() if dialect in f.dialects)
            if dialect not in Dialect.by_name and (module := next(modules, None)):
                importlib.import_module(module)
        graph = text.load(file)
        pulls = {pull.name: pull for pull in graph.inputs}
        for name, shape in inputs.items():
            if name not in pulls:
                names = ", ".join(map(str, pulls))
                raise FormatError(f"there is no input {name!r}; the inputs are {names}")
            pulls[name].shape = shape
        return graph


FORMAT = Text()
