"""What a format provides, and how the one for a file is found."""

import abc
import functools
import importlib
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from loco.errors import FormatError, LocoError
from loco.files import InputFile, PathLike
from loco.ir import Graph
from loco.symbolic import DimLike

ENTRY_POINT_GROUP = "loco.formats"
Shapes = Mapping[str, Sequence[DimLike]]


class Format(abc.ABC):
    """One kind of model file. Import its dialect inside the methods, so that it loads on demand.

    Make it known with `register`, or with an entry point in the group `loco.formats`.
    """

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    """In lower case, with the dot."""
    options: ClassVar[tuple[str, ...]] = ()
    """The keywords that `read` takes."""
    dialects: ClassVar[Mapping[str, str]] = {}
    """The module that defines each of its dialects, for `.loco` files that use them."""

    @abc.abstractmethod
    def read(self, file: InputFile, inputs: Shapes, **options: Any) -> Graph:
        """The file's graph, in which `inputs` replace the stored shapes of those inputs."""

    def data_files(self, file: InputFile) -> list[Path]:
        """The other files that the model needs, which no output may replace."""
        return []


_registered: list[Format] = []


def register(format_: Format) -> None:
    """Have `load` and the command use a format, ahead of any other with its suffixes."""
    _registered.insert(0, format_)


def formats() -> Iterator[Format]:
    """Every format, in order of precedence."""
    yield from _registered
    yield from _shipped()
    yield from _installed()  # last, since looking for them takes longer than reading a small model


@functools.cache
def _shipped() -> list[Format]:
    names = [info.name for info in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = [importlib.import_module(f"{__package__}.{name}") for name in names]
    return [module.FORMAT for module in modules if hasattr(module, "FORMAT")]


@functools.cache
def _installed() -> list[Format]:
    from importlib.metadata import entry_points

    found = []
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            target = point.load()
            found.append(target() if isinstance(target, type) else target)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise LocoError(f"the format {point.name!r} failed to load: {reason}") from error
    return found


def claimant(path: PathLike) -> Format | None:
    """The format that has the suffix of `path`, if one does."""
    suffix = Path(path).suffix.lower()
    return next((format_ for format_ in formats() if suffix in format_.suffixes), None)


def format_for(path: PathLike) -> Format:
    """The format as which a file is read: the one that has its suffix, or else ONNX."""
    return claimant(path) or format_for("model.onnx")


def load(path: PathLike | InputFile, *, inputs: Shapes | None = None, **options: Any) -> Graph:
    """The graph of a model in any registered format. Its values keep the file's names.

    Args:
        inputs: Shapes to use instead of the stored ones, by input name.
        options: Those of the format: `constant_initializers` for ONNX, `signature` for TFLite.

    Raises:
        FormatError: If the file cannot be read.
    """
    file = path if isinstance(path, InputFile) else InputFile(path)
    format_ = format_for(file.path)
    if foreign := sorted(options.keys() - set(format_.options)):
        raise FormatError(f"{foreign[0]} does not apply to {format_.name} models")
    try:
        return format_.read(file, inputs or {}, **options)
    except OSError as error:
        raise FormatError(f"{file.path}: {error.strerror or error}") from None
