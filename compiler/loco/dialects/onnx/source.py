"""What ties a graph to the model that it was read from."""

from pathlib import Path

import attrs
from onnx import FunctionProto, GraphProto, ModelProto


@attrs.frozen
class Source:
    """The annotation of each graph and region that the reader makes.

    Attributes:
        proto: The graph, or the function if this is the body of a call.
        model: The model that it belongs to.
        folder: The model's folder or path, for its external data, if that was given.
        is_in_function: Whether the proto is, or lies inside, a function that other calls share.
    """

    proto: GraphProto | FunctionProto
    model: ModelProto
    folder: Path | None
    is_in_function: bool
