"""A format from outside serves the command, with no edit to loco."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

MODULE = """
import loco


class Sizes(loco.formats.Format):
    name, suffixes = "sizes", (".sizes",)

    def read(self, file, inputs):
        b = loco.Builder()
        x = b.input("x", loco.float32, inputs.get("x", file.path.read_text().split()))
        b.output("y", b.concat([x, x]))
        return b.graph
"""


@pytest.mark.parametrize("way", ["entry point", "register"])
def test_a_new_format(tmp_path, way):
    (tmp_path / "model.SIZES").write_text("rows")
    command = [sys.executable, "-c", "from loco.cli import main; main()", "infer", "model.SIZES"]
    if way == "register":
        (tmp_path / "sizes.py").write_text(MODULE + "loco.formats.register(Sizes())")
        command += ["--plugin", "sizes.py"]
    else:
        (tmp_path / "sizes.py").write_text(MODULE)
        (info := tmp_path / "sizes-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: sizes\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[loco.formats]\nsizes = sizes:Sizes\n")
    paths = os.pathsep.join(map(str, [tmp_path, Path(__file__).parents[1]]))
    environment = {**os.environ, "PYTHONPATH": paths}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "float32[2*rows]" in result.stdout, result.stderr
