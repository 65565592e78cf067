import errno
import io
import shutil
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from parsed_models import parsed, saved_with_weights

from loco.cli import main, progress
from loco.dialects.onnx import simplifier

NOISY = """
g (float[n, m] x) => (float[n, m] y) <int64[1] zero = {0}, int64[1] limit = {8}> {
    dead = RandomNormalLike(x)
    noise = RandomNormalLike(x)
    cut = Slice(x, zero, limit, zero)
    y = Add(cut, noise)
}"""


@pytest.fixture
def noisy(tmp_path):
    onnx.save(parsed(NOISY), tmp_path / "noisy.onnx")
    return tmp_path / "noisy.onnx"


def simplify(source, target, *options):
    return main(["simplify", str(source), "-o", str(target), *options])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_gives(path, expected):
    [found] = onnxruntime.InferenceSession(path).run(None, {"x": np.ones((2, 200), "f")})
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("option", [["--dim", "n=0..8"], ["--dim", "n=3"], ["--input", "x=4,k"]])
def test_options_specialise_and_the_check_seeds_random_ops(noisy, capsys, option):
    assert simplify(noisy, noisy.with_name("out.onnx"), "--check", *option) == 0
    out, err = capsys.readouterr()
    rows = [line.split() for line in out.splitlines()]
    assert ["Slice", "1", "0"] in rows and ["all", "but", "Constant", "4", "2"] in rows
    assert out.count("same outputs") >= 3 and "=0" in out
    assert not err


def test_a_failed_check_writes_nothing(noisy, capsys, monkeypatch):
    wrong = parsed(NOISY.replace("Add", "Sub"))
    monkeypatch.setattr(simplifier, "simplify_graph", lambda *_: wrong)
    assert simplify(noisy, noisy.with_name("out.onnx"), "--check") == 1
    assert "'y' differs by" in capsys.readouterr().err
    assert list(noisy.parent.iterdir()) == [noisy]


def test_a_check_that_compares_nothing_is_no_success(tmp_path, capsys):
    text = """
        g (int64[1] i) => (float[1] y) <float[1] w = {1}, int64 seven = {7}> {
            j = Sub(i, seven)  # in range only for an index that the check does not try
            y = Gather(w, j)
        }"""
    onnx.save(parsed(text), tmp_path / "m.onnx")
    assert simplify(tmp_path / "m.onnx", tmp_path / "out.onnx", "--check") == 2
    assert "no inputs on which the original runs" in capsys.readouterr().err


def test_an_inconsistent_model_is_explained(noisy, capsys):
    assert simplify(noisy, noisy.with_name("out.onnx"), "--dim", "n=20") == 1
    assert "Add 'y'" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["in/model.onnx", "in/small.onnx", "out/model.onnx"])
def test_external_weights_follow_the_result(tmp_path, target):
    source, expected = saved_with_weights(tmp_path / "in")
    weights = (source.parent / "model.onnx.data").read_bytes()
    (tmp_path / "out").mkdir()
    assert simplify(source, tmp_path / target, "--check") == 0
    assert (source.parent / "model.onnx.data").read_bytes() == weights
    if target.startswith("out"):
        shutil.rmtree(source.parent)
    assert_gives(tmp_path / target, expected)
    result = onnx.load(tmp_path / target, load_external_data=False)
    assert [tensor.name for tensor in result.graph.initializer] == ["w"]
    assert result.ByteSize() < 1000


def test_absent_weights_are_reported_and_still_referred_to(tmp_path, capsys):
    source, expected = saved_with_weights(tmp_path)
    hidden = (tmp_path / "model.onnx.data").rename(tmp_path / "hidden")
    assert simplify(source, tmp_path / "out.onnx") == 0
    assert "missing weights" in capsys.readouterr().err
    hidden.rename(tmp_path / "model.onnx.data")
    assert_gives(tmp_path / "out.onnx", expected)


@pytest.mark.parametrize("target", ["model.onnx.data", "missing/out.onnx", "."])
def test_a_bad_destination_changes_nothing(tmp_path, target):
    source, _ = saved_with_weights(tmp_path)
    before = contents(tmp_path)
    assert simplify(source, tmp_path / target) == 2
    assert contents(tmp_path) == before


@pytest.mark.parametrize("command", ["infer", "simplify"])
@pytest.mark.parametrize("suffix", [".tflite", ".lite", ".CIRCLE", ".loco"])
def test_onnx_is_not_written_under_the_suffix_of_another_format(noisy, capsys, command, suffix):
    assert main([command, str(noisy), "-o", str(noisy.with_suffix(suffix))]) == 2
    assert f"-o writes ONNX, not {suffix}" in capsys.readouterr().err
    assert list(noisy.parent.iterdir()) == [noisy]


def test_a_full_disk_leaves_no_partial_file(tmp_path, monkeypatch):
    def copy_half(source, target):
        target.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    source, _ = saved_with_weights(tmp_path / "in")
    (tmp_path / "out.onnx").write_bytes(b"an earlier result")
    before = contents(tmp_path)
    monkeypatch.setattr(shutil, "copyfile", copy_half)
    assert simplify(source, tmp_path / "out.onnx") == 2
    assert contents(tmp_path) == before


def test_progress_shows_on_a_terminal_and_is_wiped(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def flush(self):
            shown.set()

    shown, terminal = threading.Event(), Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    with progress.Progress("folding"):
        assert shown.wait(30)
    assert terminal.getvalue().startswith("\rfolding (")
    assert terminal.getvalue().endswith(" \r")


def test_the_check_survives_a_size_at_which_the_runtime_crashes(tmp_path, capsys):
    text = """<ir_version: 8, opset_import: ["": 18]>
    g (float[a, b, 2] x, float[c, b, 2] z) => (float[?, ?, ?] y) {
        y = Einsum<equation = "ibd,jbd->bij">(x, z)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "in.onnx")
    assert (
        main(["simplify", str(tmp_path / "in.onnx"), "-o", str(tmp_path / "out.onnx"), "--check"])
        == 0
    )
    assert "same outputs" in capsys.readouterr().out
