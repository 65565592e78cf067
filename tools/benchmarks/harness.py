"""The one clock, and how results are shown."""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time


def timed(function, *arguments, clock=time.process_time):
    """One call's result, and its seconds."""
    start = clock()
    result = function(*arguments)
    return result, clock() - start


def seconds(function, prepare=tuple, repeats=3, clock=time.process_time):
    """The least time of several calls, each on fresh arguments from `prepare`."""
    times = []
    for _ in range(repeats):
        arguments = prepare()
        gc.collect()
        times.append(timed(function, *arguments, clock=clock)[1])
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
    """Show a cost beside the peers', and return the least of theirs over ours."""
    others = ", ".join(f"{name} {value:.4g}" for name, value in theirs.items())
    ratio = min(theirs.values()) / ours if theirs else None
    shown = f"{ratio:6.2f}x" if ratio else ""
    print(f"  {label:38}{ours:9.4g} {unit:8}{shown}  {others}", flush=True)
    return ratio


def summary(ratios, label="all"):
    if ratios := list(filter(None, ratios)):
        mean = statistics.geometric_mean(ratios)
        print(f"  {label}: geometric mean {mean:.2f}x of {len(ratios)}, worst {min(ratios):.2f}x")


def growth(label, function, prepare, size):
    """Show the time at a size, against that at a tenth of it."""
    small = seconds(function, lambda: (prepare(size // 10),))
    large = seconds(function, lambda: (prepare(size),), repeats=1 if small > 0.2 else 2)
    print(f"  {label:38}{large:9.3f} s at {size:,}; {large / small:.1f} times a tenth", flush=True)
