"""Figures with the sample size as inverse temperature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ..learning import Curves, LeaveOneOut, Solvable
from ..run.estimate import Estimate
from .style import COLOURS, GREY, PANEL, axes, dots, logarithmic, styled, text

__all__ = ["capacity", "complexity", "influence", "model_probabilities"]


@styled
def capacity(curves: Curves | Mapping[str, Curves], exact: Solvable | None = None, *, ax: Axes | None = None) -> Axes:
    """The learning capacity against N, with K/2 marked.

    Parameters
    ----------
    curves
        A result of `learning.curves`, or several by label.
    exact
        A closed form, whose finite differences are drawn as a line.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax, named = axes(ax), curves if isinstance(curves, Mapping) else {"simulated": curves}
    for label, curve in named.items():
        dots(curve.size, curve.capacity, ax=ax, label=text(label))
    if exact is not None:
        sizes = np.concatenate([np.ravel(curve.size) for curve in named.values()])
        n = np.geomspace(sizes.min(), 2 * sizes.max(), 80)
        ax.plot(n, exact.capacity(n, finite=True).value, color="black", linewidth=1, label="exact", zorder=1)
    for i, dimension in enumerate({curve.dimension for curve in named.values()}):
        ax.axhline(dimension / 2, color=GREY, linestyle=":", linewidth=1, label=None if i else "$K/2$")
    ax.update_datalim([(1, 0)], updatex=False)
    ax.autoscale_view()
    ax.set(xlabel="sample size $N$", ylabel=r"learning capacity $\bar C$")
    logarithmic(ax.xaxis)
    ax.legend()
    return ax


@styled
def complexity(models: Mapping[str, Solvable], sizes: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """The effective complexity against N.

    Parameters
    ----------
    models
        Closed-form models, by label.
    sizes
        The values of N. The default is from 1 to 1,000.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax, n = axes(ax), np.geomspace(1, 1000, 91) if sizes is None else np.asarray(sizes)
    for label, model in models.items():
        value = model.effective_complexity(n).value
        ax.plot(n, np.where(np.isfinite(value), value, np.nan), label=text(label))
    ax.set(xlabel="sample size $N$", ylabel=r"effective complexity $\mathcal{K}$")
    logarithmic(ax.xaxis)
    ax.legend()
    return ax


@styled
def influence(result: LeaveOneOut, x: ArrayLike | None = None, xlabel: str = "", *, ax: Axes | None = None) -> Axes:
    """Each datum's influence. The five largest are marked with their indices.

    Parameters
    ----------
    result
        From `learning.analyse` or `learning.leave_one_out`.
    x, xlabel
        A position for each datum, by default its index, and the label of that axis.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax, where = axes(ax), np.arange(result.size) if x is None else np.asarray(x)
    value, top = result.influence.value, result.most_influential()
    ax.plot(where, value, ".", rasterized=result.size > 5000)
    ax.plot(where[top], value[top], "o", color=COLOURS[1])
    for i in top[np.isfinite(value[top])]:
        ax.annotate(str(i), (where[i], value[i]), (4, 1), textcoords="offset points", fontsize="small")
    ax.margins(0.08)
    ax.set(xlabel=text(xlabel) or ("datum" if x is None else "$x$"), ylabel="influence (nats)")
    return ax


@styled
def model_probabilities(panels: Mapping[str, Estimate], models: Sequence[str], *, ax: Any = None) -> Any:
    """Matrices, by title, of the mean probability of each model (column) given data from each model (row).

    Parameters
    ----------
    panels
        The matrices by title, as from `learning.lindley_bartlett`.
    models
        The names of the rows and columns.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    array of Axes
        One for each matrix.
    """
    size = (0.9 + 0.8 * PANEL[0] * len(panels), 1.2 * PANEL[1])
    ax, names = axes(ax, columns=len(panels), sharey=True, figsize=size), [text(name) for name in models]
    for panel, (title, matrix) in zip(np.ravel(ax), panels.items(), strict=True):
        panel.imshow(matrix.value, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), value in np.ndenumerate(matrix.value):
            colour = "white" if value > 0.55 else "black" if value >= 0.005 else "0.6"
            panel.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
        panel.set_xticks(range(len(names)), names)
        panel.set_yticks(range(len(names)), names)
        panel.set(title=text(title), xlabel="candidate model")
        panel.tick_params(length=0)
    np.ravel(ax)[0].set_ylabel("source of the data")
    return ax
