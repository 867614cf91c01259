"""Time the first command after `kill -9` of the private server, against the first after a clean stop.

    python scripts/bench_restart.py HOME [LIBRARY]

HOME is a scratch SKILLGRAPH_HOME. If LIBRARY is given, it is imported and the server is killed as soon as
the import ends, when there is most to recover. Each later round commits an edit before it stops or kills.
"""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np
import psutil


def skillgraph(*arguments: str) -> str:
    command = [sys.executable, "-m", "skillgraph", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def server() -> psutil.Process:
    return psutil.Process(json.loads(skillgraph("db", "status", "--json"))["pid"])


def kill() -> None:
    server().kill()


def stop() -> None:
    skillgraph("db", "stop")


def next_command() -> tuple[float, float]:
    """Wall and server CPU seconds. It needs the server, where `context` might answer from its snapshot."""
    began = time.perf_counter()
    skillgraph("cypher", "MATCH (skill:Skillgraph:Policy) RETURN count(skill)")
    return time.perf_counter() - began, sum(server().cpu_times()[:2])


def edit() -> None:
    from skillgraph import SkillGraph
    from skillgraph.graph.edits import Add

    name = f"note-{time.time_ns()}"
    text = f"---\nname: {name}\ndescription: A note.\n---\nNothing to do.\n"
    with SkillGraph.connect() as graph:
        graph.library.edit(Add(unit=name, text=text, place="new"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home")
    parser.add_argument("library", nargs="?")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    for name in [name for name in os.environ if name.upper().startswith("NEO4J_")]:
        del os.environ[name]
    os.environ["SKILLGRAPH_HOME"] = given.home

    seconds: dict[str, list[tuple[float, float]]] = {"clean stop": [], "kill -9": []}
    try:
        skillgraph("db", "start")
        if given.library:
            skillgraph("import", given.library)
            kill()
            seconds["kill -9 after the import"] = [next_command()]
        for _ in range(given.rounds):
            for name, end in ("clean stop", stop), ("kill -9", kill):
                edit()
                end()
                seconds[name].append(next_command())
    finally:
        stop()
    medians = {name: np.median(times, axis=0) for name, times in seconds.items()}
    for name, (wall, cpu) in medians.items():
        wall_ratio, cpu_ratio = medians[name] / medians["clean stop"]
        print(f"{name:26}wall {wall:5.1f} s ({wall_ratio:.2f}x)   server CPU {cpu:5.1f} s ({cpu_ratio:.2f}x)")


if __name__ == "__main__":
    main()
