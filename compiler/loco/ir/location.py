"""Where a node came from."""

import os
import sys
import traceback
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Location(NamedTuple):
    """A place in a source file."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


def culprit(error: BaseException) -> Location | None:
    """The innermost line outside loco that an exception passed through."""
    lines = traceback.walk_tb(error.__traceback__)
    places = [Location(frame.f_code.co_filename, line) for frame, line in lines]
    return next((place for place in places[::-1] if not place.file.startswith(_PACKAGE)), None)


def caller() -> Location:
    """The innermost line of Python outside loco that is now running."""
    frame = sys._getframe(2)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame = frame.f_back
    return tuple.__new__(Location, (frame.f_code.co_filename, frame.f_lineno))
