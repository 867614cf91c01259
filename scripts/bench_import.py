"""Time the import of an indexed folder against a bare batched write of the same data, at two sizes.

    python scripts/bench_import.py LIBRARY [--keep HOME]

Each write goes to a private server of its own, just started, with the indexes in place. The bare one has
its units, vectors and edges ready in memory, and takes no lock and records no version. CPU is the client's
and the server's together, which other work on the machine disturbs less than it does the wall time.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

from skillgraph import SkillGraph
from skillgraph.api.graph_source import repository
from skillgraph.formats import folders
from skillgraph.store import revisions
from skillgraph.store.units import write_units

SKILLS_IN_A_BATCH = 50  # some 2,000 units


def prepare_bare_write(graph: SkillGraph, library: Path) -> Callable[[], None]:
    snapshot = SkillGraph.from_folder(library, home=graph.settings.home).workspace.snapshot()
    entries, batches = folders.scan([library]).entries, []
    for ids in revisions.chunks(sorted(snapshot.rows), SKILLS_IN_A_BATCH):
        skills = [folders.read(entries[id]) for id in ids]
        nodes = {id: repository(graph.workspace).nodes(snapshot, id) for id in ids}
        blobs = list({file.digest: file.data for skill in skills for file in skill.files.values()}.items())
        manifests = [revisions.Manifest.of(each.id, each)._asdict() | {"key": each.id} for each in skills]
        batches.append((blobs, manifests, nodes, snapshot.links(ids)))

    def write(blobs, manifests, nodes, links, tx) -> None:
        tx.run("store/create_blobs", blobs=blobs)
        tx.run(
            "store/create_revisions", revisions=[{"properties": each, "parents": []} for each in manifests]
        )
        write_units(tx.run, [], nodes, {id: id for id in nodes}, links)

    def write_all() -> None:
        for batch in batches:
            graph.workspace.store.transact(partial(write, *batch))

    return write_all


def prepare_import(graph: SkillGraph, library: Path) -> Callable[[], object]:
    return partial(graph.library.import_folder, library)


def measure(prepare, home: Path, library: Path) -> tuple[float, float, int]:
    """Wall and CPU seconds, and the units written."""
    shutil.rmtree(home / "neo4j", ignore_errors=True)
    with SkillGraph.connect(home=home, neo4j_uri="") as graph:
        try:
            graph.database.init()
            work, server = prepare(graph, library), psutil.Process(graph.server.status().pid)

            def clocks() -> tuple[float, float]:
                return time.perf_counter(), time.process_time() + sum(server.cpu_times()[:2])

            before = clocks()
            work()
            wall, cpu = (now - then for now, then in zip(clocks(), before, strict=True))
            return wall, cpu, graph.queries.run("MATCH (unit:Unit) RETURN count(unit) AS n")[0]["n"]
        finally:
            graph.server.stop()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("library", type=Path)
    parser.add_argument("--keep", type=Path, help="move the last import's SKILLGRAPH_HOME here, a new folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home, quarter = Path(scratch, "home"), Path(scratch, "quarter")
        for id, entry in sorted(folders.scan([arguments.library]).entries.items())[::4]:
            shutil.copytree(entry.folder, quarter / id)
        for library in quarter, arguments.library:
            bare = measure(prepare_bare_write, home, library)  # which also indexes the folder
            ours = measure(prepare_import, home, library)
            assert bare[2] == ours[2]
            print(
                f"{ours[2]:,} units: import {ours[0]:.1f} s, bare write {bare[0]:.1f} s, "
                f"ratio {ours[0] / bare[0]:.2f}; "
                f"CPU {ours[1]:.1f} s and {bare[1]:.1f} s, ratio {ours[1] / bare[1]:.2f}",
                flush=True,
            )
        if arguments.keep:
            shutil.move(home, arguments.keep)


if __name__ == "__main__":
    main()
