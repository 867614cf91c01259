"""The plot of quality against context size."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.ticker import StrMethodFormatter

from skillgraph.errors import InputError
from skillgraph.formats.tasks import Task
from skillgraph.runs.plots import new_plot
from skillgraph.runs.retrieval import ArmReport

_LABELS = {"term_recall": "Term recall", "gold_shown": "Share of gold skills in the context"}


def plotted_tasks(files: Sequence[Sequence[Task]]) -> tuple[str, list[list[Task]]]:
    """The best measure of a context's quality that the labels allow, and the tasks that have them."""
    for measure, label in ("term_recall", "terms"), ("gold_shown", "gold"):
        labelled = [[task for task in tasks if getattr(task, label)] for tasks in files]
        if any(labelled):
            return measure, [tasks for tasks in labelled if tasks]
    raise InputError('There is nothing to plot. Give some tasks "gold" skills or "terms".')


def plot_quality(curves: Mapping[str, Sequence[ArmReport]], measure: str, path: Path) -> None:
    figure, axes = new_plot("Mean characters in a context", _LABELS[measure])
    axes.set_ylim(0, 1.02)
    for name, reports in curves.items():
        sizes = [report.measures["characters"].mean for report in reports]
        quality = [report.measures[measure] for report in reports]
        axes.plot(sizes, [each.mean for each in quality], marker="o", label=name)
        axes.fill_between(sizes, [each.low for each in quality], [each.high for each in quality], alpha=0.12)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.legend(loc="lower right", title="with 95% intervals")
    figure.savefig(path)
