"""The Gaussian system, the work of switching, and weak non-Gaussianity."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Array
from ..thermo import GaussianSystem, NonGaussianity, Switch, Transition
from .style import COLOURS, GREY, axes, band, dots, logarithmic, styled, text

__all__ = ["dissipation", "gaussian_system", "non_gaussianity", "processes", "work"]

TEMPERATURE = "temperature $T$"
SHARES = np.linspace(0, 1, 101)


@styled
def gaussian_system(system: GaussianSystem, *, ax: Any = None) -> Any:
    """One state of the Gaussian system as T and then J are scaled, and its four potentials.

    Parameters
    ----------
    system
        One state.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    array of Axes
        A row of 3.
    """
    if system.log_z.shape:
        raise ValueError("Draw one state of the Gaussian system, not an array of them.")
    heated, pulled, potentials = panels = np.ravel(axes(ax, 1, 3))
    for colour, factor, pull, name in zip(COLOURS, (0.25, 1, 4), (0, 1, 2), ("0", "J", "2J"), strict=False):
        _outline(heated, system.at(T=factor * system.T, J=0), color=colour, label=f"$T = {factor * system.T:g}$")
        _outline(pulled, system.at(J=pull * system.J), color=colour, label=f"source ${name}$")
    heated.set_title("Heating, with no source")
    pulled.set_title(f"Sources, at $T = {system.T:g}$")
    warmed = system.at(T=system.T * (0.02 + 2 * SHARES))
    for name, label in {"internal_energy": "U", "enthalpy": "H", "helmholtz": "A", "free_energy": "G"}.items():
        band(warmed.T, getattr(warmed, name), ax=potentials, label=f"${label}$")
    potentials.set(xlabel=TEMPERATURE, ylabel="potential", title="Potentials, with source $J$", xlim=(0, warmed.T[-1]))
    for panel in panels:
        panel.legend()
    return panels


def _outline(ax: Axes, system: GaussianSystem, **line: Any) -> None:
    """The 1σ ellipse of the first two parameters, or the density if there is only one."""
    mean, root = system.mean.value[:2], np.linalg.cholesky(system.covariance.value[:2, :2])
    if system.n == 1:
        z = 7 * SHARES - 3.5
        ax.plot(mean + root[0] * z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / root[0], **line)
        ax.set(xlabel=r"$\theta$", ylabel="density")
    else:
        angle = 2 * np.pi * SHARES
        ax.plot(*(mean[:, None] + root @ [np.cos(angle), np.sin(angle)]), **line)
        ax.set(xlabel=r"$\theta_1$", ylabel=r"$\theta_2$")
        ax.margins(0.15, 0.3)


@styled
def processes(transitions: Mapping[str, Transition], *, ax: Any = None) -> Any:
    """Processes of the Gaussian system by label: in the (S, T) plane, and their heat and work.

    Parameters
    ----------
    transitions
        The processes by label. Give each an array of end states, such as `system.isobaric(T=np.linspace(1, 2))`, to
        trace its path.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    array of Axes
        A row of panels.
    """
    plane, balance = panels = np.ravel(axes(ax, 1, 2))
    for k, (name, process) in enumerate(transitions.items()):
        S, T = (np.ravel(x) for x in np.broadcast_arrays(process.end.entropy.value, process.end.T))
        plane.plot(S, T, marker="o", markevery=[len(S) - 1], linestyle="--" if k % 2 else "-", label=text(name))
        plane.plot(process.start.entropy.value, process.start.T, "s", color="black", zorder=3)
    plane.set(xlabel="entropy $S$", ylabel=TEMPERATURE)
    places = np.arange(len(transitions))
    bars = [("heat", "heat $Q$", "0.8"), ("work", "work $W$", "0.5"), ("delta_h", r"$\Delta H$", "0.1")]
    for shift, (name, label, shade) in enumerate(bars, -1):
        totals = [np.ravel(getattr(process, name).value)[-1] for process in transitions.values()]
        balance.bar(places + 0.25 * shift, totals, 0.25, color=shade, label=label)
    balance.axhline(0, color="black", linewidth=0.6)
    balance.set_xticks(places, map(text, transitions))
    balance.set_ylabel("energy")
    for panel in panels:
        panel.legend()
    return panels


@styled
def work(result: Switch, *, ax: Axes | None = None) -> Axes:
    """The forward work and minus the reverse work of a `thermo.switch`. By Crooks's relation they cross at ΔG.

    Parameters
    ----------
    result
        From `thermo.switch`.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax = axes(ax)
    samples = {"forward, $W$": result.forward_work, "reverse, $-W$": -result.reverse_work}
    edges = _edges(np.concatenate(list(samples.values())))
    for colour, (label, values) in zip(COLOURS, samples.items(), strict=False):
        density = np.histogram(values, edges)[0] / len(values) / np.diff(edges)
        ax.stairs(density, edges, color=colour, fill=True, alpha=0.2)
        ax.stairs(density, edges, color=colour, label=label)
    ax.axvline(result.equilibrium.value, color="black", linewidth=1, linestyle="--", label=r"$\Delta G$")
    ax.set(xlabel="work", ylabel="density", title=f"{result.steps:,} steps", xlim=edges[[0, -1]])
    ax.margins(y=0.25)
    ax.legend(loc="upper right")
    return ax


def _edges(values: Array) -> Array:
    """Bins over the bulk: a fast switch has a long tail, and may have infinite work."""
    low, high = np.quantile(values[np.isfinite(values)], [0.002, 0.99])
    margin = max(0.05 * (high - low), 1e-3)
    return np.linspace(low - margin, high + margin, 46)


@styled
def dissipation(results: Sequence[Switch], *, ax: Axes | None = None) -> Axes:
    """The dissipation of switches at several speeds, beside the limit TΛ²/2K of perfect mixing.

    Parameters
    ----------
    results
        From `thermo.switch`, with different numbers of steps.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    if not results:
        raise ValueError("Give at least one result of thermo.switch.")
    ax, results = axes(ax), sorted(results, key=lambda result: result.steps)
    for name, label, marker in (("dissipation", "forward", "o"), ("reverse_dissipation", "reverse", "s")):
        for k, result in enumerate(results):
            style = {"color": COLOURS[marker == "s"], "fmt": marker, "label": None if k else label}
            dots(result.steps, getattr(result, name), ax=ax, **style)
    steps = np.array([results[0].steps / 1.5, results[-1].steps * 1.5])
    ideal = results[0].ideal_dissipation * results[0].steps / steps
    ax.plot(steps, ideal, color=GREY, linewidth=1, label=r"perfect mixing, $T\Lambda^2/2K$")
    ax.set(xlabel="steps $K$", ylabel="dissipated work", xlim=steps)
    logarithmic(ax.xaxis)
    logarithmic(ax.yaxis)
    ax.legend()
    return ax


@styled
def non_gaussianity(results: NonGaussianity | Mapping[str, NonGaussianity], *, ax: Axes | None = None) -> Axes:
    """n − n_eff against T as sampled, with its first order dashed.

    Parameters
    ----------
    results
        A result of `thermo.non_gaussianity`, or several by label.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    Axes
        The axes drawn on. Their `figure` has `savefig`.
    """
    ax, named = axes(ax), results if isinstance(results, Mapping) else {"sampled": results}
    for k, (name, result) in enumerate(named.items()):
        band(result.T, result.sampled, ax=ax, color=COLOURS[k % len(COLOURS)], label=text(name))
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.set_ylim(ax.get_ylim())  # the first order soon leaves the page
    for k, result in enumerate(named.values()):
        ax.plot(result.T, result.predicted.value, color=COLOURS[k % len(COLOURS)], linestyle="--", linewidth=1)
    ax.plot([], [], color=GREY, linestyle="--", linewidth=1, label="first order in $T$")
    ax.set(xlabel=TEMPERATURE, ylabel=r"$n - n_\mathrm{eff}$", xlim=(np.min(result.T), np.max(result.T)))
    logarithmic(ax.xaxis)
    ax.legend()
    return ax
