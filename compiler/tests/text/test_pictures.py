import shutil
import sys
from xml.etree import ElementTree

import pytest

import loco
from loco import Graph, float32
from loco.text import draw
from toy import Add, If, Relu, ToyRule, region

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
SVG = "{http://www.w3.org/2000/svg}"


def chain(length):
    graph = Graph()
    nodes = [graph.input("x", float32, ["n", 4])]
    for index in range(length):
        nodes.append(graph.add(Relu(nodes[-1], name=f"relu{index}")))
    loco.apply(ToyRule()).to(graph)
    return graph, nodes


def texts(picture, kind):
    groups = ElementTree.fromstring(picture._repr_svg_()).iter(f"{SVG}g")
    chosen = [group for group in groups if group.get("class") == kind]
    return [[text.text.strip() for text in group.iter(f"{SVG}text")] for group in chosen]


@needs_dot
def test_shapes_are_on_edges_regions_are_clusters_and_faults_are_marked():
    graph, (x, relu) = chain(1)
    flag, y = graph.input("flag", loco.bool_, []), graph.input("y", float32, [5])
    graph.add(If(flag, (relu,), region(1, lambda g, x: [x]), region(1, lambda g, x: [x])))
    graph.add(Add(x, y))
    [error] = loco.apply(ToyRule()).check(graph)
    picture = draw(graph)
    assert texts(picture, "cluster") == [["then_branch"], ["else_branch"]]
    assert ["float32[n, 4]"] in texts(picture, "edge")
    assert ["Add", error.reason] in texts(picture, "node")


@needs_dot
@pytest.mark.parametrize("name", ['<b>"&amp;', r"\N\G\n\\", "a:b{c|d}", "é日本", "]]>", "x\\"])
def test_names_stay_text(name):
    graph = Graph(name)
    graph.add(Relu(graph.input(name, float32, None), name=name))
    assert texts(draw(graph), "node") == [[name], ["Relu", name]]


@needs_dot
def test_control_characters_are_shown_as_escapes():
    graph = Graph()
    graph.input("a\0\n\ud800", float32, None)
    assert texts(draw(graph), "node") == [[r"a\x00\n\ud800"]]


@needs_dot
def test_a_big_graph_is_drawn_around_one_value(tmp_path):
    graph, nodes = chain(2001)
    with pytest.raises(loco.LimitError, match="around one tensor"):
        draw(graph).save(tmp_path / "all.svg")
    near = texts(draw(graph, around=nodes[101], radius=1), "node")
    assert sorted(text[-1] for text in near) == ["1 more", "relu100", "relu101", "relu98", "relu99"]


@needs_dot
@pytest.mark.parametrize(
    ("suffix", "start"), [("PNG", b"\x89PNG"), ("svg", b"<?xml"), ("dot", b"digraph")]
)
def test_the_suffix_picks_the_format(tmp_path, suffix, start):
    draw(chain(1)[0]).save(tmp_path / f"g.{suffix}")
    assert (tmp_path / f"g.{suffix}").read_bytes().startswith(start)


def test_what_is_wrong_or_missing_is_named(tmp_path, monkeypatch):
    graph, _ = chain(1)
    with pytest.raises(loco.FormatError, match=r"must end in \.svg"):
        draw(graph).save(tmp_path / "g.txt")
    with pytest.raises(loco.GraphError, match="not a value of this graph"):
        draw(graph, around=chain(1)[1][0])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(loco.LocoError, match="install Graphviz"):
        draw(graph).save(tmp_path / "g.svg")
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(loco.LocoError, match=r"loco-ir\[draw\]"):
        draw(graph)


@needs_dot
def test_a_very_long_edge_is_cut_and_names_its_source():
    graph, nodes = chain(30)
    graph.output("y", graph.add(Add(nodes[-1], nodes[1])))
    labels = texts(draw(graph), "node")
    assert ["relu0"] in labels
    assert ["1 more"] in labels
