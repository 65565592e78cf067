"""Times every feature beside its fastest peer, in one run.

It needs the `benchmark` extra. By default it exports its own models with torch and downloads three
published ones from huggingface.co. Times are the least CPU time of several runs.
"""

import argparse
import gc
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import onnx
import peers
import scoreboard
from exports import export_models

from loco.dialects.onnx import infer_shapes

PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
LOCO = [sys.executable, "-m", "loco.cli"]


def seconds(function, prepare=lambda: (), repeats=3):
    times = []
    for _ in range(repeats):
        arguments = prepare()
        gc.collect()
        start = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - start)
        del result
    return min(times)


def process_cost(command, repeats=3):
    """The CPU seconds and the peak megabytes of a command."""
    # A child starts with its parent's peak, so a small process launches it.
    launcher = (
        "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=-3, stderr=-3);"
        "_, status, usage = os.wait4(child.pid, 0);"
        "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024); sys.exit(bool(status))"
    )
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    arguments = [sys.executable, "-c", launcher, *map(str, command)]
    with tempfile.TemporaryDirectory() as folder:  # onnxruntime's tool drops files where it fails
        options = {"env": environment, "cwd": folder}
        runs = [subprocess.check_output(arguments, **options).split() for _ in range(repeats)]
    return [min(map(float, column)) for column in zip(*runs, strict=True)]


def row(label, unit, ours, **theirs):
    others = ", ".join(f"{name} {value:.4g}" for name, value in theirs.items())
    ratio = f"{min(theirs.values()) / ours:6.2f}x" if theirs else ""
    print(f"  {label:34}{ours:9.4g} {unit:8}{ratio}  {others}", flush=True)


def inference(models, _):
    """infer_shapes, cold, against the faster symbolic peer"""
    tools = {name: scoreboard.TOOLS[name]() for name in ("loco", "ort", "osi")}
    for infer in tools.values():
        infer(onnx.parser.parse_model(scoreboard.WARM_UP))
    ratios = []
    for path in models():
        case = (
            path.stem,
            onnx.load(path, load_external_data=False),
            {"runs": [], "source": path.name},
        )
        results = {
            name: scoreboard.measure(name, infer, case, 3, 20) for name, infer in tools.items()
        }
        times = {name: 1e3 * r["seconds"] for name, r in results.items() if "seconds" in r}
        ours = times.pop("loco")
        row(f"{path.stem} ({len(case[1].graph.node)} nodes)", "ms", ours, **times)
        ratios += [min(times.values()) / ours] if times else []
    print(f"  geometric mean {statistics.geometric_mean(ratios):.1f}x, worst {min(ratios):.1f}x")


def weights(_, published):
    """infer_shapes on models with their weights, against onnx's C++"""
    for name, path in published().items():
        load = lambda path=path: (onnx.load(path),)  # noqa: E731
        theirs = seconds(
            lambda model: onnx.shape_inference.infer_shapes(model, data_prop=True), load
        )
        row(name, "ms", 1e3 * seconds(infer_shapes, load), onnx=1e3 * theirs)


def building(*_):
    """Graphs in Python, for each node"""
    for count in (300, 30_000):
        for job, makers in peers.JOBS.items():
            costs = {
                name: 1e6
                / count
                * seconds(run, lambda prepare=prepare, count=count: (prepare(count),))
                for name, (prepare, run) in makers.items()
            }
            row(f"{job}, {count} nodes", "µs", costs.pop("loco"), **costs)
    sizes = {}
    for name, build in peers.HELD_IN_MEMORY.items():
        build(30)
        tracemalloc.start()
        graph = build(30_000)
        gc.collect()
        sizes[name] = tracemalloc.get_traced_memory()[0] / 30_000
        tracemalloc.stop()
        del graph
    row("memory (loco's is inferred)", "bytes", sizes.pop("loco"), **sizes)


def startup(*_):
    """Start-up, beyond that of numpy and networkx, although loco loads networkx only on demand"""
    base, _ = process_cost([sys.executable, "-c", "import numpy, networkx"], 9)
    row("import numpy, networkx", "s", base)
    for code in ("import loco", "import loco, networkx"):
        row(code, "s more", process_cost([sys.executable, "-c", code], 9)[0] - base)
    row("loco --help", "s more", process_cost([*LOCO, "--help"], 9)[0] - base)


def command(_, published):
    """The command, from start to finish"""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.onnx")
        for name, path in published().items():
            ours = process_cost([*LOCO, "infer", path, "-o", out])
            copy = f"import onnx; onnx.save(onnx.load({str(path)!r}), {str(out)!r})"
            tool = ["-m", "onnxruntime.tools.symbolic_shape_infer", "--auto_merge", "--input", path]
            try:
                peer = {"ort": process_cost([sys.executable, *tool, "--output", out], 1)[0]}
            except subprocess.CalledProcessError:
                peer = {}
            row(f"infer -o, {name}", "s", ours[0], **peer)
            row(
                "  at its peak",
                "MB",
                ours[1],
                load_and_save=process_cost([sys.executable, "-c", copy])[1],
            )
            tensor = onnx.load(path).graph.output[0].name
            for words in (["explain", path, tensor], ["print", path], ["draw", path]):
                row(f"{words[0]}, {name}", "s", process_cost([*LOCO, *words], 1)[0])


def script(name, arguments=lambda _: ()):
    def run(_, published):
        path = Path(__file__).with_name(name)
        subprocess.run([sys.executable, path, *arguments(published)], check=False)

    run.__doc__ = name
    return run


SECTIONS = {
    "inference": inference,
    "weights": weights,
    "building": building,
    "startup": startup,
    "command": command,
    "edits": script("time_edits.py"),
    "passes": script("benchmark_passes.py"),
    "interpreter": script("check_interpreter.py", lambda found: ["--minilm", found()["minilm"]]),
    "simplify": script("benchmark_simplify.py", lambda found: [*found().values(), "--check"]),
    "layouts": script("benchmark_layouts.py"),
    "tflite": script("benchmark_tflite.py"),
    "scale": script("scale.py"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)}")
    parser.add_argument("--models", type=Path, help="a folder of .onnx files to infer instead")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"there is no section {min(unknown)}")
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")

    with tempfile.TemporaryDirectory() as folder:

        def models():
            return sorted((arguments.models or export_models(Path(folder))).glob("*.onnx"))

        def published():
            from huggingface_hub import hf_hub_download

            paths = {name: Path(folder, "published", f"{name}.onnx") for name in PUBLISHED}
            for name, path in paths.items():
                if not path.exists():
                    path.parent.mkdir(exist_ok=True)
                    path.write_bytes(Path(hf_hub_download(*PUBLISHED[name])).read_bytes())
            return paths

        for name in arguments.sections or SECTIONS:
            print(f"{name}: {SECTIONS[name].__doc__}", flush=True)
            SECTIONS[name](models, published)


if __name__ == "__main__":
    main()
