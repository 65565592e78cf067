"""Where a node came from."""

import os
import sys
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Location(NamedTuple):
    """A place in a source file."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


def caller() -> Location:
    """The innermost line of Python outside loco that is now running."""
    frame = sys._getframe(2)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame = frame.f_back
    return tuple.__new__(Location, (frame.f_code.co_filename, frame.f_lineno))
