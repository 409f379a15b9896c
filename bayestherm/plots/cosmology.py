"""The Hubble diagram."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import Array, resample
from ..cosmology.supernovae import Supernovae
from ..run import Run
from .style import COLOURS, axes, logarithmic, styled

__all__ = ["hubble"]

BINS = 12


@styled
def hubble(supernovae: Supernovae, run: Run, *, ax: Any = None) -> Any:
    """Distance moduli with the run's best fit; below, the residuals and the 68% band of the posterior.

    Any offset in magnitude is taken out of the data, and calibrators are left out.

    Parameters
    ----------
    supernovae
        The likelihood, which holds the data.
    run
        A run of a model that uses it.
    ax
        Axes to draw on. The default is a new figure.

    Returns
    -------
    array of Axes
        The upper panel and the lower.
    """
    state = run.at()
    if not state.supported or not set(supernovae.parameters) <= {*run.names, *run.fixed}:
        raise ValueError(f"A Hubble diagram needs a run with a result for {', '.join(supernovae.parameters)}.")
    rows = np.r_[run.log_l.argmax(), resample(state.weights, 400, np.random.default_rng(0))]
    values = run.fixed | dict(zip(run.names, run.theta[rows].T, strict=True))
    theta = np.column_stack([np.broadcast_to(values[name], len(rows)) for name in supernovae.parameters])
    flow = supernovae.in_flow
    z, sigma, offsets = supernovae.redshift[flow], supernovae.sigma[flow], supernovae.best_offset(theta).sum(-1)
    grid = np.geomspace(z.min() / 1.1, z.max() * 1.1, 100)
    curves = supernovae.modulus(theta, grid) + (offsets - offsets[0])[:, None]
    moduli = supernovae.data[flow] - offsets[0]
    residuals = moduli - supernovae.predict(theta[0])[flow]

    top, bottom = axes(ax, 2, figsize=(5.2, 4.4), sharex=True, height_ratios=[2, 1.1])
    crowded = len(z) > 8 * BINS
    _data(top, z, moduli, sigma, ("0.4", "0.75"))
    top.plot(grid, curves[0], color=COLOURS[0], label="best fit")
    _data(bottom, z, residuals, sigma, ("0.7", "0.88") if crowded else ("0.4", "0.75"))
    bottom.axhline(0, color=COLOURS[0], linewidth=0.8)
    low, high = np.quantile(curves[1:] - curves[0], [0.16, 0.84], axis=0)
    bottom.fill_between(grid, low, high, color=COLOURS[0], alpha=0.4, linewidth=0, zorder=2)
    handles = top.get_legend_handles_labels()[0]
    if crowded:
        binned = _binned(z, residuals, sigma)
        handles.append(bottom.errorbar(*binned, fmt="s", markersize=3, color=COLOURS[1], label="weighted means"))
        reach = np.quantile(np.abs(residuals), 0.9)
        bottom.set_ylim(-reach, reach)
    top.set_ylabel(r"distance modulus $\mu$")
    top.legend(handles=handles, loc="upper left")
    bottom.set(xlabel="redshift $z$", ylabel=r"$\Delta\mu$", xlim=grid[[0, -1]])
    logarithmic(bottom.xaxis)
    return np.array([top, bottom])


def _data(ax: Any, z: Array, y: Array, sigma: Array, colours: tuple[str, str]) -> None:
    """Points with error bars. The bars are one broken line, which draws many times faster than `errorbar`."""
    size, common = 1.6 if len(z) > 8 * BINS else 3, {"zorder": 1, "rasterized": len(z) > 5000}
    for part in np.array_split(np.arange(len(z)), 1 + len(z) // 2000):  # Agg limits the size of a path
        bars = y[part, None] + sigma[part, None] * [-1, 1, np.nan]
        ax.plot(z[part].repeat(3), bars.ravel(), color=colours[1], linewidth=size / 4, **common)
    ax.plot(z, y, "o", markersize=size, color=colours[0], label=f"{len(z):,} data", **common)


def _binned(z: Array, residuals: Array, sigma: Array) -> tuple[Array, Array, Array]:
    """Weighted means of equally many points, as a guide to the eye: their errors ignore any correlations."""
    order, starts = np.argsort(z), np.arange(BINS) * len(z) // BINS
    weight, redshift, residual = np.add.reduceat((np.array([0 * z + 1, z, residuals]) / sigma**2)[:, order], starts, 1)
    return redshift / weight, residual / weight, weight**-0.5
