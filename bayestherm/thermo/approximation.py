"""Gaussians to compare a posterior with: the one with its moments, and Laplace's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..arrays import LOG_2PI, Array, log_sum_exp
from ..errors import warn
from ..evaluation import Evaluator
from ..model import Model
from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import REPLICATES, Estimate, mean_of, propagate
from .ladder import Curves, differentiate
from .mode import STEP, NoExpansion, extrapolated, find_mode, quadratic
from .moments import unwrapped


@dataclass(frozen=True, eq=False, repr=False)
class Approximation(Printable):
    """The potential Φ = minimum + ½ (θ − mean)ᵀ covariance⁻¹ (θ − mean), whose ensemble at T has T × covariance."""

    run: Run
    mean: Estimate
    covariance: Estimate
    minimum: Estimate
    declined: str | None = None  # why every number is NaN

    @property
    def log_z(self) -> Estimate:
        """ln Z at T = 1."""
        return self.at().log_z

    @property
    def entropy(self) -> Estimate:
        """S at T = 1."""
        return self.at().entropy

    def at(self, T: ArrayLike = 1.0) -> Curves:
        """ln Z, H, S, C and n_eff in closed form."""
        T, n = np.asarray(T, dtype=float)[()], len(self.run.parameters)
        if not np.all((T > 0) & np.isfinite(T)):
            raise ValueError("T must be positive and finite.")
        log_z = _log_volume(self.covariance) + n / 2 * np.log(T) - self.minimum / T
        return Curves(T, log_z, self.minimum + n * T / 2, 0 * log_z + n / 2)

    def differenced(self, T: ArrayLike = 1.0) -> Curves:
        """The same by finite differences of ln Z, as `differences` takes them for a run."""
        exact = self.at(T)
        return Curves(exact.T, exact.log_z, *differentiate(lambda rungs: self.at(rungs).log_z, exact.T))

    def cut(self, T: ArrayLike = 1.0, seed: int = 0) -> Curves:
        """The same for the Gaussian cut to the bounds of the prior. The errors include those of its quadrature."""
        whole = self.at(T)
        enthalpy, capacity = differentiate(lambda rungs: self._log_mass(rungs, seed), whole.T)
        log_mass = self._log_mass(np.asarray(whole.T), seed)
        return Curves(whole.T, whole.log_z + log_mass, whole.enthalpy + enthalpy, whole.heat_capacity + capacity)

    def _log_mass(self, T: Array, seed: int) -> Estimate:
        """ln of the probability inside the bounds."""
        from scipy.stats import qmc

        bounds = np.array([p.bounds for p in self.run.parameters]).reshape(-1, 2)
        periodic = np.array([p.kind == "periodic" for p in self.run.parameters], dtype=bool)
        bounds[periodic] += (self.mean.value[periodic] - bounds[periodic].mean(1))[:, None]  # a circle has no seam
        cut = np.flatnonzero(np.isfinite(bounds).any(1))
        if not len(cut) or np.isnan(self.covariance.value).any():
            return Estimate(0 * T)
        rng = np.random.default_rng(seed)
        scrambles = [qmc.Sobol(len(cut), seed=rng).random(64) for _ in range(REPLICATES)]

        def log_mass(mean: Array, covariance: Array, u: Array = scrambles[0]) -> Array:
            root = np.linalg.cholesky(covariance[np.ix_(cut, cut)])
            return _log_box_mass((bounds - mean[:, None])[cut], root, T, u)

        # One scramble is enough to carry the errors of the moments; all of them set the value.
        rough = propagate(log_mass, self.mean, self.covariance)
        ratios = [np.exp(log_mass(self.mean.value, self.covariance.value, u) - rough.value) for u in scrambles]
        return rough + propagate(np.log, mean_of(ratios))

    def table(self) -> Table:
        sd = propagate(lambda c: np.sqrt(np.diag(c)), self.covariance)
        note = f"Declined: {self.declined}." if self.declined else f"ln Z = {self.log_z}, S = {self.entropy}"
        return Table(["parameter", "mean", "sd"], list(zip(self.run.names, self.mean, sd, strict=True)), note=note)


def _log_volume(covariance: Estimate) -> Estimate:
    """½ ln det(2π covariance)."""
    with np.errstate(invalid="ignore"):
        return propagate(lambda c: (np.linalg.slogdet(c)[1] + len(c) * LOG_2PI) / 2, covariance)


def _log_box_mass(bounds: Array, root: Array, T: Array, u: Array) -> Array:
    """ln P(bounds) under N(0, T root rootᵀ), drawing one coordinate after another inside them (Genz 1992)."""
    z, log_weight = np.zeros((*T.shape, *u.shape)), np.zeros((*T.shape, len(u)))
    for i, row in enumerate(root):
        low, high = (special.ndtr((edge / np.sqrt(T)[..., None] - z @ row) / row[i]) for edge in bounds[i])
        log_weight += np.log(np.maximum(high - low, 1e-300))
        z[..., i] = np.clip(special.ndtri(low + u[:, i] * (high - low)), -38, 38)
    return log_sum_exp(log_weight) - np.log(len(u))


def moment_matched(run: Run, lam: float = 1.0) -> Approximation:
    """The Gaussian with the posterior's mean, covariance and ln Z at T = 1.

    `.at(T)` gives its thermodynamics in closed form, `.differenced(T)` by finite differences,
    and `.cut(T)` inside the bounds of the prior. A run without a normalisation is taken to have Z = 1.

    Parameters
    ----------
    run
        A run that supports this λ at T = 1.
    lam
        The power λ of the likelihood.

    Returns
    -------
    Approximation
        The Gaussian, with its entropy and evidence.
    """
    state = run.at(1.0, float(lam))
    if any(p.kind == "periodic" for p in run.parameters) and state.supported:
        state = replace(run, theta=unwrapped(state)).at(1.0, state.lam)
    log_z = state.log_z if run.normalised else 0.0
    return Approximation(run, state.mean, state.covariance, _log_volume(state.covariance) - log_z)


def laplace(run: Run, lam: float = 1.0, *, model: Model | None = None, **execution: Any) -> Approximation:
    """The Gaussian with the posterior's height and curvature at its highest mode.

    It declines, with NaN and a warning, where the mode lies at a wall or has no positive Hessian.
    Its errors are those of the finite differences, not of the approximation.

    Parameters
    ----------
    run
        A run, whose points start the search for the mode.
    lam
        The power λ of the likelihood.
    model
        Needed for a loaded run.
    execution
        `workers`, `executor` and `progress`, as in `bt.sample`.

    Returns
    -------
    Approximation
        As from `moment_matched`.
    """
    model, n = run.require_model(model, "The Laplace approximation"), len(run.parameters)
    with Evaluator(model, **execution) as evaluator:
        try:
            frame = find_mode(evaluator, run.at(1.0, float(lam), quiet=True))
        except NoExpansion as reason:
            warn(f"There is no Laplace approximation: {reason}.")
            nothing = Estimate(np.nan)
            return Approximation(run, nothing * np.ones(n), nothing * np.eye(n), nothing, str(reason))
        fits = []
        for step in (STEP, 2 * STEP):
            value, gradient, hessian = quadratic(frame, frame.origin, step)
            x = -np.linalg.solve(hessian, gradient)
            covariance = frame.basis.T @ np.linalg.solve(hessian, frame.basis)
            fits.append((frame.centre + x @ frame.basis, covariance, value + gradient @ x / 2))
    mean, spread, minimum = map(extrapolated, *fits)
    return Approximation(run, mean, spread, minimum)
