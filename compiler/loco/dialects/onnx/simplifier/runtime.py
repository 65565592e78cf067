"""onnxruntime in a process of its own, because it does not survive some empty inputs."""

import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from onnx import ModelProto

try:
    import onnxruntime
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "checking a model needs the check extra: pip install 'loco-ir[check]'", name=error.name
    ) from error

_FATAL_ONLY = 4
_sessions: dict[str, Any] = {}  # in the worker


class RuntimeFailure(Exception):  # noqa: N818 - an outcome of a trial, which the caller reports
    """onnxruntime refused a model or a run, or died of it."""


class Runtime:
    """Holds sessions by name. After a crash it holds none, and can be used again."""

    def __init__(self) -> None:
        self.loaded: set[str] = set()
        self._worker: ProcessPoolExecutor | None = None

    def load(self, name: str, model: ModelProto, folder: Path, *, optimise: bool = False) -> None:
        """Make a session, replacing any of that name. `folder` has the external data."""
        self._call(_load, name, model.SerializeToString(), folder.absolute(), optimise)
        self.loaded.add(name)

    def run(self, name: str, feeds: dict[str, Any]) -> list[Any]:
        """The outputs of a loaded model."""
        return list(self._call(_run, name, feeds))

    def close(self) -> None:
        """End the worker."""
        if self._worker is not None:
            self._worker.shutdown()
        self._worker, self.loaded = None, set()

    def _call(self, function: Any, *arguments: Any) -> Any:
        if self._worker is None:
            quietly = signal.SIGINT, signal.SIG_IGN  # Ctrl-C is the parent's to report
            context = multiprocessing.get_context("spawn")
            self._worker = ProcessPoolExecutor(1, context, signal.signal, quietly)
        try:
            return self._worker.submit(_guarded, function, *arguments).result()
        except BrokenProcessPool:
            self.close()
            raise RuntimeFailure("onnxruntime crashed") from None


def _guarded(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # onnxruntime's errors have no common base, and do not pickle
        raise RuntimeFailure(str(error).strip()) from None


def _load(name: str, content: bytes, folder: Path, optimise: bool) -> None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Fusions depend on the graph's form and round differently, which would blur the comparison.
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(folder)
    )
    _sessions[name] = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def _run(name: str, feeds: dict[str, Any]) -> Any:
    return _sessions[name].run(None, feeds)
