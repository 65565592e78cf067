"""A line on the terminal that says what a long command is doing."""

import sys
import threading
import time
from types import TracebackType
from typing import Self

_PATIENCE = 1.0  # seconds before it first appears
_INTERVAL = 0.2


class Progress:
    """Shows `stage` and the time so far, while its block runs long and stderr is a terminal."""

    def __init__(self, stage: str) -> None:
        self.stage = stage
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._thread.start()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._finished.set()
        if self._thread.is_alive():
            self._thread.join()

    def _show(self) -> None:
        start, width = time.monotonic(), 0
        while not self._finished.wait(_INTERVAL if width else _PATIENCE):
            line = f"{self.stage} ({time.monotonic() - start:.0f} s)"
            width = max(width, len(line))
            print(f"\r{line:<{width}}", end="", file=sys.stderr, flush=True)
        if width:
            print(f"\r{'':<{width}}\r", end="", file=sys.stderr, flush=True)
