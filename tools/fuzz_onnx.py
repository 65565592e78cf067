#!/usr/bin/env python3
"""The long mode of the differential test: random ONNX models against two runtimes."""

import argparse
import random
import sys
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "compiler/tests/dialects/onnx"))

import onnx
from checking import faults
from random_models import random_model, valid_runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000, help="how many models")
    parser.add_argument("--show", action="store_true", help="print each model that fails")
    arguments = parser.parse_args()
    failures = run_count = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        model, sizes = random_model(random.Random(seed))
        runs = list(valid_runs(model, sizes))
        run_count += len(runs)
        try:
            found = faults(model, runs)
        except Exception:
            found = [traceback.format_exc(-4)]
        if found:
            failures += 1
            print(f"seed {seed}: {found[0]}", flush=True)
            if arguments.show:
                print(onnx.printer.to_text(model))
    print(f"{arguments.count} models, {run_count} valid runs, {failures} models with a fault")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
