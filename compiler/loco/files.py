"""Writing a file so that it is never seen half written."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loco.errors import LocoError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield an empty temporary file beside `path`, which takes its place if the block succeeds.

    The temporary file has the same suffix. An existing file keeps its mode, a symlink is followed,
    and a device or pipe is yielded as it is.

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
        target = Path(os.path.realpath(given))
        temporary = target.with_name(f".loco-{os.urandom(8).hex()}{given.suffix}")
        temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        try:
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise LocoError(f"cannot write {given}: {error.strerror or error}") from error
