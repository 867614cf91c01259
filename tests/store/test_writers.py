import os
import random
import subprocess
import sys

import pytest

from skillgraph import SkillGraph
from tests.support import writers
from tests.support.library import exported, read_files, write_skills

pytestmark = pytest.mark.keep_schema


def test_eight_processes_lose_no_edit_while_a_reader_sees_only_whole_versions(graph, tmp_path):
    writers.prepare(graph)
    homes = [os.environ | {"SKILLGRAPH_HOME": str(tmp_path / f"home{i % 2}")} for i in range(8)]
    running = [writers.start(3, env=home) for home in homes]
    writers.release(*running)
    while any(writer.poll() is None for writer in running):
        snapshot = graph.workspace.snapshot()
        counts = {snapshot.tree(id).text().count("mark") for id in writers.PAIR}
        assert counts == {snapshot.version - 1}

    done = writers.acknowledged(line for writer in running for line in writer.stdout)

    assert sorted(done) == list(range(2, 26))
    writers.verify(graph, done)


def test_imports_at_once_all_succeed(graph, tmp_path):
    one, two = write_skills(tmp_path / "one", "a", "b"), write_skills(tmp_path / "two", "c", "d")
    running = [
        subprocess.Popen(
            [sys.executable, "-m", "skillgraph", "import", folder],
            env=os.environ | {"SKILLGRAPH_HOME": str(tmp_path / f"home{i}")},
        )
        for i, folder in enumerate([one, two, one])
    ]

    assert [process.wait() for process in running] == [0, 0, 0]
    assert exported(graph) == read_files(one) | read_files(two)
    assert len(graph.history.log()) == 2
    assert graph.database.check().ok


def test_a_killed_client_or_server_loses_nothing(private_server, tmp_path):
    with SkillGraph.connect() as graph:
        writers.prepare(graph)
    seeded, done = random.Random(0), {}

    for victim in "client", "server":
        writers.crash(victim, seeded, tmp_path, done)

    assert len(done) >= 4
