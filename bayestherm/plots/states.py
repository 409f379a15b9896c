"""Thermodynamic quantities along T or λ, and over their plane."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Array
from ..errors import unknown
from ..run.state import State
from ..thermo import Approximation, Differences
from .style import COLOURS, GREY, axes, band, dots, logarithmic, styled, text

__all__ = ["curve", "curves", "entropy", "evidence", "n_eff", "plane", "update"]

States = State | Mapping[str, State]
AXES = {"T": "temperature $T$", "lam": r"likelihood power $\lambda$"}
LABELS = {
    "log_z": r"$\ln Z$",
    "relative_log_z": r"$\ln Z$ + constant",
    "free_energy": "free energy $G$",
    "enthalpy": "enthalpy $H$",
    "entropy": "entropy $S$",
    "heat_capacity": "heat capacity $C$",
    "n_eff": r"effective dimension $n_\mathrm{eff}$",
    "dimension": r"$2\,\mathrm{Var}(\lambda \ln L)\,/\,T^2$",
    "kl": "information gain KL",
    "delta_g": r"$\Delta G$",
    "mean_log_l": r"$\langle \ln L \rangle$",
    "var_log_l": r"$\mathrm{Var}(\ln L)$",
    "dkl_dlam": r"$\mathrm{dKL}/\mathrm{d}\lambda$",
    "ds_dlam": r"$\mathrm{d}S/\mathrm{d}\lambda$",
}
DASHES = ("-", (0, (4, 2)), (0, (1, 1.5)))  # curves that agree must not hide one another


def _named(states: States) -> dict[str, State]:
    return dict(states) if isinstance(states, Mapping) else {"posterior": states}


def _abscissa(state: State) -> tuple[str, Array]:
    """Whichever of T and λ varies. λ = 0 has no place on a logarithmic axis."""
    if len(state.shape) != 1 or (np.ptp(state.T) > 0) == (np.ptp(state.lam) > 0):
        raise ValueError("A curve needs a row of states along either T or λ, such as run.at(T=[0.5, 1, 2]).")
    name = "T" if np.ptp(state.T) else "lam"
    x = getattr(state, name)
    return name, np.where(x > 0, x, np.nan)


def _line(k: int, label: str) -> dict[str, Any]:
    return {"color": COLOURS[k % len(COLOURS)], "linestyle": DASHES[k % len(DASHES)], "label": text(label)}


def _label(quantity: str) -> str:
    if quantity not in LABELS:
        raise ValueError(unknown("quantity", quantity, LABELS))
    return LABELS[quantity]


def _finish(ax: Axes, state: State, label: str) -> Axes:
    name, x = _abscissa(state)
    ax.set(xlabel=AXES[name], ylabel=label, xlim=(np.nanmin(x), np.nanmax(x)))
    logarithmic(ax.xaxis)
    if len(ax.get_legend_handles_labels()[0]) > 1:
        ax.legend()
    if not any(np.isfinite(line.get_ydata()).any() for line in ax.lines):
        _say_empty(ax)
    return ax


def _say_empty(ax: Axes) -> None:
    ax.text(0.5, 0.5, "not available from this run", color=GREY, ha="center", transform=ax.transAxes)
    ax.set_yticks([])


@styled
def curve(states: States, quantity: str = "entropy", *, ax: Axes | None = None) -> Axes:
    """Any quantity along a row of states.

    Parameters
    ----------
    states
        A row of states, such as `run.at(T=ladder)`, or several rows by label.
    quantity
        The name of an attribute of `State`.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    label, ax = _label(quantity), axes(ax)
    for k, (name, state) in enumerate(_named(states).items()):
        band(_abscissa(state)[1], getattr(state, quantity), ax=ax, **_line(k, name))
    return _finish(ax, state, label)


@styled
def curves(states: States, quantities: Sequence[str], *, ax: Any = None) -> Any:
    """A `curve` for each quantity, side by side.

    Parameters
    ----------
    states
        A row of states, such as `run.at(T=ladder)`, or several rows by label.
    quantities
        Names of attributes of `State`.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    array of Axes
        One for each quantity.
    """
    panels = np.ravel(axes(ax, 1, len(quantities)))
    for panel, quantity in zip(panels, quantities, strict=True):
        curve(states, quantity, ax=panel)
    return panels


@styled
def evidence(states: States, *, ax: Any = None) -> Any:
    """ln Z along a row of states. With several rows, a second panel shows how each differs from the first.

    Parameters
    ----------
    states
        A row of states, such as `run.at(T=ladder)`, or several rows by label.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes or array of Axes
        The panels.
    """
    named = _named(states)
    first = next(iter(named.values()))
    quantity = "log_z" if first.run.normalised else "relative_log_z"
    if len(named) == 1:
        return curve(named, quantity, ax=axes(ax))
    top, bottom = axes(ax, 2, figsize=(4.2, 3.9), sharex=True, height_ratios=[2.2, 1])
    curve(named, quantity, ax=top).set_xlabel("")
    for k, (name, state) in enumerate(named.items()):
        gap = getattr(state, quantity) - getattr(first, quantity).value
        band(_abscissa(state)[1], gap, ax=bottom, **_line(k, name) | {"label": None})
    _finish(bottom, first, r"$\Delta \ln Z$")
    return np.array([top, bottom])


@styled
def entropy(states: States, gaussian: Approximation | None = None, *, ax: Axes | None = None) -> Axes:
    """S(T), beside that of a Gaussian from `thermo.moment_matched`: whole, and cut to the bounds of the prior.

    Parameters
    ----------
    states
        A row of states, such as `run.at(T=ladder)`, or several rows by label.
    gaussian
        A result of `thermo.moment_matched`.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax, first = curve(states, "entropy", ax=axes(ax)), next(iter(_named(states).values()))
    if gaussian is not None:
        band(first.T, gaussian.at(first.T).entropy, ax=ax, color="black", linewidth=1, linestyle="--", label="Gaussian")
        if np.isfinite([p.bounds for p in first.run.parameters]).any():
            cut = gaussian.cut(first.T).entropy
            band(first.T, cut, ax=ax, color="black", linewidth=1, linestyle=":", label="Gaussian, cut to prior")
        ax.legend(loc="lower right")
    return ax


@styled
def n_eff(states: States, differences: Differences | None = None, *, ax: Axes | None = None) -> Axes:
    """n_eff from cumulants, beside the number of parameters and any values from `thermo.differences`.

    Parameters
    ----------
    states
        A row of states, such as `run.at(T=ladder)`, or several rows by label.
    differences
        A result of `thermo.differences`.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax, first = curve(states, "n_eff", ax=axes(ax)), next(iter(_named(states).values()))
    count = len(first.run.parameters)
    ax.axhline(count, color=GREY, linewidth=0.8, zorder=0, label=f"$n = {count}$")
    if differences is not None:
        dots(differences.T, differences.n_eff, ax=ax, color="black", markersize=2.5, label="finite differences")
    ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
    ax.legend()
    return ax


@styled
def update(states: States, *, ax: Any = None) -> Any:
    """From prior to posterior along λ: S and KL, and below them their slopes in ln λ.

    Parameters
    ----------
    states
        A row of states such as `run.at(lam=ladder)`, or several rows by label.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    array of Axes
        Shape (2, 2).
    """
    panels = np.reshape(axes(ax, 2, 2, sharex=True, figsize=(7.4, 5.0)), (2, 2))
    for (top, bottom), quantity, slope in zip(panels.T, ("entropy", "kl"), ("ds_dlam", "dkl_dlam"), strict=True):
        curve(states, quantity, ax=top).set_xlabel("")
        for k, (name, state) in enumerate(_named(states).items()):
            band(_abscissa(state)[1], getattr(state, slope) * state.lam, ax=bottom, **_line(k, name) | {"label": None})
        _finish(bottom, state, rf"$\lambda\ {LABELS[slope][1:]}")
    return panels


@styled
def plane(state: State, quantities: Sequence[str] = ("entropy", "n_eff"), *, ax: Any = None) -> Any:
    """Maps over T and λ. Unsupported states are grey.

    Parameters
    ----------
    state
        A grid of states, such as `run.at(T=T[:, None], lam=lam)`.
    quantities
        Names of attributes of `State`.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    array of Axes
        One for each quantity.
    """
    quantities = [quantities] if isinstance(quantities, str) else quantities
    if len(state.shape) != 2 or min(state.shape) < 2 or not np.all(state.lam > 0):
        raise ValueError("A map needs a grid of states with λ > 0, such as run.at(T=T[:, None], lam=lam).")
    panels = np.ravel(axes(ax, 1, len(quantities), figsize=(4.1 * len(quantities), 3.2)))
    for panel, quantity in zip(panels, quantities, strict=True):
        label, values = _label(quantity), np.ma.masked_invalid(getattr(state, quantity).value)
        limits = {"xlim": (state.lam.min(), state.lam.max()), "ylim": (state.T.min(), state.T.max())}
        panel.set(xlabel=AXES["lam"], ylabel=AXES["T"], title=label, facecolor="0.85", **limits)
        logarithmic(panel.xaxis)
        logarithmic(panel.yaxis)
        if values.count():
            # Interpolating in T and λ themselves, rather than across the page, would ripple the contours.
            x, y = ((np.log(v) - np.log(v.min())) / np.ptp(np.log(v)) for v in (state.lam, state.T))
            filled = panel.contourf(x, y, values, levels=12, cmap="viridis", transform=panel.transAxes)
            panel.figure.colorbar(filled, ax=panel)
        panel.plot(1, 1, "*", color="white", markeredgecolor="black", markersize=10, clip_on=False, zorder=5)
    return panels
