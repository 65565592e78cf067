"""Check `loco.layout.transfer` bit for bit against a folder of GraphEngine's test vectors.

Each .npz file holds `src` and `dst` as raw bits, `dtype`, `src_format`, `dst_format`, `groups`
and, for a transposition of unnamed axes, `perm`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from loco import LocoError
from loco.layout import Layout, transfer


def fault_in(path: Path) -> str:
    """What is wrong with loco's answer to one vector, in either direction, if anything."""
    with np.load(path) as vector:
        given, wanted = (vector[name].view(str(vector["dtype"])) for name in ("src", "dst"))
        source, target = str(vector["src_format"]), str(vector["dst_format"])
        groups = int(vector["groups"])
        if "perm" in vector:
            source = "NCDHWGOIM"[: given.ndim]
            target = "".join(source[axis] for axis in vector["perm"])
    try:
        if Layout.of(source).is_blocked:
            result = transfer(given, source, target, shape=wanted.shape, groups=groups)
        else:
            result = transfer(given, source, target, groups=groups)
            back = transfer(result, target, source, shape=given.shape, groups=groups)
            if back.tobytes() != given.tobytes():
                return "the way back differs"
    except LocoError as error:
        return str(error)
    if (result.shape, result.dtype) != (wanted.shape, wanted.dtype):
        return f"got {result.dtype}{list(result.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    return "" if result.tobytes() == wanted.tobytes() else "the bits differ"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    paths = sorted(folder.glob("*.npz"))
    if not paths:
        parser.error(f"{folder} holds no .npz files")
    faults = [f"{path.name}: {fault}" for path in paths if (fault := fault_in(path))]
    print(*faults, f"{len(paths) - len(faults)} of {len(paths)} vectors match", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
