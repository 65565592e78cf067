import importlib
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import loco
from loco import interpreter, testing
from loco.text import from_text, to_text

COMPILER = Path(__file__).parents[2]
EXAMPLES = COMPILER / "examples"

MISTAKES = """\
import loco
from two_ops import Halves, Repeat

x = loco.Graph().input("x", loco.float32, ["n"])
Repeat(Halves(x).results[0], times=2)
Repeat(Halves(x), times=2)
Repeat(x)
Repeat(x, 2).tims
Repeat(x, 2, nme="y")
"""


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def test_the_two_op_dialect_takes_17_lines_and_is_right(example):
    lines = (EXAMPLES / "two_ops.py").read_text().splitlines()
    assert len([line for line in lines if line.strip()]) <= 17
    ops = example("two_ops")
    options = {"rule": ops.RowRules(), "examples": 40}
    testing.check_rule(ops.Halves, lambda x: np.split(x, 2), ["n", "d"], **options)
    testing.check_rule(lambda x: ops.Repeat(x, 3), lambda x: x.repeat(3, 0), ["n", 2], **options)


def test_an_op_with_an_expansion_takes_8_lines(example):
    source = inspect.getsource(example("transformer_ops").CausalSoftmax)
    assert len(source.splitlines()) <= 8


def test_mypy_passes_the_examples_and_catches_mistakes(tmp_path, pytestconfig):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    cache = pytestconfig.rootpath / ".mypy_cache" / "examples"
    command = ["mypy", "--strict", "--follow-imports=silent", f"--cache-dir={cache}", "."]
    report = subprocess.run(
        [sys.executable, "-m", *command],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(COMPILER)},
        capture_output=True,
        text=True,
    )
    assert re.findall(r"^(\S+): error: .*\[(.*)\]$", report.stdout, re.MULTILINE) == [
        ("mistakes.py:6", "arg-type"),
        ("mistakes.py:7", "call-arg"),
        ("mistakes.py:8", "attr-defined"),
        ("mistakes.py:9", "call-arg"),
    ], report.stdout + report.stderr


def reference(x, weights, past_keys, past_values):
    """Attention one query at a time, with positions as complex phases."""

    def turned(features, position):
        pairs = features[..., :8] + 1j * features[..., 8:]
        pairs = pairs * np.exp(1j * position / 10_000 ** (np.arange(8) / 8))
        return np.concatenate([pairs.real, pairs.imag], -1)

    y, keys, values = x.copy(), past_keys, past_values
    for token in range(x.shape[1]):
        q, k, v = (x[:, token] @ weights).reshape(-1, 3, 4, 1, 16).swapaxes(0, 1)
        position = keys.shape[2]
        keys, values = np.append(keys, turned(k, position), 2), np.append(values, v, 2)
        odds = np.exp((turned(q, position) * keys).sum(-1, keepdims=True) / 4)
        y[:, token] += ((odds * values).sum(2) / odds.sum(2)).reshape(-1, 64)
    return y, keys, values


@pytest.mark.parametrize("name", ["attend", "decode"])
def test_attention_is_typed_and_computes_what_numpy_does(example, name):
    attention = example("attention")
    graph = attention.trace(getattr(attention, name), **attention.SHAPES)
    cache = "float32[batch, 4, past + seq, 16]"
    types = [str(loco.type_of(output)) for output in graph.outputs]
    assert (types, loco.conditions(graph)) == (["float32[batch, seq, 64]", cache, cache], [])
    testing.assert_same_graph(from_text(to_text(graph)), graph)
    random = np.random.default_rng(0)
    for past in (0, 5):
        shapes = [(2, 3, 64), (64, 192), (2, 4, past, 16), (2, 4, past, 16)]
        arrays = [random.normal(0, 0.3, shape).astype(np.float32) for shape in shapes]
        for got, wanted in zip(interpreter.run(graph, arrays), reference(*arrays), strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_the_error_points_at_the_traced_line(example, capsys):
    example("attention").main()
    line = re.search(r"attention\.py:(\d+): .*differ: 8 and 4", capsys.readouterr().out)[1]
    assert (
        "concat([past_keys" in (EXAMPLES / "attention.py").read_text().splitlines()[int(line) - 1]
    )
