"""Time an edit to one skill in the graph of a whole library against the same edit in a graph of 200 skills.

    python scripts/bench_edit.py HOME LIBRARY [--edits 30]

HOME is a scratch SKILLGRAPH_HOME, into which LIBRARY is imported unless it is there already. The edits
alternate between the two graphs, each on its own private server, and include refreshing the snapshot.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from skillgraph import SkillGraph
from skillgraph.formats import folders
from skillgraph.graph.edits import Add


def from_python(graph: SkillGraph, id: str, text: str) -> None:
    graph.library.edit(Add(unit=id, text=text))
    assert text in graph.workspace.snapshot().tree(id).text()


def from_the_command_line(graph: SkillGraph, id: str, text: str) -> None:
    command = [sys.executable, "-m", "skillgraph", "edit", "add", id, "--text", text]
    home = {"SKILLGRAPH_HOME": str(graph.settings.home)}
    subprocess.run(command, env=os.environ | home, stdout=subprocess.DEVNULL, check=True)


def compare(edit, graphs: list[SkillGraph], ids: list[str]) -> None:
    times: list[list[float]] = [[], []]
    for id in ids:
        text = f"A note, {uuid.uuid4().hex}."
        for graph, taken in zip(graphs, times, strict=True):
            began = time.perf_counter()
            edit(graph, id, text)
            taken.append(1_000 * (time.perf_counter() - began))
    for average in statistics.median, statistics.mean:
        small, large = (average(taken[3:]) for taken in times)  # the first few warm the servers up
        name = edit.__name__.replace("_", " ")
        print(f"{name}, {average.__name__}: {large:.0f} ms against {small:.0f} ms, ratio {large / small:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("home", type=Path)
    parser.add_argument("library", type=Path)
    parser.add_argument("--edits", type=int, default=30)
    arguments = parser.parse_args()
    os.environ.pop("NEO4J_URI", None)
    entries = sorted(folders.scan([arguments.library]).entries.items())
    sample = dict(entries[:: max(1, len(entries) // 200)][:200])
    with tempfile.TemporaryDirectory() as scratch:
        for id, entry in sample.items():
            shutil.copytree(entry.folder, Path(scratch, "skills", id))
        graphs = [SkillGraph.connect(home=home) for home in (Path(scratch, "home"), arguments.home)]
        try:
            for graph, library in zip(graphs, (Path(scratch, "skills"), arguments.library), strict=True):
                graph.library.import_folder(library)
            print(f"{len(entries):,} skills against {len(sample)}")
            compare(from_python, graphs, list(sample)[: arguments.edits + 3])
            compare(from_the_command_line, graphs, list(sample)[-(arguments.edits // 3 + 3) :])
        finally:
            for graph in graphs:
                graph.close()
                graph.server.stop()


if __name__ == "__main__":
    main()
