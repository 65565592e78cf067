"""No command changes a file other than its output."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from parsed_models import parsed, saved_with_weights

from loco.cli import main
from loco.dialects.onnx import load_model, save_model

NEGATION = "g (float[n] x) => (float[?] y) { y = Neg(x) }"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", ["infer", "simplify", "print", "draw"])
@pytest.mark.parametrize("alias", [False, True])
def test_no_output_replaces_the_weights(tmp_path, capsys, command, alias):
    path, _ = saved_with_weights(tmp_path, "weights.dot")
    (tmp_path / "alias.dot").symlink_to("weights.dot")
    before = contents(tmp_path)
    output = tmp_path / ("alias.dot" if alias else "weights.dot")
    assert main([command, str(path), "-o", str(output)]) == 2
    assert "weights" in capsys.readouterr().err and contents(tmp_path) == before


@pytest.mark.parametrize(("command", "name"), [("infer", "o.onnx"), ("print", "o.tflite")])
def test_text_is_not_written_under_another_formats_suffix(tmp_path, command, name):
    (tmp_path / "g.loco").write_text('loco(version=1)\nx = Pull(float32[n])\nPush(x, name="y")\n')
    assert main([command, str(tmp_path / "g.loco"), "-o", str(tmp_path / name)]) == 2
    assert not (tmp_path / name).exists()


@pytest.fixture
def cache(tmp_path):
    """The Hugging Face layout: a snapshot of links into a folder of blobs."""
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    _, expected = saved_with_weights(blobs)
    snapshot.mkdir(parents=True)
    for name, blob in (("model.onnx", "1a"), ("model.onnx.data", "2b")):
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    return blobs, snapshot, expected


@pytest.mark.parametrize("output", ["../../out.onnx", "out.onnx", "model.onnx"])
@pytest.mark.parametrize("command", [["infer"], ["simplify", "--check"]])
def test_a_cached_model_is_written_and_no_blob_changes(cache, command, output):
    blobs, snapshot, expected = cache
    before, target = contents(blobs), os.path.normpath(snapshot / output)
    assert main([*command, str(snapshot / "model.onnx"), "-o", target]) == 0
    assert contents(blobs) == before
    [y] = onnxruntime.InferenceSession(target).run(None, {"x": np.ones((2, 200), np.float32)})
    np.testing.assert_allclose(y, expected, rtol=1e-3, atol=1e-2)


def test_a_snapshot_serves_as_a_models_folder(cache, tmp_path):
    blobs, snapshot, _ = cache
    save_model(load_model(snapshot / "model.onnx"), tmp_path / "copy.onnx", snapshot)
    assert (tmp_path / "model.onnx.data").read_bytes() == (blobs / "2b").read_bytes()
    assert main(["infer", str(snapshot / "model.onnx"), "-o", str(blobs / "1a")]) == 2


def test_a_link_to_any_other_place_is_not_read(cache, tmp_path, capsys):
    blobs, snapshot, _ = cache
    (blobs / "2b").rename(tmp_path / "private")
    (snapshot / "model.onnx.data").unlink()
    (snapshot / "model.onnx.data").symlink_to(tmp_path / "private")
    assert main(["infer", str(snapshot / "model.onnx"), "-o", str(tmp_path / "out.onnx")]) == 2
    assert "not copied" in capsys.readouterr().err


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner(tmp_path):
    onnx.save(parsed(NEGATION), path := tmp_path / "model.onnx")
    os.chown(path, 1234, 4321)
    assert main(["infer", str(path), "-o", str(path)]) == 0
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 4321)


def test_sigterm_leaves_no_partial_copy(tmp_path):
    path, _ = saved_with_weights(tmp_path / "in")
    (tmp_path / "stop.py").write_text(
        "import os, shutil, signal\n"
        "shutil.copyfile = lambda *_: os.kill(os.getpid(), signal.SIGTERM)\n"
    )
    (tmp_path / "out").mkdir()
    options = ["--plugin", tmp_path / "stop.py", "-o", tmp_path / "out" / "model.onnx"]
    done = subprocess.run([sys.executable, "-m", "loco.cli", "infer", path, *options])
    assert (done.returncode, contents(tmp_path / "out")) == (128 + signal.SIGTERM, {})


def test_a_pipe_is_read_once(tmp_path, capsys):
    os.mkfifo(pipe := tmp_path / "model.onnx")
    content = parsed(NEGATION).SerializeToString()
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert main(["infer", str(pipe), "-o", str(tmp_path / "out.onnx")]) == 0
    assert "y  float32[n]" in capsys.readouterr().out


@pytest.mark.parametrize("word", [b"Tanh", b"inner", b"rows", b"label"])
@pytest.mark.parametrize("command", ["infer", "simplify", "print"])
def test_a_name_that_is_not_utf8_gives_a_message_or_a_result(tmp_path, capsys, command, word):
    model = parsed("g (float[rows] x) => (float[?] y) { [label] inner = Neg(x) y = Tanh(inner) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(word, b"\xff" + word[1:]))
    status = main([command, str(tmp_path / "m.onnx"), "-o", str(tmp_path / "out")])
    assert status == (0 if word == b"label" else 2)
    assert ("not UTF-8" in capsys.readouterr().err) == bool(status)


def test_the_check_finds_a_least_size_that_no_condition_shows(tmp_path, capsys):
    model = parsed("""g (float[t] x, bool c) => (float[?] y) <int64[2] p = {0, 90}> {
        y = If(c) <then_branch = t () => (float[?] a) { a = Pad<mode = "reflect">(x, p) },
                   else_branch = e () => (float[?] b) { b = Pad<mode = "reflect">(x, p) }> }""")
    onnx.save(model, tmp_path / "in.onnx")
    assert main(["simplify", str(tmp_path / "in.onnx"), "-o", str(tmp_path / "o"), "--check"]) == 0
    assert "same outputs" in capsys.readouterr().out
