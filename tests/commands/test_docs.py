"""The manual's examples. Those that need only the example skills are run; every other command must parse."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

from skillgraph import SkillGraph
from skillgraph.cli.main import build

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
# Each page that is run, and whether it takes the examples to be in the graph already.
RUN = {
    "README": False,
    "selection": False,
    "python": False,
    "history": False,
    "cypher": True,
    "agents": False,
}


def code(page, *languages):
    tokens = MarkdownIt().parse(page.read_text())
    return [
        (token.info, token.content) for token in tokens if token.type == "fence" and token.info in languages
    ]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.stem in RUN and "examples" not in page.parts],
    ids=lambda page: page.stem,
)
def test_a_pages_examples_run_in_order(page, neo4j_env, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with SkillGraph.connect() as graph:
        graph.database.init()
        if RUN[page.stem]:
            graph.library.import_folder(tmp_path / "examples/skills")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for client in "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME":
        monkeypatch.setenv(client, str(tmp_path / client))
    for language, text in code(page, "sh", "bash", "python"):
        text = text.replace("scripts/skillgraph", "skillgraph")
        if "scripts/" not in text:
            command = (
                [sys.executable, "-c", text]
                if language == "python"
                else ["bash", "-eo", "pipefail", "-c", text]
            )
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
            assert done.returncode == 0, text + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_exist_with_their_options_and_links_lead_somewhere(page):
    for _, text in code(page, "sh", "bash"):
        for line in re.findall(r"^skillgraph (.*)", text.replace("\\\n", " "), re.MULTILINE):
            words = shlex.split(line, comments=True)
            command = typer.main.get_command(build(words[0]))
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            known = {option for parameter in command.params for option in parameter.opts}
            assert {word.partition("=")[0] for word in words if re.fullmatch(r"--[\w=-]+", word)} <= known, (
                line
            )
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}, (
                anchor
            )
