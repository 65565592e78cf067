import os
import stat

import pytest

from loco import LocoError
from loco.files import replacing


def write(path, text):
    with replacing(path) as temporary:
        assert temporary.suffix == path.suffix
        temporary.write_text(text)


def test_a_new_file_gets_the_usual_mode(tmp_path):
    write(tmp_path / "new.txt", "new")
    (tmp_path / "plain.txt").write_text("new")
    assert len({(path.read_text(), path.stat().st_mode) for path in tmp_path.iterdir()}) == 1


def test_the_file_behind_a_symlink_is_replaced_and_keeps_its_mode(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link.txt"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    write(link, "new")
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", 0o640)


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replacing(tmp_path / "pipe") as temporary:
        assert temporary == tmp_path / "pipe"
    assert temporary.is_fifo()


@pytest.mark.parametrize(("name", "cause"), [("missing/out.txt", "No such"), ("", "directory")])
def test_an_error_names_the_wanted_path(tmp_path, name, cause):
    with pytest.raises(LocoError, match=f"cannot write {tmp_path / name}: .*{cause}"):
        write(tmp_path / name, "new")
