"""Memory plans. Running a graph inside one is the proof."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import loco
from loco import testing
from loco.cli import main
from loco.cli.options import parse_bytes
from loco.interpreter import RunError, run
from loco.profiling import Profile, largest_fit
from loco.symbolic import evaluate, parse_dim
from loco.text import save

RANDOM = np.random.default_rng(0)
NEVER = {"aliases": lambda node: False, "overwrites": lambda node: False}


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def block():
    b = loco.Builder()
    x = b.input("x", loco.float32, ["batch", "seq", 8])
    normal = b.layer_norm(x)
    scores = b.softmax(normal @ normal.mT / 3)
    y = x + scores @ normal
    b.output("y", y + (b.gelu(y @ floats(8, 32)) @ floats(32, 8)).reshape(*y.shape, 1)[..., 0])
    return b.graph


@given(testing.graphs(max_steps=16), st.sampled_from([1, 4, 16, 64]), st.integers(1, 40))
def test_a_random_graph_runs_inside_its_plan_at_a_random_size(sample, alignment, size):
    profile = Profile(sample.graph)
    names = profile.plan().near
    plan = profile.plan(alignment=alignment, near=dict.fromkeys(names, size))
    ample = {name: 2000 for name in names if name.startswith("unk")}
    assume(len(ample) < 2)
    for found, wanted in zip(plan.run(sample.inputs, ample), sample.outputs, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, strict=True)
    offsets, top = plan.at(sample.sizes | ample)
    assert all(offset % alignment == 0 for offset in offsets.values())
    assert top <= evaluate(plan.arena_bytes, sample.sizes | ample)


@pytest.mark.parametrize("options", [{}, NEVER])
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (2, 300), (0, 4), (2, 0)])
def test_one_plan_serves_every_size(options, shape):
    graph, x = block(), floats(*shape, 8)
    [found], [wanted] = Profile(graph).plan(**options).run([x]), run(graph, [x])
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)


def test_running_would_show_a_wrong_plan():
    graph, x = block(), floats(2, 3, 8)
    plan, analysis = Profile(graph).plan(), loco.Analysis(graph)
    floats_ = [value for value in plan.buffers if analysis.tensor(value).dtype.is_float]
    plan.buffers = {value: plan.buffers[value]._replace(offset=0) for value in floats_}
    assert not np.allclose(plan.run([x])[0], run(graph, [x])[0])


def test_the_peak_is_a_short_maximum():
    plan = Profile(block()).plan()
    # At the last product, with the four sizes for the reshape; and at the first.
    assert plan.peak_bytes == parse_dim("max(192*batch*seq + 32, 4*batch*seq*seq + 96*batch*seq)")


def test_views_alias_and_elementwise_ops_overwrite_unless_told_not_to():
    b = loco.Builder()
    b.output("y", b.tanh(b.input("x", loco.float32, [4, 4]).reshape(16) + 1))
    profile = Profile(b.graph)
    assert (profile.plan().arena_bytes, profile.plan(**NEVER).arena_bytes) == (64, 128)


def test_a_view_keeps_its_source_from_being_overwritten():
    b = loco.Builder()
    x = b.input("x", loco.float32, [4, 4])
    b.output("flat", x.reshape(16))
    b.output("y", -x)
    assert Profile(b.graph).plan().arena_bytes == 128


def test_the_order_keeps_few_large_values_alive():
    b = loco.Builder()
    x = b.input("x", loco.float32, [4])
    wide = [b.broadcast_to(x + i, (100, 4)) for i in range(1, 9)]
    b.output("y", b.stack([b.sum(each) for each in wide]))
    assert Profile(b.graph).plan().arena_bytes < 2 * 1600


def test_a_size_that_depends_on_data_enters_by_its_bound_or_its_symbol():
    b = loco.Builder()
    x, count = b.input("x", loco.float32, ["n"]), b.input("count", loco.int64, [])
    b.output("kept", x[x > 0])
    b.output("filled", b.ones([count], dtype=loco.float32))
    plan, inputs = Profile(b.graph).plan(), [floats(9), np.int64(5)]
    [open_size] = plan.near.keys() - {"n"}
    for found, wanted in zip(plan.run(inputs, {open_size: 5}), run(b.graph, inputs), strict=True):
        np.testing.assert_array_equal(found, wanted)
    with pytest.raises(RunError, match="the plan has fewer"):
        plan.run(inputs, {open_size: 4})
    with pytest.raises(loco.LocoError, match=f"needs a size for {open_size}"):
        plan.run(inputs)


@pytest.mark.parametrize("limit", [10, 12_000, 2**40])
def test_the_largest_fit_is_a_size_that_the_graph_accepts(limit):
    b = loco.Builder()
    x = b.input("x", loco.float64, ["n"])
    b.output("y", x.reshape(-1, 6).T)
    b.output("z", b.take(b.zeros([10_000], dtype=loco.int8), b.arange(x.shape[0]))[:0])
    profile = Profile(b.graph)
    plan = profile.plan()
    fitting = [n for n in range(6, 10_001, 6) if plan.at({"n": n})[1] <= limit]
    assert largest_fit(profile, plan, limit) == ("n", max(fitting, default=None))


def test_the_command(tmp_path, capsys):
    model, picture = tmp_path / "block.loco", tmp_path / "plan.svg"
    graph = block()
    graph.inputs[0].name = "<x>"
    save(graph, model)
    assert (
        main(["profile", str(model), "--dim", "batch=1", "--fit", "1 MiB", "--plot", str(picture)])
        == 0
    )
    report = capsys.readouterr().out
    assert "16*seq*seq + 512*seq" in report and "is the largest that fits into 1 MiB" in report
    assert "<x>: 1 KiB" in {element.text for element in ElementTree.parse(picture).iter()}
    assert main(["profile", str(model), "--json", "--dim", "batch=2,seq=3"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["parameters"], document["macs"]) == (512, 2 * (16 * 9 + 512 * 3))
    assert document["buffers"]["<x>"]["bytes"] == 192 and len(document["order"]) > 10
    assert main(["profile", str(model), "--fit", "1GiB"]) == 2
    assert "exactly one free dim, and the model has batch, seq" in capsys.readouterr().err


def test_amounts_of_memory_as_people_type_them():
    spellings = ["2GiB", " 2 gib ", "2048MiB", "2Gi", "2_147_483_648", "2147483648 B"]
    assert {parse_bytes(text, "--fit") for text in spellings} == {2**31}
    assert parse_bytes("1.5 MB", "--fit") == 1_500_000
    for text, reason in (("2G", "could be GB or GiB"), ("1,5GB", "must be a number"), ("", "must")):
        with pytest.raises(loco.FormatError, match=reason):
            parse_bytes(text, "--fit")


def test_a_plan_in_too_many_dims_is_refused():
    b = loco.Builder()
    b.output("y", b.concat([b.input(f"x{i}", loco.float32, [f"n{i}"]) for i in range(1001)]))
    with pytest.raises(loco.LimitError, match="1000 dims"):
        Profile(b.graph).plan()
