"""Start-up, and commands from start to finish."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.benchmarks.harness import process_cost, row
from tools.benchmarks.models import published

LOCO = [sys.executable, "-m", "loco.cli"]


def run(_):
    for code in ("numpy, networkx", "loco", "onnx", "loco.dialects.onnx"):
        row(f"import {code}", "s", process_cost([sys.executable, "-c", f"import {code}"], 5)[0])
    row("loco --help", "s", process_cost([*LOCO, "--help"], 5)[0])
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.onnx")
        for name, path in published().items():
            time, memory = process_cost([*LOCO, "infer", path, "-o", out])
            tool = ["-m", "onnxruntime.tools.symbolic_shape_infer", "--auto_merge", "--input", path]
            peer = {}
            with contextlib.suppress(subprocess.CalledProcessError):
                peer["ort"] = process_cost([sys.executable, *tool, "--output", out], 1)[0]
            row(f"infer -o, {name}", "s", time, **peer)
            copy = f"import onnx; onnx.save(onnx.load({str(path)!r}), {str(out)!r})"
            row(
                "  at its peak", "MB", memory, copying=process_cost([sys.executable, "-c", copy])[1]
            )
            for words in (["print"], ["profile"], ["simplify", "-o", out]):
                row(f"{words[0]}, {name}", "s", process_cost([*LOCO, *words, path], 1)[0])
