"""Parses the command line, and turns every failure into a message and an exit code."""

import argparse
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from loco import GraphError, LocoError, ShapeError
from loco.cli import compare, convert, draw, explain, infer, opt, profile, show, simplify
from loco.cli.terminal import printable
from loco.garbage import collector_paused

_COMMANDS = {
    "infer": infer,
    "simplify": simplify,
    "compare": compare,
    "convert": convert,
    "profile": profile,
    "opt": opt,
    "explain": explain,
    "print": show,
    "draw": draw,
}
_MAX_ERRORS_SHOWN = 10
_ALLOCATIONS_PER_COLLECTION = 50_000  # classes and nodes all stay alive, so looking is wasted

INCONSISTENT, UNUSABLE, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # too slow to load for every run

        print(f"loco {version('loco-ir')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="loco",
        description="Exact symbolic shapes for ONNX, PyTorch, TFLite, Circle and .loco models.",
        epilog="Exit status: 1 for an inconsistent model, 2 for bad usage or an unreadable file.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


@collector_paused  # before the thread that shows progress starts
def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        arguments = _parser().parse_args(argv)
        with _exiting_on_signals():
            status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        _abandon_stdout()
        return BROKEN_PIPE
    except KeyboardInterrupt:
        return INTERRUPTED
    except ExceptionGroup as group:
        for error in group.exceptions[:_MAX_ERRORS_SHOWN]:
            _complain(error)
        if (hidden := len(group.exceptions) - _MAX_ERRORS_SHOWN) > 0:
            _complain(f"and {hidden} more")
        return INCONSISTENT
    except (ShapeError, GraphError) as error:
        _complain(error)
        return INCONSISTENT
    except (LocoError, ModuleNotFoundError) as error:
        _complain(error)
        return UNUSABLE
    except MemoryError:
        _complain("out of memory")
        return UNUSABLE
    except OSError as error:
        _complain(f"{error.filename or 'the output'}: {error.strerror or error}")
        if error.filename is None:
            _abandon_stdout()
        return UNUSABLE
    finally:
        gc.set_threshold(*thresholds)
    return status


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Leave by an exception when told to stop, so that no partial file stays behind."""
    is_main = threading.current_thread() is threading.main_thread()
    names = [name for name in ("SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
    numbers = [
        n for name in names if signal.getsignal(n := getattr(signal, name)) is signal.SIG_DFL
    ]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _complain(error: object) -> None:
    print("loco: error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)


def _abandon_stdout() -> None:
    """Keep Python from failing again when it flushes on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
