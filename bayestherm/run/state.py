"""The thermodynamics of a run at any (T, λ, J)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, resample
from ..errors import unknown, warn
from .display import Printable, Table
from .ensembles import Block, Ensembles
from .estimate import Estimate
from .record import Record
from .summary import Summary, covariance, summarise

Sources = ArrayLike | Mapping[str, ArrayLike] | None
MEASURES = ("flat", "covolume")
MOST_STATES = 10**6


class State(Printable):
    """The ensemble p ∝ (L^λ π e^(J·θ))^(1/T), or an array of them. Made by `Run.at`.

    Each quantity is an `Estimate` with the shape of the states, and NaN where the run does not support the state.
    With Φ = −λ ln L − ln π − J·θ, they follow Kuntz et al. (2024).
    """

    def __init__(
        self, run: Record, T: ArrayLike, lam: ArrayLike, J: Sources, measure: str, quiet: bool = False
    ) -> None:
        if measure not in MEASURES:
            raise ValueError(unknown("measure", measure, MEASURES))
        self.run, self.measure, self._quiet = run, measure, quiet
        sources = _sources(run, J)
        self.shape = np.broadcast_shapes(np.shape(T), np.shape(lam), sources.shape[:-1])
        if (count := int(np.prod(self.shape))) not in range(1, MOST_STATES + 1):
            raise ValueError(f"Ask for 1 to {MOST_STATES:,} states at a time, not {count:,}.")
        self.T, self.lam = (np.broadcast_to(np.asarray(x, dtype=float), self.shape)[()] for x in (T, lam))
        self.J = np.broadcast_to(sources, (*self.shape, len(run.parameters)))
        if not (np.all(self.T > 0) and np.all(self.lam >= 0) and np.isfinite(self.T + self.lam + self.J.sum(-1)).all()):
            raise ValueError("T must be positive, λ not negative, and T, λ and J all finite.")
        self._all = Ensembles(
            run, np.ravel(self.T), np.ravel(self.lam), self.J.reshape(count, -1), measure == "covolume"
        )
        self._T, self._lam = self._all.T[:, None], self._all.lam[:, None]
        self._moments = self._all.moments()
        self._good = self._moments.good & (run.fault is None) & (run.proper | (self._all.lam > 0))
        if not self._all.lam.all():
            self._good &= (self._all.lam > 0) | (self._exact_log_z0 != np.inf)
        if run.log_prior is None:
            self._good &= self._all.T == 1
        if not run.separate:
            self._good &= self._all.lam == 1
        if not self._good.all():
            self._warn_unsupported()

    def _warn(self, message: str) -> None:
        """At most one warning for a whole array of states."""
        if not self._quiet:
            warn(message)
        self._quiet = True

    def _warn_unsupported(self) -> None:
        if self.run.fault:
            return self._warn(f"Every result of this run is NaN: {self.run.fault}")
        bad = np.flatnonzero(~self._good)
        T, lam, J = self._all.T[bad[0]], self._all.lam[bad[0]], self._all.J[bad[0]]
        first = f"T = {T:g}, λ = {lam:g}" + (f", J = {J.tolist()}" if J.any() else "")
        others = f" and {len(bad) - 1} more" if len(bad) > 1 else ""
        return self._warn(
            f"NaN at {first}{others}: too few effective points, heavy-tailed weights, or an infinite Z. "
            f"This run supports {self.run.support}. To widen that, pass T=(low, high) and lam=(low, high) "
            "to bt.sample or bt.extend."
        )

    def _estimate(self, stack: Array, known: bool | Array = True) -> Estimate:
        """From shape (states, ..., 1 + replicates), with NaN where the state is unsupported or the value unknown."""
        keep = (self._good & known).reshape(-1, *[1] * (stack.ndim - 1))
        return self.run.replicates.source.estimate(np.where(keep, stack, np.nan).reshape(self.shape + stack.shape[1:]))

    @property
    def _has_prior(self) -> bool:
        return self.run.log_prior is not None

    @property
    def supported(self) -> Any:
        """Whether the run can answer at each state."""
        return self._good.reshape(self.shape)[()]

    @property
    def ess(self) -> Any:
        """The effective number of points behind each state. It does not allow for correlation along a chain."""
        return self._moments.ess.reshape(self.shape)[()]

    @cached_property
    def _exact_log_z0(self) -> Array:
        """ln Z at λ = 0 where the prior alone gives it, else NaN."""
        T, J, table = self._all.T, self._all.J, self.run.prior_table
        if self.measure != "flat" or not self.run.proper:
            return np.full(len(T), np.nan)
        return np.where((T == 1) & ~J.any(1), 0.0, np.nan if table is None else table.log_z(T, J))

    @cached_property
    def _log_z(self) -> Array:
        """ln Z without its offset."""
        log_z, prior = self._moments.log_z, self._all.lam == 0
        if not prior.any() or not self.run.normalised:
            return log_z
        exact = self._exact_log_z0 - self._all.offset
        return np.where((prior & ~np.isnan(exact))[:, None], exact[:, None], log_z)

    @cached_property
    def _log_ratio(self) -> Array:
        """ln(Z/Z at λ = 0), without the likelihood's offset."""
        log_z0 = np.repeat((self._exact_log_z0 - self._all.prior_offset)[:, None], self._log_z.shape[1], 1)
        if not self.run.proper:
            self._warn("KL and ΔG are NaN: they are measured from the prior, and an improper prior is no ensemble.")
        elif (sampled := np.isnan(log_z0[:, 0])).any():
            states, index = np.unique(np.c_[self._all.T, self._all.J][sampled], axis=0, return_inverse=True)
            prior = State(self.run, states[:, 0], 0.0, states[:, 1:], self.measure, quiet=True)
            log_z0[sampled] = np.where(prior._good[:, None], prior._log_z, np.nan)[index.ravel()]
        lost = ~np.isfinite(log_z0[:, :1]) & (self._lam > 0)
        if (lost[:, 0] & self._good).any() and self.run.normalised:
            self._warn(
                f"KL and ΔG are NaN at T = {self._T[lost][0]:g}: the ensemble at λ = 0, from which they are measured, "
                f"has an infinite Z or was not sampled. This run supports {self.run.support}; "
                "pass T=(low, high), lam=(0, high) to bt.sample to widen that."
            )
        with np.errstate(invalid="ignore"):
            return np.where(lost, np.nan, np.where(self._lam > 0, self._log_z - log_z0, 0.0))

    @cached_property
    def relative_log_z(self) -> Estimate:
        """ln Z, up to one unknown constant if the run has no normalisation. Its differences are always meaningful."""
        return self._estimate(self._log_z + self._all.offset[:, None])

    @cached_property
    def log_z(self) -> Estimate:
        """ln Z = ln ∫ dμ e^(−Φ/T). At T = λ = 1 it is the log evidence."""
        return self.relative_log_z if self.run.normalised else self.relative_log_z * np.nan

    @cached_property
    def free_energy(self) -> Estimate:
        """G = −T ln Z."""
        return self.log_z * -self.T

    @cached_property
    def enthalpy(self) -> Estimate:
        """H = ⟨Φ⟩."""
        return self._estimate(-self._T * (self._moments.mean + self._all.offset[:, None]), self._has_prior)

    @cached_property
    def entropy(self) -> Estimate:
        """S = −⟨ln p⟩ = ln Z + H/T."""
        return self._estimate(self._log_z - self._moments.mean, self._has_prior and self.run.normalised)

    @cached_property
    def heat_capacity(self) -> Estimate:
        """C = Var(Φ)/T²."""
        return self._estimate(self._moments.variance, self._has_prior)

    @cached_property
    def n_eff(self) -> Estimate:
        """The effective dimension 2C, which for a Gaussian is the number of parameters."""
        return 2 * self.heat_capacity

    @cached_property
    def kl(self) -> Estimate:
        """The Kullback–Leibler divergence from the ensemble at λ = 0, in nats."""
        return self._estimate(self._lam / self._T * self._moments.log_l - self._log_ratio, self.run.normalised)

    @cached_property
    def delta_g(self) -> Estimate:
        """ΔG = −T ln(Z/Z at λ = 0): the least work that turns the prior into this ensemble."""
        return self._estimate(-self._T * self._log_ratio - self._lam * self._all.log_l_offset, self.run.normalised)

    @cached_property
    def _holds_zeros(self) -> Array:
        return (self._lam == 0) & self._all.has_zeros

    @cached_property
    def mean_log_l(self) -> Estimate:
        """⟨ln L⟩ = −∂G/∂λ."""
        mean = np.where(self._holds_zeros, -np.inf, self._moments.log_l + self._all.log_l_offset)
        return self._estimate(mean, self.run.separate)

    @cached_property
    def _covariances(self) -> tuple[Array, Array]:
        """Var(ln L) and Cov(ln L, −Φ/T), over the points where L > 0."""
        log_l, mean = self._moments.log_l, self._moments.mean

        def terms(block: Block) -> Iterator[Array]:
            gap = self._all.columns[0] - log_l[block.rows, :1]
            yield gap * gap
            yield gap * (block.exponent - mean[block.rows, :1])

        square, product = self._all.averages(terms).transpose(1, 0, 2)
        shift = log_l - log_l[:, :1] if self.run.separate else np.nan
        return square - shift**2, product - shift * (mean - mean[:, :1])

    @cached_property
    def dimension(self) -> Estimate:
        """2 Var(λ ln L)/T², the likelihood's share of n_eff. The two agree under a flat prior."""
        return self._estimate(2 * (self._lam / self._T) ** 2 * self._covariances[0])

    @cached_property
    def var_log_l(self) -> Estimate:
        """Var(ln L)."""
        return self._estimate(np.where(self._holds_zeros, np.inf, self._covariances[0]))

    @cached_property
    def dkl_dlam(self) -> Estimate:
        """dKL/dλ = λ Var(ln L)/T²."""
        return self._estimate(self._lam / self._T**2 * self._covariances[0])

    @cached_property
    def ds_dlam(self) -> Estimate:
        """dS/dλ = Cov(ln L, Φ)/T². Where L vanishes on part of the prior, S drops at once: the slope at 0 is −inf."""
        return self._estimate(np.where(self._holds_zeros, -np.inf, -self._covariances[1] / self._T), self._has_prior)

    def average(self, values: ArrayLike) -> Estimate:
        """⟨f⟩, given f at each of the run's points: shape (points, ...) gives (*states, ...)."""
        f = np.asarray(values, dtype=float)
        if f.shape[:1] != self.run.log_l.shape:
            raise ValueError(f"Give one value for each of the run's {len(self.run.log_l)} points, not shape {f.shape}.")
        columns = np.ascontiguousarray(f.reshape(len(f), -1).T)
        stack = self._all.averages(lambda _: iter(columns)) if columns.size else self._log_z[:, None][:, :0]
        return self._estimate(stack.reshape(len(stack), *f.shape[1:], stack.shape[-1]))

    @cached_property
    def mean(self) -> Estimate:
        """⟨θ⟩ of the free parameters, on the last axis. For a periodic parameter see `summary`."""
        return self.average(self.run.theta - self._all.centre) + self._all.centre

    @cached_property
    def covariance(self) -> Estimate:
        """Cov(θ) of the free parameters, on the last two axes."""
        return self._estimate(np.array([covariance(self.run, row) for block in self._all for row in block.weight]))

    @cached_property
    def weights(self) -> Array:
        """The probability of each of the run's points: shape (*states, points)."""
        weight = np.concatenate([block.weight for block in self._all])
        weight /= np.where(self._good, weight.sum(1), np.nan)[:, None]
        return weight.reshape(*self.shape, -1)

    def _single(self, purpose: str) -> Array:
        if self.shape:
            raise ValueError(f"{purpose} needs a single state, not an array of shape {self.shape}.")
        return self.weights

    def draws(self, size: int = 4000, seed: int | np.random.Generator | None = None) -> Array:
        """Equally weighted draws of the free parameters, resampled from the run's points: shape (size, d)."""
        weight = self._single("Drawing")
        if not self.supported:
            return np.full((size, len(self.run.parameters)), np.nan)
        return self.run.theta[resample(weight, size, np.random.default_rng(seed))]

    def summary(self) -> Summary:
        """Mean, standard deviation, median and 68% interval of every free and derived parameter."""
        return summarise(self.run, self._single("A summary"))

    def table(self) -> Table:
        columns = {"ln Z": self.log_z, "S": self.entropy, "n_eff": self.n_eff}
        if self.run.proper:
            columns["KL"] = self.kl
        rows = [
            [f"{np.asarray(self.T)[i]:g}", f"{np.asarray(self.lam)[i]:g}", *(x[i] for x in columns.values())]
            for i, _ in zip(np.ndindex(self.shape), range(20), strict=False)
        ]
        more = self._all.T.size - len(rows)
        return Table(["T", "λ", *columns], rows, note=f"and {more:,} more states" if more else "")


def _sources(run: Record, J: Sources) -> Array:
    """J as an array whose last axis runs over the free parameters."""
    names = run.names
    if J is None or not names:
        return np.zeros(len(names))
    if isinstance(J, Mapping):
        for name in set(J) - set(names):
            raise ValueError(unknown("free parameter", name, names))
        return np.stack(np.broadcast_arrays(*(np.asarray(J.get(name, 0), dtype=float) for name in names)), -1)
    sources = np.asarray(J, dtype=float)
    if sources.shape[-1:] == (len(names),):
        return sources
    if len(names) == 1 or (sources.ndim == 0 and sources == 0):
        return sources[..., None] * np.ones(len(names))
    raise ValueError(
        f"J needs one entry for each of {names} on its last axis, or a dict by name; not shape {sources.shape}."
    )
