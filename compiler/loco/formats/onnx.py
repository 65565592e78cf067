"""ONNX files, binary or in one of ONNX's text formats."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from loco.files import InputFile
from loco.formats.registry import Format, Shapes
from loco.ir import Graph

if TYPE_CHECKING:
    from onnx import ModelProto


class Onnx(Format):
    name = "ONNX"
    suffixes = (
        *(".onnx", ".pb", ".onnxtxt", ".onnxtext", ".json", ".onnxjson"),
        *(".textproto", ".txtpb", ".prototxt", ".pbtxt"),
    )
    options = ("constant_initializers",)
    dialects = dict.fromkeys(
        (
            *("onnx", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training"),
            *("com.microsoft", "com.microsoft.nchwc"),
        ),
        "loco.dialects.onnx",
    )

    def proto(self, file: InputFile) -> "ModelProto":
        """The file's content, which every graph that is read from it shares."""
        from loco.dialects.onnx.model_files import parse_model

        return file.parsed(parse_model)

    def read(self, file: InputFile, inputs: Shapes, **options: Any) -> Graph:
        from loco.dialects.onnx import read_model

        return read_model(self.proto(file), inputs=inputs, folder=file.path, **options)

    def data_files(self, file: InputFile) -> list[Path]:
        from loco.dialects.onnx.model_files import data_files

        return list(data_files(self.proto(file), file.path).values())


FORMAT = Onnx()
