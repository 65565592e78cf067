"""TFLite and Circle files."""

from typing import Any

from loco.errors import FormatError
from loco.files import InputFile
from loco.formats.registry import Format, Shapes
from loco.ir import Graph


class TFLite(Format):
    name = "TFLite and Circle"
    suffixes = (".tflite", ".lite", ".circle")
    options = ("signature",)
    dialects = dict.fromkeys(("tflite", "circle"), "loco.dialects.tflite")

    def read(self, file: InputFile, inputs: Shapes, **options: Any) -> Graph:
        from loco.dialects.tflite import read_model

        try:
            return read_model(file.read(), inputs=inputs, **options)
        except FormatError as error:
            raise FormatError(f"{file.path}: {error}") from None


FORMAT = TFLite()
