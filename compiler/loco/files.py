"""Reading a model's file once, and writing a file so that it is never seen half written."""

import contextlib
import errno
import io
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from loco.errors import LocoError

T = TypeVar("T")
PathLike = str | os.PathLike[str]

BLOB_FOLDER = "blobs"
"""Where the Hugging Face cache keeps each file, named by its hash and shared between models."""


class InputFile:
    """A file that can be read any number of times, even if it is a pipe."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._drained: bytes | None = None
        self._parsed: dict[object, Any] = {}

    def open(self) -> BinaryIO:
        """A stream from the start of the file."""
        if self.path.is_file():
            return self.path.open("rb")
        if self._drained is None:
            self._drained = self.path.read_bytes()
        return io.BytesIO(self._drained)

    def read(self) -> bytes:
        """The whole content."""
        with self.open() as stream:
            return stream.read()

    def parsed(self, parse: Callable[["InputFile"], T]) -> T:
        """`parse(self)`, which runs only once."""
        if parse not in self._parsed:
            self._parsed[parse] = parse(self)
        result: T = self._parsed[parse]
        return result


def destination(path: PathLike) -> Path:
    """The file that writing to `path` replaces: a link is followed, unless it leads to a blob."""
    given, real = Path(path), Path(os.path.realpath(path))
    if given.is_symlink() and real.parent.name == BLOB_FOLDER:
        return Path(os.path.realpath(given.parent), given.name)
    return real


def is_same_file(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, or would if it existed."""
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield an empty temporary file, which takes the place of `path` if the block succeeds.

    The temporary file has the same suffix, and lies beside the `destination`. An existing file
    keeps its mode and owner, and a device or pipe is yielded as it is.

    Raises:
        LocoError: For an `OSError`, naming `path`.
    """
    given = Path(path)
    try:
        if given.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if given.exists() and not given.is_file():
            yield given
            return
        target = destination(given)
        temporary = target.with_name(f".loco-{os.urandom(8).hex()}{given.suffix}")
        try:
            temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            yield temporary
            if target.exists():
                _copy_owner(target, temporary)
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise LocoError(f"cannot write {given}: {error.strerror or error}") from error


def _copy_owner(source: Path, target: Path) -> None:
    """As far as this user may: anyone can keep a group that they are in."""
    status = source.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
        with contextlib.suppress(OSError):
            os.chown(target, *owner)
