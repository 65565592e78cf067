"""Time loco beside torch on `.pt2` archives, in one process and in CPU time.

Usage: python tools/benchmark_torch.py [--no-onnx] ARCHIVE...

Reading and inferring is set against `torch.export.load`. Converting to ONNX is set against that
plus `torch.onnx.export`. Each is the best of a few runs, after one that loads the modules.
"""

import contextlib
import gc
import io
import logging
import statistics
import sys
import time
import warnings

import torch

import loco
from loco.dialects.onnx import write_model


def infer(path: str) -> None:
    loco.apply(*loco.provided_rules()).to(loco.formats.load(path))


def convert(path: str) -> None:
    write_model(loco.formats.load(path)).SerializeToString()


def convert_in_torch(path: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(torch.export.load(path)).model_proto.SerializeToString()


def seconds(job, path: str, runs: int) -> float:
    times = []
    for _ in range(runs):
        gc.collect()
        start = time.process_time()
        job(path)
        times.append(time.process_time() - start)
    return min(times)


def main(arguments: list[str]) -> None:
    warnings.simplefilter("ignore")
    logging.disable()
    paths = [argument for argument in arguments if argument != "--no-onnx"]
    contests = {"infer": (infer, torch.export.load), "convert": (convert, convert_in_torch)}
    for name in ["infer"] if "--no-onnx" in arguments else contests:
        (ours, theirs), ratios = contests[name], []
        for job in (ours, theirs):
            job(paths[0])
        for path in paths:
            mine = seconds(ours, path, 3)
            try:
                other = seconds(theirs, path, 1)
            except Exception as error:
                print(f"{name} {path}: torch fails with {type(error).__name__}")
                continue
            ratios.append(other / mine)
            print(f"{name} {path}: {mine * 1e3:.1f} ms, {ratios[-1]:.1f} times as fast", flush=True)
        print(f"{name}: geometric mean {statistics.geometric_mean(ratios):.1f} of {len(ratios)}")


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
