import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_models import session
from writing import model

import loco
from loco.cli import main
from loco.cli.options import parse_dims, parse_inputs

BODY = "s = Shape<end=1>(x) p = Slice(table, zero, s) y = Add(x, p)"
CONSTANTS = f"int64[1] zero = {{0}}, float[8, 2] table = {{{', '.join('1' * 16)}}}"


@pytest.fixture
def path(tmp_path):
    onnx.save(model("float[seq, 2] x", BODY, CONSTANTS), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


def command(*arguments, **options):
    environment = (
        os.environ | {"PYTHONPATH": str(Path(loco.__file__).parents[1])} | options.pop("env", {})
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": environment} | options
    return subprocess.Popen(
        [sys.executable, "-m", "loco.cli", *map(str, arguments)], text=True, **options
    )


def test_the_summary(run, path):
    assert run("infer", path) == (
        0,
        "inputs\n  x  float32[seq, 2]\noutputs\n  y  float32[seq, 2]\n"
        "conditions\n  requires  seq <= 8  Add 'y'\n3 of 3 tensors are exact\n",
        "",
    )
    assert "  s      int64[1]" in run("infer", path, "--all")[1]


def test_json(run, path):
    report = json.loads(run("infer", path, "--json")[1])
    assert (
        report["tensors"]["x"]
        == report["tensors"]["p"]
        == {"dtype": "float32", "shape": ["seq", 2]}
    )
    assert report["conditions"] == [{"kind": "requires", "expr": "seq <= 8", "node": "y"}]


@pytest.mark.parametrize(
    "option",
    [
        "--dim=seq=3",
        "--dim= seq = 3..3,",
        "--input=x=3,2",
        "--input=x=[3, 2]",
        "--input=x:3x2",
        "--input=x=(3,2,)",
    ],
)
def test_sizes_as_people_type_them(run, path, option):
    tensors = json.loads(run("infer", path, "--json", option)[1])["tensors"]
    assert tensors["x"]["shape"] == tensors["y"]["shape"] == [3, 2]


@pytest.mark.parametrize("option", ["--dim=seq=9", "--dim=seq=9..20", "--input=x=9,2"])
def test_sizes_that_break_a_condition_name_it(run, path, option):
    status, _, error = run("infer", path, option)
    assert (status, "condition seq <= 8, which Add 'y' needs" in error) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dim", "sq=1"], "the model has seq"),
        (["--dim", "seq=5..2"], "empty range"),
        (["--dim", "seq=1", "--dim", "seq=2"], "contradict"),
        (["--dim", "seq=1.5"], "must look like"),
        (["--input", "z=1"], "the inputs are x"),
        (["--input", "x=1,,2"], "not a size"),
        (["--input", "x=-3"], "not a size"),
        (["--plugin", "no_such_module"], "failed to load"),
        (["-o", "no/such/folder.onnx"], "cannot write"),
    ],
)
def test_bad_usage(run, path, options, message):
    status, _, error = run("infer", path, *options)
    assert (status, message in error) == (2, True), error


@given(st.text("xs=:,.~-019[]()?+*/ \u00b2\u0663", max_size=12))
def test_any_option_value_parses_or_raises_our_error(text):
    for parse, kind in ((parse_dims, list), (parse_inputs, dict)):
        try:
            assert isinstance(parse([text]), kind)
        except loco.LocoError as error:
            assert str(error).startswith("--")


@pytest.mark.parametrize("name", ["m.onnx", "m.onnxtxt", "m.json", "m.tflite", "m.loco"])
@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe\x00 not a model"])
def test_an_unreadable_file(run, tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    status, output, error = run("infer", tmp_path / name)
    assert (status, output, name in error) == (2, "", True), error


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("suffix", [".onnxtxt", ".textproto", ".json"])
def test_text_formats_as_windows_saves_them(run, path, suffix):
    text = path.with_suffix(suffix)
    onnx.save(
        model("float[seq, 2] x", BODY, CONSTANTS)
        if suffix != ".onnxtxt"
        else loco.dialects.onnx.infer_shapes(onnx.load(path)),
        text,
    )
    text.write_bytes(b"\xef\xbb\xbf" + text.read_bytes().replace(b"\n", b"\r\n"))
    assert run("infer", text) == run("infer", path)


def test_the_output_keeps_external_data_reachable(run, tmp_path):
    proto = model("float[n, 300] x", "y = Mul(x, w)")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(300, dtype="f"), "w"))
    onnx.save(proto, tmp_path / "in.onnx", save_as_external_data=True, location="w.bin")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/w.bin").write_bytes(b"another model's")
    assert run("infer", tmp_path / "in.onnx", "-o", tmp_path / "other/out.onnx")[0] == 0
    [y] = session(onnx.load(tmp_path / "other/out.onnx")).run(None, {"x": np.ones((1, 300), "f")})
    assert y[0].tolist() == list(range(300))
    assert (tmp_path / "other/w.bin").read_bytes() == b"another model's"
    assert run("infer", tmp_path / "in.onnx", "-o", tmp_path / "w.bin")[0] == 2


def test_every_independent_error_is_shown_and_nothing_is_written(run, tmp_path):
    onnx.save(
        model("float[2] x, float[3] z", "a = Add(x, z) b = Mul(x, z) y = Sub(a, b)"),
        tmp_path / "m.onnx",
    )
    status, _, error = run("infer", tmp_path / "m.onnx", "-o", tmp_path / "out.onnx")
    assert (status, error.count("loco: error:"), os.listdir(tmp_path)) == (1, 2, ["m.onnx"])


def test_the_summary_names_unknown_ops_and_suggests_constant_initializers(run, tmp_path):
    proto = model(
        "float[n, 4] x, int64[1] t", "a = local.Odd(x) y = Reshape(x, t)", "int64[1] t = {-1}"
    )
    proto.graph.initializer[0].int64_data[:] = [-1]
    proto.graph.node.append(onnx.helper.make_node("Tile", ["y", "t2"], ["z"]))
    proto.graph.input.append(onnx.helper.make_tensor_value_info("t2", 7, [1]))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2]), "t2"))
    onnx.save(proto, tmp_path / "m.onnx")
    output = run("infer", tmp_path / "m.onnx")[1]
    assert "local.Odd (1)" in output
    assert "1 more would be exact with --constant-initializers" in output


def test_explain_print_and_draw(run, path, tmp_path):
    assert "seq" in run("explain", path, "p")[1]
    assert "did you mean 'table'" in run("explain", path, "tabel")[2]
    assert run("print", path, "-o", tmp_path / "m.loco")[0] == 0
    assert run("infer", tmp_path / "m.loco") == run("infer", path)
    assert run("draw", path, "--around", "p")[1].startswith("digraph")
    assert run("print", path, "-o", path)[0] == 2


def test_names_cannot_drive_the_terminal(run, tmp_path):
    proto = model("float[n] x", "y = Abs(x)")
    proto.graph.output[0].name = proto.graph.node[0].output[0] = "\x1b[2J"
    onnx.save(proto, tmp_path / "m.onnx")
    for name in ("infer", "print"):
        assert "\x1b" not in run(name, tmp_path / "m.onnx")[1]


def test_a_plugin_supplies_a_rule(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import loco\nfrom loco.dialects.onnx import OnnxOp\nMINE = loco.Dialect('local')\n"
        "@loco.op(MINE)\nclass Odd(OnnxOp):\n    x: loco.Value\n"
        "class Rules(loco.ShapeInferenceRule, dialect=MINE):\n"
        "    def visit_Odd(self, node, context): return context.tensor(node.x)\n"
        "MINE.provide(loco.ShapeInferenceRule, Rules())\n"
    )
    onnx.save(model("float[n] x", "y = local.Odd(x)"), tmp_path / "m.onnx")
    assert "1 of 1" in command("infer", "m.onnx", "--plugin", "mine", cwd=tmp_path).communicate()[0]
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[loco.plugins]\nmine = mine\n")
    assert "1 of 1" in command("infer", "m.onnx", cwd=tmp_path).communicate()[0]


def test_a_closed_pipe_is_quiet(path):
    process = command("infer", path)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_one_line(path):
    with open("/dev/full", "w") as full:
        process = command("infer", path, stdout=full)
        assert (process.communicate()[1].count("\n"), process.returncode) == (1, 2)


def test_ctrl_c_is_quiet(path, tmp_path):
    (tmp_path / "slow.py").write_text("import time\nprint('loading', flush=True)\ntime.sleep(60)\n")
    process = command(
        "infer",
        path,
        "--plugin",
        tmp_path / "slow.py",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == ("", 130)


def test_output_does_not_depend_on_the_hash_seed(tmp_path):
    body = "a = Add(x, z) b = Concat<axis=0>(a, w) c = NonZero(b) y = MatMul(b, w)"
    onnx.save(model("float[p, q] x, float[r, s] z, float[t, u] w", body), tmp_path / "m.onnx")
    runs = [
        command("infer", tmp_path / "m.onnx", "--all", env={"PYTHONHASHSEED": seed})
        for seed in "12"
    ]
    first, second = (process.communicate()[0] for process in runs)
    assert first == second != ""


def test_help_loads_no_extra():
    code = (
        "import sys, loco.cli\ntry: loco.cli.main(['--help'])\nexcept SystemExit: "
        "print(*sys.modules)"
    )
    root = Path(loco.__file__).parents[1]
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=root, capture_output=True, text=True
    ).stdout.split()
    assert "loco.cli" in loaded
    assert not {"onnx", "ml_dtypes", "hypothesis", "graphviz", "loco.dialects.canonical"} & set(
        loaded
    )
