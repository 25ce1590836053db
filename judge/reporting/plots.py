"""The look that all plots share, and their files."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from itertools import cycle
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from judge.tables import printable

BLUE, ORANGE, GREY, INK = "#0072B2", "#D55E00", "#8a919b", "#1c2430"
COLOURS = (BLUE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
"""Okabe and Ito's colour-blind-safe set, less the orange that marks the audited family."""
_MARKERS = "os^vPX<>"
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,  # a $ in a run's name is a dollar sign
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e8eaee",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "vlm-judge",
}


@contextmanager
def plot_style() -> Iterator[None]:
    """Figures must be both made and saved inside this."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def panels(
    count: int, size: tuple[float, float], across: int = 3, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each of this width and height in inches."""
    columns = min(count, across)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def short(name: str, limit: int = 28) -> str:
    """Cut in the middle, since runs often differ only at the end."""
    name = printable(name)
    return name if len(name) <= limit else f"{name[: limit // 2]}…{name[-(limit // 2 - 1) :]}"


def family_styles(families: Mapping[str, str], audited: str | None) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each family, so that print in grey works too. "" is for runs without one."""
    others = sorted(set(families.values()) - {audited}) or [""]
    styles = {
        family: {"color": colour, "marker": marker}
        for family, colour, marker in zip(others, cycle(COLOURS), cycle(_MARKERS))
    }
    return styles if audited is None else {audited: {"color": ORANGE, "marker": "D"}} | styles


def add_legend(figure: Figure, styles: Mapping[str, Mapping[str, Any]]) -> None:
    if named := {label: style for label, style in styles.items() if label}:
        handles = [Line2D([], [], **{"linestyle": "", **style}) for style in named.values()]
        labels = [short(label, 40) for label in named]
        figure.legend(handles, labels, loc="outside lower center", ncols=min(4, len(named)))


def render(figure: Figure, file_format: str) -> bytes:
    """Without a date, so that the same input gives the same bytes."""
    undated = {"CreationDate": None} if file_format == "pdf" else {"Date": None, "Creator": None}
    content = BytesIO()
    figure.savefig(content, format=file_format, metadata=undated)
    return content.getvalue()
