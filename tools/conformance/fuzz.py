"""The long mode of the differential test: random ONNX models against onnxruntime."""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "compiler/tests/dialects/onnx"))

from differential import outcomes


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
