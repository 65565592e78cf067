"""Lowering and profiling ONNX models, for each node of the file."""

import statistics

from tools.benchmarks.harness import row, seconds
from tools.benchmarks.models import exported

import loco
from loco.passes import lower
from loco.profiling import Profile


def run(folders):
    for name, job in {
        "lower": lower,
        "profile": lambda graph: Profile(graph).plan().arena_bytes,
    }.items():
        costs = [
            1e6 * seconds(job, lambda p=path: [loco.formats.load(p)]) / len(loco.formats.load(path))
            for path in exported(folders)
        ]
        row(f"{name}, the median model", "µs", statistics.median(costs))
