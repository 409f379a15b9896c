"""Bayes factors: what they are made of, and how they build up."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from ..compare import Comparison, Pair
from ..run.estimate import Estimate
from .style import COLOURS, GREY, PANEL, axes, band, logarithmic, styled, text

__all__ = ["bayes_factors", "fit_and_penalty", "occam"]

SUM = r"their sum, $\ln B$"


def _names(comparison: Comparison, labels: Mapping[str, str] | None) -> tuple[str, dict[str, str]]:
    """The label of the reference model, and those of the others."""
    names = {name: text((labels or {}).get(name, name)) for name in comparison.log_z}
    return names.pop(comparison.reference), names


@styled
def occam(comparison: Comparison, labels: Mapping[str, str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Each ln B of `compare.models` as a gain in fit ⟨ln L⟩ less a cost in information KL.

    Parameters
    ----------
    comparison
        A result of `compare.models`.
    labels
        Labels for the models, by name.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    if np.ndim(comparison.lam):
        raise ValueError("The Occam split is drawn for one λ. For a row of them, use bayes_factors.")
    ax, (reference, names) = axes(ax), _names(comparison, labels)
    fit, kl, log_z = (
        [values[name] - values[comparison.reference] for name in names]
        for values in (comparison.fit, comparison.kl, comparison.log_z)
    )
    pieces = {r"fit, $\Delta\langle\ln L\rangle$": fit, r"cost, $-\Delta$KL": [-x for x in kl], SUM: log_z}
    _bars(ax, pieces, list(names.values()))
    ax.set_ylabel(f"nats, relative to {reference}")
    return ax


@styled
def fit_and_penalty(pairs: Mapping[str, Pair], *, ax: Axes | None = None) -> Axes:
    """Why Δχ² and ln B differ: each ln B as the gain at the best fit, less the Occam penalty.

    Parameters
    ----------
    pairs
        Results of `Comparison.pair`, by label.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    The axes.
    """
    ax = axes(ax, figsize=(max(PANEL[0], 1.5 * len(pairs)), PANEL[1]))
    pieces = {
        r"best fit, $-\Delta\chi^2/2$": [Estimate(-pair.delta_chi2 / 2) for pair in pairs.values()],
        "Occam penalty": [-pair.penalty for pair in pairs.values()],
        SUM: [pair.log_bayes for pair in pairs.values()],
    }
    _bars(ax, pieces, [text(label if "$" in label else textwrap.fill(label, 16)) for label in pairs])
    ax.set_ylabel("nats")
    return ax


def _bars(ax: Axes, pieces: Mapping[str, list[Estimate]], names: list[str]) -> None:
    """For each name, two terms and their sum."""
    for k, (label, values) in enumerate(pieces.items()):
        heights, errors = [x.value for x in values], [x.error for x in values]
        places = np.arange(len(names)) + (k - 1) * 0.24
        ax.bar(places, heights, 0.22, yerr=errors, color=(*COLOURS[:2], "0.25")[k], label=label)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set_xticks(range(len(names)), names, rotation=30 * (len(names) > 4))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, handlelength=1, columnspacing=1)


@styled
def bayes_factors(
    comparison: Comparison | Mapping[str, Comparison],
    labels: Mapping[str, str] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """ln B against λ.

    Parameters
    ----------
    comparison
        A result of `compare.models(runs, lam=ladder)`, or several by the label of their data.
    labels
        Labels for the models, by name.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax, several = axes(ax), comparison if isinstance(comparison, Mapping) else {"": comparison}
    ends = []
    for data, each in several.items():
        if np.ndim(each.lam) != 1:
            raise ValueError("Bayes factors are drawn along a row of λ, from compare.models(runs, lam=[...]).")
        reference, names = _names(each, labels)
        lam = np.where(each.lam > 0, each.lam, np.nan)
        ends += [np.nanmin(lam), np.nanmax(lam)]
        alone = bool(data) and len(names) == 1
        for name, label in names.items():
            legend = text(data) if alone else ", ".join(filter(None, [label, text(data)]))
            band(lam, each.log_bayes[name], ax=ax, label=legend)
        ax.set_ylabel(rf"$\ln B$, {label} over {reference}" if alone else rf"$\ln B$ over {reference}")
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    if max(ends) > 1:
        ax.axvline(1, color=GREY, linewidth=0.8, linestyle=":", zorder=0)
    ax.set(xlabel=r"likelihood power $\lambda$", xlim=(min(ends), max(ends)))
    logarithmic(ax.xaxis)
    ax.legend()
    return ax
