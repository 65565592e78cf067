import subprocess
import sys

import pytest


@pytest.mark.parametrize("name", ["op_tables.py", "api_reference.py"])
def test_the_page_is_current(name, pytestconfig):
    # In a process of its own, since other tests add ops to the shipped dialects.
    script = pytestconfig.rootpath / "tools" / name
    check = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert (check.returncode, check.stderr) == (0, "")
