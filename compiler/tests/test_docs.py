"""Every Python example in the manual runs, and every link and shown output is real."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from loco.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python")], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    # A process of its own, because examples define dialects and layouts for good.
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    result = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(
            r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
        ):
            target = page.parent / path if path else page
            titles = (
                re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                if target.is_file()
                else []
            )
            anchors = {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, path, anchor))
    assert broken == []


def test_the_commands_print_what_the_manual_shows(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    install, test = blocks(ROOT / "README.md", "sh")
    assert main(install.split("bin/loco ")[1].split()) == 0
    assert [capsys.readouterr().out] == blocks(ROOT / "README.md", "text")
    assert test.strip() in (ROOT / ".ci/run").read_text()
    [(command, message)] = [block.split("\n", 1) for block in blocks(ROOT / "docs/cli.md", "text")]
    assert (main(command.split()[2:]), capsys.readouterr().err) == (1, message)
