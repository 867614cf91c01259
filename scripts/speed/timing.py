"""Time some work beside its baseline, and print the ratios."""

import statistics
import time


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
