"""The grand ensemble: a Poisson number of independent samplers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..run import Run
from ..run.display import Printable, Table
from ..run.estimate import Estimate, propagate
from ..run.state import Sources


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Extensive(Estimate):
    """⟨N⟩ times `per_sampler`. Where `value` underflows or overflows, `sign` and `log_abs` still hold it."""

    per_sampler: Estimate
    log_abs: Estimate

    @property
    def sign(self) -> Any:
        return np.sign(self.per_sampler.value)


@dataclass(frozen=True, eq=False, repr=False)
class Grand(Printable):
    """The grand ensemble at chemical potential μ. `log_z` and `single_enthalpy` are those of one sampler."""

    T: Any
    mu: Any
    log_z: Estimate
    single_enthalpy: Estimate

    def __post_init__(self) -> None:
        object.__setattr__(self, "mu", np.asarray(self.mu, dtype=float)[()])
        if not np.isfinite(self.mu).all():
            raise ValueError("The chemical potential mu must be finite.")

    def _times_n(self, factor: Estimate | ArrayLike) -> Extensive:
        each = 0 * self.log_mean_n + factor
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            product = propagate(np.exp, self.log_mean_n) * each
            log_abs = self.log_mean_n + propagate(lambda x: np.log(np.abs(x)), each)
        return Extensive(product.value, product.shifts, per_sampler=each, log_abs=log_abs)

    @property
    def log_mean_n(self) -> Estimate:
        """ln⟨N⟩ = μ/T + ln Z."""
        return self.log_z + self.mu / self.T

    @property
    def mean_n(self) -> Extensive:
        """⟨N⟩, which is also the variance of N."""
        return self._times_n(1.0)

    @property
    def log_xi(self) -> Extensive:
        """ln Ξ = ⟨N⟩."""
        return self.mean_n

    @property
    def xi(self) -> Estimate:
        """Ξ itself, which is infinite in floating point beyond ⟨N⟩ = 709."""
        with np.errstate(over="ignore"):
            return propagate(np.exp, self.log_xi)

    @property
    def potential(self) -> Extensive:
        """Ω = −T⟨N⟩."""
        return self._times_n(-self.T)

    @property
    def enthalpy(self) -> Extensive:
        """H_G = ⟨N⟩(H − μ)."""
        return self._times_n(self.single_enthalpy - self.mu)

    @property
    def internal_energy(self) -> Extensive:
        """U_G = ⟨N⟩H."""
        return self._times_n(self.single_enthalpy)

    @property
    def entropy(self) -> Extensive:
        """S_G = ⟨N⟩[1 + (H − μ)/T]."""
        return self._times_n(1 + (self.single_enthalpy - self.mu) / self.T)

    def table(self) -> Table:
        each = {"H_G": self.enthalpy, "U_G": self.internal_energy, "S_G": self.entropy}
        columns = {"T": self.T, "μ": self.mu, "ln⟨N⟩": self.log_mean_n}
        return Table.of(columns | {f"{name}/⟨N⟩": x.per_sampler for name, x in each.items()})


def grand(
    run: Run, mu: ArrayLike, T: ArrayLike = 1.0, lam: ArrayLike = 1.0, J: Sources = None, measure: str = "flat"
) -> Grand:
    """Ξ, ⟨N⟩, Ω, H_G, U_G and S_G at chemical potential `mu`. Arrays broadcast. μ = G gives ⟨N⟩ = 1.

    Parameters
    ----------
    run
        A run that supports the states asked for.
    mu
        The chemical potential μ.
    T, lam, J, measure
        As for `Run.at`.

    Returns
    -------
    Grand
        Each quantity with the shape that the arrays broadcast to.
    """
    state = run.at(T, lam, J, measure)
    return Grand(state.T, mu, state.log_z, state.enthalpy)
