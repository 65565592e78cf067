"""Times every feature beside its fastest peer, in one run. It needs the `benchmark` extra.

Times are the least CPU time of several runs.
"""

import argparse
import importlib
import logging
import warnings
from pathlib import Path

SECTIONS = [
    *("inference", "weights", "simplify", "runtime", "archives", "tflite", "lowering", "building"),
    *("rewriting", "edits", "layouts", "commands", "scale", "passes", "text"),
]


def main():
    parser = argparse.ArgumentParser("python -m tools.benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)}")
    parser.add_argument(
        "--models", type=Path, action="append", default=[], help="a folder of your own models"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections).difference(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    for name in arguments.sections or SECTIONS:
        section = importlib.import_module(f"tools.benchmarks.{name}")
        print(f"{name}: {section.__doc__.splitlines()[0]}", flush=True)
        section.run(arguments.models)


if __name__ == "__main__":
    main()
