"""The archives of `torch.export`."""

from typing import Any

from loco.errors import FormatError
from loco.files import InputFile
from loco.formats.registry import Format, Shapes
from loco.ir import Graph


class Torch(Format):
    name = "torch.export"
    suffixes = (".pt2",)
    dialects = dict.fromkeys(("torch",), "loco.dialects.torch")

    def read(self, file: InputFile, inputs: Shapes, **options: Any) -> Graph:
        from loco.dialects.torch import read_program

        try:
            return read_program(file.open(), inputs=inputs)
        except FormatError as error:
            raise FormatError(f"{file.path}: {error}") from None


FORMAT = Torch()
