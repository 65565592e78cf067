"""Verifying between passes, listeners, and names that last."""

import difflib

import pytest

import loco
from loco.cli import main
from loco.dialects import canonical as c
from loco.passes import Canonicalize, RaiseComposites
from loco.rewrite import Listener, Pass, Phase, RewriteError
from loco.text import from_text, save, to_text


def chain():
    b = loco.Builder()
    x = b.call(c.Forward, -b.input("x", loco.float32, ["n", 4]))
    b.output("y", b.exp(b.tanh(x * b.sigmoid(x))))
    return b.graph


class Damage(Pass):
    keeps_values = True

    def __init__(self, make):
        self._make = make

    def rewrite(self, rewriter):
        graph, node = rewriter.root, rewriter.root.outputs[0].value
        node.input = graph.add(self._make(node.input))
        return True


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda x: c.Cast(x, loco.int32), "must hold float elements"),
        (lambda x: c.Unsqueeze(x, "0"), "axes must be"),
        (lambda x: c.Unsqueeze(x, 0), r"was float32\[n, 4\], and is now float32\[1, n, 4\]"),
    ],
)
def test_verifying_names_the_pass_at_fault(make, fault):
    with pytest.raises(RewriteError, match=f"(?s)Damage left the graph faulty.*{fault}"):
        Phase([Canonicalize(), Damage(make)], verify=True).run(chain())


def test_a_listener_sees_the_types_of_new_nodes():
    texts = []

    class Printer(Listener):
        def pass_ended(self, step, graph, changed):
            texts.append(to_text(graph))

    Phase([RaiseComposites()], listener=Printer()).run(chain())
    assert "canonical.Silu(_1)  # float32[n, 4]" in texts[0]


def changes(before, after):
    lines = difflib.ndiff(before.splitlines(), after.splitlines())
    return {line for line in lines if line[0] in "+-"}


@pytest.mark.parametrize("copy", [lambda g: g, loco.Graph.clone, lambda g: from_text(to_text(g))])
def test_a_diff_of_two_texts_shows_only_the_edit(copy):
    graph = chain()
    before, graph = to_text(graph), copy(graph)
    RaiseComposites().run(graph)
    assert changes(before, to_text(graph)) == {
        "- _2 = canonical.Sigmoid(_1)",
        "- _3 = canonical.EltwiseMul(_1, _2)",
        "+ _3 = canonical.Silu(_1)",
    }


def test_the_command_runs_registered_passes(tmp_path, capsys):
    model, plugin = tmp_path / "chain.loco", tmp_path / "negating_plugin.py"
    save(chain(), model)
    plugin.write_text(
        "import loco\nfrom loco.dialects import canonical as c\n"
        "def sine(node: c.Tanh, rewriter):\n"
        "    return rewriter.add(c.EltwiseSin(node.input))\n"
        "loco.passes.register(loco.rewrite.PatternPass('UseSine', [sine]))\n"
    )
    options = ["--pass", "raise-composites,UseSine", "--pass", "standard", "--verify"]
    assert main(["opt", str(model), "--plugin", str(plugin), *options]) == 0
    assert capsys.readouterr().out.splitlines()[3:5] == [
        "_3 = canonical.Silu(_0)  # float32[n, 4]",
        "_4 = canonical.EltwiseSin(_3)  # float32[n, 4]",
    ]
    assert main(["opt", str(model), "--pass", "Canonicalise"]) == 2
    assert "did you mean Canonicalize?" in capsys.readouterr().err
