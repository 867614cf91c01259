"""What every plot shares. matplotlib is an extra, so it is imported on first use."""

from pathlib import Path
from typing import TYPE_CHECKING

from skillgraph.errors import InputError, require_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def check_image(path: Path) -> None:
    """Raise before a long run what drawing to `path` would raise after it."""
    require_extra("plot", "matplotlib")
    from matplotlib.backend_bases import FigureCanvasBase

    if path.suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes() or not path.parent.is_dir():
        raise InputError(f"Cannot draw to {path}. Name a .png, .svg or .pdf file in a folder that exists.")


def new_plot(xlabel: str, ylabel: str, height: float = 3.8) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, height), dpi=120, layout="constrained")
    axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    axes.grid(alpha=0.3)
    return figure, axes
