"""The commands and code that the README and the quick start show, run on fewer samples."""

import json
import re
import shlex
from pathlib import Path

import click
import numpy as np
import pytest

from cbedge.cli.main import main
from cbedge.codebooks import scenarios
from tests.conftest import ROOT
from tests.synthetic import multipath

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def all_commands(group):
    for command in group.commands.values():
        yield command
        if isinstance(command, click.Group):
            yield from all_commands(command)


@pytest.mark.parametrize("page", ["README.md", "docs/quickstart.md"])
def test_the_page_runs_from_top_to_bottom(cbedge, monkeypatch, page):
    pytest.importorskip("torch")
    monkeypatch.setattr(scenarios, "SPLIT_SIZES", {"train": 1200, "test": 20})
    text = (ROOT / page).read_text("utf-8")
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, {})
        for line in re.findall(r"^cbedge (.*)", block, re.MULTILINE):
            cbedge(*shlex.split(line, comments=True))
    assert Path("precoders.npy").exists()


def test_a_network_reaches_bench_rate_as_the_manual_says(cbedge):
    pytest.importorskip("torch")
    np.save("train.npy", multipath(400, 12, 4))
    np.save("test.npy", multipath(20, 12, 4, seed=7))
    text = (ROOT / "docs/models.md").read_text("utf-8")
    (_, code), (_, command) = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    exec(code, {})
    assert "imported (model.cbk)" in cbedge(*command.split()[1:]).stdout


def test_the_demo_leaves_files_to_go_on_with(cbedge):
    figures = json.loads(cbedge("demo", "--samples", 300, "--bits", 5, "--json").stdout)
    dft, *_, short, long, perfect = (each["sgcs"]["mean"] for each in figures["schemes"])
    assert dft < short < long < perfect == pytest.approx(1)
    cbedge("decode", "cbedge-demo/site.cbk", "cbedge-demo/site-feedback.npz", "-o", "w.npy")
    assert Path("w.npy").read_bytes() == Path("cbedge-demo/site-precoders.npy").read_bytes()
    assert "holds other files" in cbedge("demo", "--folder", ".", fails=True).stderr


@pytest.mark.parametrize("command", list(all_commands(main)), ids=lambda command: command.name)
def test_every_command_has_help_an_example_and_a_line_in_the_reference(command):
    assert command.help
    assert re.search(rf"Example: cbedge (bench )?{command.name}", command.epilog)
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert re.search(rf"`(bench )?{command.name}\b", reference)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
