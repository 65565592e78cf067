import subprocess
import sys


def test_the_op_tables_are_current(pytestconfig):
    # In a process of its own, since other tests add ops to the shipped dialects.
    script = pytestconfig.rootpath / "tools" / "op_tables.py"
    check = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert (check.returncode, check.stderr) == (0, "")
