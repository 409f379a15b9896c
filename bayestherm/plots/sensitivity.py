"""How results depend on the prior, and which data are hard to leave out."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ..learning import LeaveOneOut
from ..run.estimate import Estimate
from ..run.reliability import EXPLORED
from ..sensitivity import THRESHOLD, PowerScaling
from .style import COLOURS, GREY, PANEL, axes, band, logarithmic, styled, text

__all__ = ["pareto_k", "power_scaling", "prior_width"]

MOST_ROWS = 20


@styled
def power_scaling(result: PowerScaling, *, ax: Axes | None = None) -> Axes:
    """Each parameter's two scores from `sensitivity.power_scaling`, beside the threshold.

    Of more than 20 parameters, those most sensitive to the prior are drawn.

    Parameters
    ----------
    result
        From `sensitivity.power_scaling`.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    most = sorted(result.prior, key=lambda name: -np.nan_to_num(result.prior[name].value))[:MOST_ROWS]
    names = [name for name in result.prior if name in most]
    ax = axes(ax, figsize=(PANEL[0], 1.3 + 0.32 * len(names)))
    for shift, label, scores in (-0.19, "prior", result.prior), (0.19, "likelihood", result.likelihood):
        values, errors = [scores[name].value for name in names], [scores[name].error for name in names]
        ax.barh(np.arange(len(names)) + shift, values, 0.36, xerr=errors, label=label, error_kw={"linewidth": 0.9})
    ax.axvline(THRESHOLD, color="black", linestyle=":", linewidth=1)
    ax.set_yticks(range(len(names)), [text(result.labels.get(name, name)) for name in names])
    ax.set(xlabel="sensitivity", xlim=(0, None), ylim=(len(names) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


@styled
def prior_width(widths: ArrayLike, log_bayes: Estimate, xlabel: str = "", *, ax: Axes | None = None) -> Axes:
    """ln B against the width of a prior.

    Parameters
    ----------
    widths, xlabel
        The widths, and the label of their axis.
    log_bayes
        The result of `sensitivity.prior_scan`, less another model's ln Z.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax = band(widths, log_bayes, ax=axes(ax), marker="o", markersize=2.5)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.set(xlabel=text(xlabel) or "width of the prior", ylabel=r"$\ln B$")
    logarithmic(ax.xaxis)
    return ax


@styled
def pareto_k(result: LeaveOneOut, *, ax: Axes | None = None) -> Axes:
    """Each datum's Pareto k against its index, with the limit of 0.7. Those that were refitted are ringed.

    Parameters
    ----------
    result
        From `learning.analyse` or `learning.leave_one_out`.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax, shapes = axes(ax), np.where(np.isfinite(result.pareto_k), result.pareto_k, np.nan)
    ax.plot(shapes, ".", rasterized=result.size > 5000)
    refitted = [dropped[0] for dropped in result.refitted if len(dropped) == 1]
    if refitted:
        ax.plot(refitted, shapes[refitted], "o", color=COLOURS[1], fillstyle="none", markersize=8, label="refitted")
        ax.legend()
    ax.axhline(EXPLORED.largest_k, color="black", linestyle=":", linewidth=1)
    ax.set(xlabel="datum", ylabel="Pareto $k$")
    return ax
