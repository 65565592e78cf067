#!/usr/bin/env python3
"""The long mode of the differential test: random ONNX models against onnxruntime."""

import argparse
import multiprocessing
import sys
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "compiler/tests/dialects/onnx"))

import onnx
from differential import Trial

PATIENCE = 120  # seconds for one model


def work(seeds, show, sender):
    for seed in seeds:
        sender.send((seed, "building", None))
        trial = Trial(seed)
        sender.send((seed, "checking", None))
        try:
            fault = next(trial.faults(), None)
        except Exception:
            fault = traceback.format_exc(-4)
        if fault and show:
            fault += "\n" + onnx.printer.to_text(trial.exported)
        sender.send((seed, "failed" if fault else "passed", fault))


def outcomes(seeds, show):
    """A verdict for each seed, from a process that onnxruntime is free to crash."""
    while seeds:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=work, args=(seeds, show, sender))
        child.start()
        sender.close()
        seed, stage = seeds[0], "building"
        try:
            while receiver.poll(PATIENCE):
                seed, stage, fault = receiver.recv()
                if stage in ("passed", "failed"):
                    yield seed, stage, fault
        except EOFError:
            pass
        child.kill()
        child.join()
        if stage == "building":
            yield seed, "crashed onnxruntime without loco", None
        elif stage == "checking":
            yield seed, "failed", "it crashed or hung"
        seeds = seeds[seeds.index(seed) + 1 :]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000, help="how many models")
    parser.add_argument("--show", action="store_true", help="print each model that fails")
    arguments = parser.parse_args()
    totals = Counter()
    seeds = range(arguments.first, arguments.first + arguments.count)
    for seed, verdict, fault in outcomes(seeds, arguments.show):
        totals[verdict] += 1
        if fault:
            print(f"seed {seed}: {fault}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in totals.items()))
    return bool(totals["failed"])


if __name__ == "__main__":
    sys.exit(main())
