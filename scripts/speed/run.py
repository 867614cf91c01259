"""Time a context through every interface, at several sizes of library, each beside a baseline of the same
run.

    python scripts/speed/run.py DATA LIBRARY [--size N ...]

DATA is the folder with tasks/, and LIBRARY the unpacked library. Each task is asked once of each door,
and the doors take turns, so no cache of answers helps and a busy moment hurts all alike.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

import doors
import psutil
from huggingface_hub import hf_hub_download
from libraries import make_library

from skillgraph import SkillGraph
from skillgraph.formats.tasks import read_tasks
from skillgraph.runs.flat import FlatBaselines
from skillgraph.settings import DEFAULT_ENCODER

WARM, COLD = 60, 7  # tasks of each length
EMBEDDED = 6_475  # descriptions, at most; the time for more is scaled from theirs


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def medians(asks, tasks):
    for ask in asks.values():
        ask(tasks[0])
    times = [[seconds(ask, task) for ask in asks.values()] for task in tasks[1:]]
    return dict(zip(asks, map(statistics.median, zip(*times, strict=True)), strict=True))


def report(title, times):
    """The first entry is the baseline."""
    baseline = next(iter(times.values()))
    print(
        f"  {title:22}",
        "; ".join(f"{name} {s * 1000:,.1f} ms ({s / baseline:.2f}x)" for name, s in times.items()),
        flush=True,
    )


def time_indexing(library, task):
    first = seconds(doors.command_line(library), task)
    graph = SkillGraph.from_folder(library)
    snapshot, encoder = graph.workspace.snapshot(), graph.workspace.task_encoder
    summaries = [snapshot.tree(id).summary for id in snapshot.ids[:EMBEDDED]]
    encoder.encode(summaries[:2])
    embedding = seconds(encoder.encode, summaries) * len(snapshot) / len(summaries)
    report("first index", {"embedding the descriptions": embedding, "command": first})
    return graph


def time_warm(graph, library, tasks):
    flat = FlatBaselines(graph.workspace.snapshot(), graph.workspace.task_encoder)
    flat.rank("warm up", "hybrid", 5)
    baseline = {"hybrid": lambda task: flat.rank(task, "hybrid", 5)}
    with doors.over_http(library) as (http, pid):
        for length, texts in tasks.items():
            report(f"warm, {length}", medians(baseline | {"HTTP": http}, texts[: WARM + 1]))
        print(f"  {'server':22} {psutil.Process(pid).memory_info().rss / 1e6:.0f} MB resident")
    with doors.over_mcp(library, os.environ["SKILLGRAPH_HOME"]) as mcp:
        for length, texts in tasks.items():
            report(
                f"warm, {length}",
                medians(baseline | {"Python": graph.context, "MCP": mcp}, texts[: WARM + 1]),
            )


def time_cold(library, tasks):
    files = (
        hf_hub_download(DEFAULT_ENCODER, file) for file in ("tokenizer.json", "onnx/model_quantized.onnx")
    )
    command, changed = doors.command_line(library), next(library.rglob("SKILL.md"))

    def after_a_change(task):
        with changed.open("a") as file:
            file.write("\nOne more line.\n")
        command(task)

    with doors.hook(library) as hook:
        asks = {"load and embed": doors.load_and_embed(*files), "command": command, "hook": hook}
        for length, texts in tasks.items():
            report(f"cold, {length}", medians(asks, texts[: COLD + 1]))
    report(
        "one file changed", medians({"cold": command, "changed": after_a_change}, tasks["short"][: COLD + 1])
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("library", type=Path)
    parser.add_argument("--size", type=int, action="append", help="skills; by default 200, 6475 and 65000")
    arguments = parser.parse_args()
    tasks = {}
    for length, name in ("short", "nvidia"), ("long", "swe"):
        tasks[length] = [task.text for task in read_tasks(arguments.data / "tasks" / f"{name}.jsonl")]
        random.Random(0).shuffle(tasks[length])
    for size in arguments.size or (200, 6_475, 65_000):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["SKILLGRAPH_HOME"] = f"{scratch}/home"
            library = make_library(arguments.library, size, Path(scratch, "skills"))
            print(f"{size:,} skills", flush=True)
            time_warm(time_indexing(library, tasks["short"][0]), library, tasks)
            time_cold(library, tasks)


if __name__ == "__main__":
    main()
