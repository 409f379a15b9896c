"""What all figures share: the style, new axes, error bands and safe labels."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.mathtext import MathTextParser
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator
from numpy.typing import ArrayLike

from ..run.estimate import Estimate

__all__ = ["STYLE", "band"]

P = ParamSpec("P")
R = TypeVar("R")

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "0.45"
PANEL = (4.2, 3.1)  # inches: one column of a journal, and a little more
STYLE: dict[Any, Any] = {
    "axes.formatter.useoffset": False,
    "axes.labelsize": 12,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.titlesize": 11,
    "font.family": ["STIXGeneral", "DejaVu Sans"],  # both come with matplotlib
    "font.size": 10.5,
    "legend.fontsize": 9.5,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "mathtext.fontset": "stix",
    "pdf.fonttype": 42,
    "text.usetex": False,
    "xtick.direction": "in",
    "xtick.major.pad": 5,
    "xtick.top": True,
    "ytick.direction": "in",
    "ytick.right": True,
}


def styled(plot: Callable[P, R]) -> Callable[P, R]:
    """Draw in our style, unless the caller brings axes (and so a style) as the keyword `ax`."""

    @functools.wraps(plot)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with mpl.rc_context(STYLE if kwargs.get("ax") is None else {}):
            return plot(*args, **kwargs)

    return wrapper


def axes(ax: Any = None, rows: int = 1, columns: int = 1, **options: Any) -> Any:
    """The axes given, or else those of a new figure with so many panels. Options go to `pyplot.subplots`."""
    if ax is not None:
        return ax
    size = (PANEL[0] * (0.15 + 0.85 * columns), PANEL[1] * (0.15 + 0.85 * rows))
    options = {"figsize": size, "layout": "constrained", **options}
    return plt.subplots(rows, columns, **options)[1]


@styled
def band(x: ArrayLike, y: Estimate | ArrayLike, *, ax: Axes | None = None, **line: Any) -> Axes:
    """A curve with a band of one standard error, and gaps where it is not finite.

    Parameters
    ----------
    x, y
        The points of the curve. `y` may be an `Estimate`.
    ax
        Axes to draw on. The default is a new figure.
    line
        Passed to `Axes.plot`.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax = axes(ax)
    value, error = _finite(y)
    (curve,) = ax.plot(x, value, **line)
    if np.any(error > 0):
        ax.fill_between(x, value - error, value + error, color=curve.get_color(), alpha=0.22, linewidth=0)
    return ax


def dots(x: ArrayLike, y: Estimate | ArrayLike, *, ax: Axes, **marks: Any) -> Axes:
    """Points with bars of one standard error. Options go to `Axes.errorbar`."""
    marks = {"fmt": "o", "elinewidth": 0.9, **marks}
    ax.errorbar(x, *_finite(y), **marks)
    return ax


def _finite(y: Estimate | ArrayLike) -> tuple[Any, Any]:
    estimate = y if isinstance(y, Estimate) else Estimate(y)
    return np.where(np.isfinite(estimate.value), estimate.value, np.nan), estimate.error


def logarithmic(axis: Axis) -> None:
    """Make `ax.xaxis` or `ax.yaxis` logarithmic, with ticks that read 0.1, 1, 10. Call it once the data are drawn."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    decades = np.ptp(np.log10(axis.get_view_interval()))
    if decades < 0.7:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_minor_locator(NullLocator())
    elif decades < 2:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    if np.abs(np.log10(axis.get_view_interval())).max() < 4:
        axis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}"))
        axis.set_minor_formatter(NullFormatter())


def text(label: str) -> str:
    """A user's label, safe to draw: `$...$` is mathematics if matplotlib can set it, and plain text if not."""
    if "$" in label:
        try:
            MathTextParser("path").parse(label)
        except (ValueError, RecursionError):
            label = re.sub(r"(?<!\\)\$", r"\\$", label)
    return f" {label}" if label.startswith("_") else label  # legends skip what starts with "_"
