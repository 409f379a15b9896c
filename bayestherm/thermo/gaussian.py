"""The Gaussian system, in closed form."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import LOG_2PI, Array
from ..errors import unknown
from ..run.display import Printable, Table
from ..run.estimate import Estimate
from ..run.state import MEASURES
from .grand_ensemble import Grand
from .ladder import Curves
from .processes import Process


class GaussianSystem(Printable):
    """The potential Φ = ½ θᵀFθ at temperature T, under sources J. Every quantity is an `Estimate` with no error.

    V = F⁻¹ acts as a volume and P = −½ JJᵀ as a pressure. Below, q = JᵀVJ, and s is 0 under the covolume
    and ½ ln det V under the flat measure.

    Parameters
    ----------
    fisher
        F, of shape (..., n, n), or a number for n = 1.
    T, J
        J has shape (..., n), and its leading axes broadcast with those of `T` and `fisher`.
    measure
        "flat", or "covolume" as in Kuntz et al. (2024).
    """

    def __init__(self, fisher: ArrayLike, T: ArrayLike = 1.0, J: ArrayLike = 0.0, measure: str = "flat") -> None:
        if measure not in MEASURES:
            raise ValueError(unknown("measure", measure, MEASURES))
        self.fisher, self.measure = _positive_definite(fisher, "fisher"), measure
        self.n = self.fisher.shape[-1]
        self.T, self.J = np.asarray(T, dtype=float)[()], _vectors(J, self.n, "J")
        if not (np.all(self.T > 0) and np.isfinite(self.T).all()):
            raise ValueError("T must be positive and finite.")
        self.volume, self.pressure = np.linalg.inv(self.fisher), -self.J[..., None] * self.J[..., None, :] / 2
        self._mean = (self.volume @ self.J[..., None])[..., 0]
        self._q = np.vecdot(self.J, self._mean)
        self._s = -np.linalg.slogdet(self.fisher)[1] / 2 * (measure == "flat")
        self._zero = Estimate(0 * (self.T + self._q))

    def at(
        self, T: ArrayLike | None = None, J: ArrayLike | None = None, fisher: ArrayLike | None = None
    ) -> GaussianSystem:
        """The same system with some of T, J and F changed."""
        given = zip((fisher, T, J), (self.fisher, self.T, self.J), strict=True)
        fisher, T, J = (old if new is None else new for new, old in given)
        if np.shape(np.atleast_2d(fisher))[-1] != self.n:
            raise ValueError(f"The new Fisher matrix must be {self.n} × {self.n} too.")
        return GaussianSystem(fisher, T, J, self.measure)

    @property
    def log_z(self) -> Estimate:
        """ln Z = (n/2) ln 2πT + s + q/2T."""
        return Estimate(self.n / 2 * (LOG_2PI + np.log(self.T)) + self._s + self._q / (2 * self.T))

    @property
    def entropy(self) -> Estimate:
        """S = (n/2)(1 + ln 2πT) + s."""
        return self._zero + self.n / 2 * (1 + LOG_2PI + np.log(self.T)) + self._s

    @property
    def heat_capacity(self) -> Estimate:
        """C = n/2."""
        return self._zero + self.n / 2

    @property
    def n_eff(self) -> Estimate:
        return 2 * self.heat_capacity

    @property
    def internal_energy(self) -> Estimate:
        """U = nT/2."""
        return self.heat_capacity * self.T

    @property
    def enthalpy(self) -> Estimate:
        """H = ⟨Φ − J·θ⟩ = U + P:V."""
        return self.internal_energy - self._q / 2

    @property
    def helmholtz(self) -> Estimate:
        """A = U − TS."""
        return self.internal_energy - self.entropy * self.T

    @property
    def free_energy(self) -> Estimate:
        """G = A + P:V."""
        return self.helmholtz - self._q / 2

    @property
    def energy(self) -> Estimate:
        """E = ⟨Φ⟩ = U + q/2."""
        return self.internal_energy + self._q / 2

    @property
    def energy_variance(self) -> Estimate:
        """Var Φ = nT²/2 + Tq."""
        return (self.internal_energy + self._q) * self.T

    @property
    def mean(self) -> Estimate:
        """⟨θ⟩ = VJ."""
        return self._zero[..., None] + self._mean

    @property
    def covariance(self) -> Estimate:
        """Cov θ = TV."""
        return (self._zero + self.T)[..., None, None] * self.volume

    def grand(self, mu: ArrayLike) -> Grand:
        """The grand ensemble at chemical potential `mu`."""
        return Grand(self.T, mu, self.log_z, self.enthalpy)

    def adiabatic(self, fisher: ArrayLike) -> Transition:
        """Change F at fixed S and J. T stays as it is under the covolume, and T (det V)^(1/n) does otherwise."""
        end = self.at(fisher=fisher)
        end = end.at(T=self.T * np.exp(2 * (self._s - end._s) / self.n))
        return self._process(end, 0.0, self.n / 2 * (end.T - self.T) - (end._q - self._q) / 2)

    def isothermal(self, fisher: ArrayLike | None = None, J: ArrayLike | None = None) -> Transition:
        """Change F, J or both at fixed T."""
        end = self.at(J=J, fisher=fisher)
        heat = self.T * (end._s - self._s)
        return self._process(end, heat, -(end._q - self._q) / 2 - heat)

    def isobaric(self, T: ArrayLike) -> Transition:
        """Change T at fixed J and F."""
        return self.isochoric(T)

    def isochoric(self, T: ArrayLike | None = None, J: ArrayLike | None = None) -> Transition:
        """Change T, J or both at fixed F."""
        end = self.at(T, J)
        return self._process(end, self.n / 2 * (end.T - self.T), -(end._q - self._q) / 2)

    def _process(self, end: GaussianSystem, heat: ArrayLike, work: ArrayLike) -> Transition:
        return Transition(end._zero + heat, end._zero + work, end.enthalpy - self.enthalpy, self, end)

    def table(self) -> Table:
        potentials = {"U": self.internal_energy, "H": self.enthalpy, "A": self.helmholtz, "G": self.free_energy}
        return Table.of({"T": self.T, "ln Z": self.log_z, "S": self.entropy} | potentials)


@dataclass(frozen=True, eq=False, repr=False)
class Transition(Process):
    """A process of the Gaussian system. The next one can begin from `end`."""

    start: GaussianSystem
    end: GaussianSystem


@dataclass(frozen=True, eq=False, repr=False)
class NormalPosterior(Curves):
    mean: Estimate
    covariance: Estimate


def normal_posterior(
    fisher: ArrayLike,
    peak: ArrayLike,
    prior_mean: ArrayLike,
    prior_covariance: ArrayLike,
    T: ArrayLike = 1.0,
    lam: ArrayLike = 1.0,
    J: ArrayLike = 0.0,
    measure: str = "flat",
) -> NormalPosterior:
    """ln L = −½ (θ − peak)ᵀF(θ − peak) under a normal prior, in closed form at any (T, λ, J). Arrays broadcast.

    Parameters
    ----------
    fisher, peak
        The matrix F, shape (d, d), and the point of highest likelihood, shape (d,).
    prior_mean, prior_covariance
        Shapes (d,) and (d, d).
    T, lam, J, measure
        As for `Run.at`.

    Returns
    -------
    NormalPosterior
        The exact thermodynamics of each state.
    """
    if measure not in MEASURES:
        raise ValueError(unknown("measure", measure, MEASURES))
    F, prior = _positive_definite(fisher, "fisher"), _positive_definite(prior_covariance, "prior_covariance")
    n, coupling = F.shape[-1], np.asarray(lam, dtype=float)
    if prior.shape[-1] != n or not np.all((coupling >= 0) & np.isfinite(coupling)):
        raise ValueError(f"prior_covariance must be {n} × {n} like fisher, and λ finite and not negative.")
    # About the prior's mean, this is the Gaussian system with F → λF + Π, and the peak's pull as a source.
    origin, sources = _vectors(prior_mean, n, "prior_mean"), _vectors(J, n, "J")
    gap = _vectors(peak, n, "peak") - origin
    pull = coupling[..., None] * (F @ gap[..., None])[..., 0]
    system = GaussianSystem(coupling[..., None, None] * F + np.linalg.inv(prior), T, pull + sources)
    constant = (np.vecdot(pull, gap) + np.linalg.slogdet(2 * np.pi * prior)[1]) / 2 - np.vecdot(sources, origin)
    log_z = system.log_z - constant / system.T + np.linalg.slogdet(F)[1] / 2 * (measure == "covolume")
    return NormalPosterior(
        system.T, log_z, system.enthalpy + constant, system.heat_capacity, system.mean + origin, system.covariance
    )


def _positive_definite(given: ArrayLike, name: str) -> Array:
    matrix = np.atleast_2d(np.asarray(given, dtype=float))
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    if matrix.shape[-2] == matrix.shape[-1] and np.isfinite(matrix).all() and (diagonal > 0).all():
        unit = matrix / np.sqrt(diagonal[..., None] * diagonal[..., None, :])
        if np.allclose(unit, unit.mT, atol=1e-6) and (np.linalg.eigvalsh(unit) > 1e-13).all():
            return matrix
    raise ValueError(f"{name} must be a square, symmetric and positive-definite matrix.")


def _vectors(given: ArrayLike, n: int, name: str) -> Array:
    x = np.asarray(given, dtype=float)
    if x.shape[-1:] != (n,) and (n == 1 or (x.ndim == 0 and x == 0)):
        x = x[..., None] * np.ones(n)
    if x.shape[-1:] != (n,) or not np.isfinite(x).all():
        raise ValueError(f"{name} must be finite, with {n} entries on its last axis. It has shape {x.shape}.")
    return x
