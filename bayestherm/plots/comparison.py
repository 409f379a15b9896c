"""Bayes factors: what they are made of, and how they build up."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from ..compare import Comparison
from .style import COLOURS, GREY, axes, band, logarithmic, styled, text

__all__ = ["bayes_factors", "occam"]


def _names(comparison: Comparison, labels: Mapping[str, str] | None) -> tuple[str, dict[str, str]]:
    """The label of the reference model, and those of the others."""
    names = {name: text((labels or {}).get(name, name)) for name in comparison.log_z}
    return names.pop(comparison.reference), names


@styled
def occam(comparison: Comparison, labels: Mapping[str, str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Each ln B of `compare.models` as a gain in fit ⟨ln L⟩ less a cost in information KL."""
    if np.ndim(comparison.lam):
        raise ValueError("The Occam split is drawn for one λ. For a row of them, use bayes_factors.")
    ax, (reference, names) = axes(ax), _names(comparison, labels)
    pieces = {
        r"fit, $\Delta\langle\ln L\rangle$": (comparison.fit, 1, COLOURS[0]),
        r"cost, $-\Delta$KL": (comparison.kl, -1, COLOURS[1]),
        r"their sum, $\ln B$": (comparison.log_z, 1, "0.25"),
    }
    for k, (label, (values, sign, colour)) in enumerate(pieces.items()):
        gaps = [sign * (values[name] - values[comparison.reference]) for name in names]
        heights, errors = [gap.value for gap in gaps], [gap.error for gap in gaps]
        ax.bar(np.arange(len(names)) + (k - 1) * 0.24, heights, 0.22, yerr=errors, color=colour, label=label)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set_xticks(range(len(names)), list(names.values()), rotation=30 * (len(names) > 4))
    ax.set_ylabel(f"nats, relative to {reference}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, handlelength=1, columnspacing=1)
    return ax


@styled
def bayes_factors(comparison: Comparison, labels: Mapping[str, str] | None = None, *, ax: Axes | None = None) -> Axes:
    """ln B against λ, from `compare.models(runs, lam=ladder)`."""
    if np.ndim(comparison.lam) != 1:
        raise ValueError("Bayes factors are drawn along a row of λ, from compare.models(runs, lam=[...]).")
    ax, (reference, names) = axes(ax), _names(comparison, labels)
    lam = np.where(comparison.lam > 0, comparison.lam, np.nan)
    for name, label in names.items():
        band(lam, comparison.log_bayes[name], ax=ax, label=label)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.set(
        xlabel=r"likelihood power $\lambda$", ylabel=rf"$\ln B$ over {reference}", xlim=(np.nanmin(lam), np.nanmax(lam))
    )
    logarithmic(ax.xaxis)
    ax.legend()
    return ax
