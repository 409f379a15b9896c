"""The thermodynamics of a run at any (T, λ, J)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, resample
from ..errors import unknown, warn
from . import reasons
from .display import Printable, Table
from .ensembles import NAT, Block, Ensembles
from .estimate import Estimate, Source
from .record import Record
from .reliability import EXPLORED_AVERAGE, EXPLORED_ENERGY, Standard, pareto_k
from .summary import Summary, columns_of, covariance, marginal, vectors

Sources = ArrayLike | Mapping[str, ArrayLike] | None
MEASURES = ("flat", "covolume")
MOST_STATES = 10**6


class State(Printable):
    """The ensemble p ∝ (L^λ π e^(J·θ))^(1/T), or an array of them. Made by `Run.at`.

    Each quantity is an `Estimate` with the shape of the states, and NaN where the run does not support the state.
    An average can be NaN in a supported state, if the points that carry it fail the test that the weights passed.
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
        self._offset = self._all.offset.reshape(self.shape)  # added last, so that it costs the errors no digits
        self._moments = self._all.moments()
        obstacles = self._obstacles()
        self._good = ~np.any(list(obstacles.values()), 0)
        if not self._good.all() and not quiet:
            self._warn(reasons.unsupported(self._all, obstacles))

    def _obstacles(self) -> dict[str, Array]:
        """Each reason for which a state can be unsupported, the most basic first, and the states that it holds for."""
        run, T, lam = self.run, self._all.T, self._all.lam
        infinite = (lam == 0) & (self._exact_log_z0 == np.inf) if not lam.all() else np.zeros(len(T), dtype=bool)
        return {
            reasons.FAULT: np.full(len(T), run.fault is not None),
            reasons.IMPROPER: (lam == 0) & (not run.proper),
            reasons.INFINITE: infinite,
            reasons.NO_PRIOR: (T != 1) & (run.log_prior is None),
            reasons.NOT_SEPARATE: (lam != 1) & (not run.separate),
            **{text: self._moments.verdict == verdict for verdict, text in reasons.WEIGHTS.items()},
            reasons.DISCORD: self._all.discordant(self._moments.log_z),
        }

    def _warn(self, message: str) -> None:
        """At most one warning for a whole array of states."""
        if not self._quiet:
            warn(message)
        self._quiet = True

    def _estimate(self, stack: Array, known: bool | Array = True) -> Estimate:
        """From shape (states, ..., 1 + replicates), with NaN where the state is unsupported or the value unknown."""
        keep = (self._good & known).reshape(-1, *[1] * (stack.ndim - 1))
        return self.run.replicates.source.estimate(np.where(keep, stack, np.nan).reshape(self.shape + stack.shape[1:]))

    def _judge(
        self,
        estimate: Estimate,
        deviations: Callable[[Block], Iterator[Array]],
        unit: ArrayLike,
        standard: Standard,
        doubtful: Array | bool = True,
        bounded: Array | bool = False,
    ) -> Array:
        """The verdict on each finite average in the estimate, at the doubtful states: shape (states, averages)."""
        finite = np.isfinite(estimate.value).reshape(len(self._good), -1)
        states = np.flatnonzero(finite.any(1) & doubtful)
        error, unit = np.reshape(estimate.error, finite.shape), np.broadcast_to(unit, finite.shape)
        return finite * self._all.judge_averages(states, deviations, error, unit, standard, bounded)

    def _screen(self, estimate: Estimate, names: Sequence[str], verdict: Array) -> Estimate:
        """The estimate, with NaN and a warning where the verdict is against it."""
        if not verdict.any():
            return estimate
        self._warn(reasons.unsound(self._all, names, verdict))
        return estimate * np.where(verdict, np.nan, 1.0).reshape(estimate.shape)

    def _screen_columns(
        self, estimate: Estimate, names: Sequence[str], columns: Array, power: int = 1, bounded: Array | bool = False
    ) -> Estimate:
        """`_screen` for the means, or with a power of 2 the variances, of columns of shape (names, points)."""

        def deviations(block: Block) -> Iterator[Array]:
            total = block.weight.sum(1)
            for column in columns:
                gap = column - (block.weight @ column / total)[:, None]
                yield gap if power == 1 else gap * gap

        with np.errstate(all="ignore"):
            # A count that is nearly always the same is well known, however few points differ.
            distances = (np.abs(column - column[self._all.best]) for column in columns)
            steps = np.array([x.min(where=x > 0, initial=x.max()) for x in distances])
            verdict = self._judge(estimate, deviations, steps**power, EXPLORED_AVERAGE, bounded=bounded)
        return self._screen(estimate, names, verdict)

    @cached_property
    def _energy_verdict(self) -> Array:
        """On the variance of the energy, and so on its mean, whose error that is."""
        variance, doubtful = self._estimate(self._moments.variance), ~self._moments.settled
        return self._judge(variance, lambda b: iter([self._energy_gap(b) ** 2]), NAT, EXPLORED_ENERGY, doubtful)

    def _screen_energy(self, estimate: Estimate, name: str) -> Estimate:
        return self._screen(estimate, [name], self._energy_verdict * np.isfinite(estimate.value).reshape(-1, 1))

    def _screen_log_l(self, estimate: Estimate, name: str, gap: Callable[[Block], Array]) -> Estimate:
        """`_screen` for a moment of ln L. At λ = 0 that is no part of the energy, and may have any tail."""
        standard = EXPLORED_ENERGY.where(self._all.lam > 0, EXPLORED_AVERAGE)
        return self._screen(estimate, [name], self._judge(estimate, lambda block: iter([gap(block)]), NAT, standard))

    def _energy_gap(self, block: Block) -> Array:
        return block.exponent - self._moments.mean[block.rows, :1]

    def _log_l_gap(self, block: Block) -> Array:
        return self._all.columns[0] - self._moments.log_l[block.rows, :1]

    def _tempered_gap(self, block: Block) -> Array:
        return (self._lam / self._T)[block.rows] * self._log_l_gap(block)

    @cached_property
    def _bounded(self) -> Array:
        return np.array([np.isfinite(parameter.bounds).all() for parameter in self.run.parameters], dtype=bool)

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
    def pareto_k(self) -> Any:
        """The shape of the tail of each state's weights. Above 0.7 the tail is too heavy, unless it holds little."""
        shapes = [pareto_k(weight) for block in self._all for weight in block.weight]
        return np.reshape(shapes, self.shape)[()]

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

    def _with_prior_error(self, estimate: Estimate, slope: Callable[[Array], Array]) -> Estimate:
        """Add the error of the prior's normalisation, given the estimate's slope by a constant in ln π.

        That slope is a function of whether Z at λ = 0 is known exactly, and so does not move with the constant.
        """
        error = self.run.prior_error
        if not error:
            return estimate
        shift = error * slope(~np.isnan(self._exact_log_z0))
        source = Source(1.0, centred=False, origin=f"prior {error!r}")  # runs under one prior have it in common
        return estimate + Estimate(np.zeros(self.shape), {source: shift.reshape(*self.shape, 1)})

    @cached_property
    def relative_log_z(self) -> Estimate:
        """ln Z, up to one unknown constant if the run has no normalisation. Its differences are always meaningful."""
        T, lam, log_z = self._all.T, self._all.lam, self._estimate(self._log_z) + self._offset
        return self._with_prior_error(log_z, lambda exact: ((lam > 0) | ~exact) / T)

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
        mean = self._estimate(self._moments.mean, self._has_prior) + self._offset
        return self._with_prior_error(self._screen_energy(mean, "H") * -self.T, lambda exact: -np.ones(len(exact)))

    @cached_property
    def entropy(self) -> Estimate:
        """S = −⟨ln p⟩ = ln Z + H/T."""
        with np.errstate(invalid="ignore"):  # ∞ − ∞, in a state that is NaN anyway
            entropy = self._estimate(self._log_z - self._moments.mean, self._has_prior and self.run.normalised)
        entropy = self._screen_energy(entropy, "S")
        return self._with_prior_error(entropy, lambda exact: -1.0 * (exact & (self._all.lam == 0)))

    @cached_property
    def heat_capacity(self) -> Estimate:
        """C = Var(Φ)/T²."""
        variance = self._estimate(self._moments.variance, self._has_prior)
        return self._screen_energy(variance, "n_eff")

    @cached_property
    def n_eff(self) -> Estimate:
        """The effective dimension 2C, which for a Gaussian is the number of parameters."""
        return 2 * self.heat_capacity

    @cached_property
    def kl(self) -> Estimate:
        """The Kullback–Leibler divergence from the ensemble at λ = 0, in nats."""
        kl = self._estimate(self._lam / self._T * self._moments.log_l - self._log_ratio, self.run.normalised)
        # Where the energy is sound, so is the likelihood's part of it.
        doubtful = self._energy_verdict[:, 0] != 0
        verdict = self._judge(kl, lambda block: iter([self._tempered_gap(block)]), NAT, EXPLORED_ENERGY, doubtful)
        return self._with_prior_error(self._screen(kl, ["KL"], verdict), self._against_exact_prior)

    def _against_exact_prior(self, exact: Array) -> Array:
        return -1.0 * (exact & (self._all.lam > 0))

    @cached_property
    def delta_g(self) -> Estimate:
        """ΔG = −T ln(Z/Z at λ = 0): the least work that turns the prior into this ensemble."""
        work = self._estimate(-self._T * self._log_ratio, self.run.normalised) - self.lam * self._all.log_l_offset
        return self._with_prior_error(work, self._against_exact_prior)

    @cached_property
    def _holds_zeros(self) -> Array:
        return (self._lam == 0) & self._all.has_zeros

    @cached_property
    def mean_log_l(self) -> Estimate:
        """⟨ln L⟩ = −∂G/∂λ."""
        mean = self._estimate(np.where(self._holds_zeros, -np.inf, self._moments.log_l), self.run.separate)
        return self._screen_log_l(mean, "⟨ln L⟩", self._log_l_gap) + self._all.log_l_offset

    @cached_property
    def _covariances(self) -> tuple[Array, Array]:
        """Var(ln L) and Cov(ln L, −Φ/T), over the points where L > 0."""
        log_l, mean = self._moments.log_l, self._moments.mean

        def terms(block: Block) -> Iterator[Array]:
            gap = self._log_l_gap(block)
            yield gap * gap
            yield gap * self._energy_gap(block)

        square, product = self._all.averages(terms).transpose(1, 0, 2)
        shift = log_l - log_l[:, :1] if self.run.separate else np.nan
        return square - shift**2, product - shift * (mean - mean[:, :1])

    @cached_property
    def dimension(self) -> Estimate:
        """2 Var(λ ln L)/T², the likelihood's share of n_eff. The two agree under a flat prior."""
        variance = self._estimate((self._lam / self._T) ** 2 * self._covariances[0])
        return 2 * self._screen_log_l(variance, "The dimension", lambda b: self._tempered_gap(b) ** 2)

    @cached_property
    def var_log_l(self) -> Estimate:
        """Var(ln L)."""
        variance = self._estimate(np.where(self._holds_zeros, np.inf, self._covariances[0]))
        return self._screen_log_l(variance, "Var(ln L)", lambda b: self._log_l_gap(b) ** 2)

    @cached_property
    def dkl_dlam(self) -> Estimate:
        """dKL/dλ = λ Var(ln L)/T²."""
        slope = self._estimate(self._lam / self._T * self._covariances[0])
        return self._screen_log_l(slope, "dKL/dλ", lambda b: self._tempered_gap(b) * self._log_l_gap(b)) / self.T

    @cached_property
    def ds_dlam(self) -> Estimate:
        """dS/dλ = Cov(ln L, Φ)/T². Where L vanishes on part of the prior, S drops at once: the slope at 0 is −inf."""
        slope = self._estimate(np.where(self._holds_zeros, -np.inf, -self._covariances[1]), self._has_prior)
        return self._screen_log_l(slope, "dS/dλ", lambda b: self._log_l_gap(b) * self._energy_gap(b)) / self.T

    def average(self, values: ArrayLike, name: str = "The average") -> Estimate:
        """The average ⟨f⟩ of any function.

        Parameters
        ----------
        values
            f at each of the run's points, of shape (points, ...).
        name
            What a warning calls it.

        Returns
        -------
        An estimate of shape `(*states, ...)`. It is NaN where a few points or the far tails carry it.
        """
        f = np.asarray(values, dtype=float)
        if f.shape[:1] != self.run.log_l.shape:
            raise ValueError(f"Give one value for each of the run's {len(self.run.log_l)} points, not shape {f.shape}.")
        return self._average(f, [name] * f[0].size)

    def _average(self, f: Array, names: Sequence[str], bounded: Array | bool = False) -> Estimate:
        columns = np.ascontiguousarray(f.reshape(len(f), -1).T)
        stack = self._all.averages(lambda _: iter(columns)) if columns.size else self._log_z[:, None][:, :0]
        mean = self._estimate(stack.reshape(len(stack), *f.shape[1:], stack.shape[-1]))
        return self._screen_columns(mean, names, columns, bounded=bounded)

    @cached_property
    def mean(self) -> Estimate:
        """⟨θ⟩ of the free parameters, on the last axis. For a periodic parameter see `summary`."""
        names = [f"The mean of {name}" for name in self.run.names]
        return self._average(self.run.theta - self._all.centre, names, self._bounded) + self._all.centre

    @cached_property
    def covariance(self) -> Estimate:
        """Cov(θ) of the free parameters, on the last two axes."""
        matrix = self._estimate(np.array([covariance(self.run, row) for block in self._all for row in block.weight]))
        each, names = np.arange(len(self.run.names)), [f"The variance of {name}" for name in self.run.names]
        columns = np.ascontiguousarray(self.run.theta.T)
        lost = np.isnan(self._screen_columns(matrix[..., each, each], names, columns, 2, self._bounded).value)
        return matrix * np.where(lost[..., None] | lost[..., None, :], np.nan, 1.0)

    @cached_property
    def weights(self) -> Array:
        """The probability of each of the run's points, on an axis after those of the states."""
        weight = np.concatenate([block.weight for block in self._all])
        weight /= np.where(self._good, weight.sum(1), np.nan)[:, None]
        return weight.reshape(*self.shape, -1)

    def _single(self, purpose: str) -> Array:
        if self.shape:
            raise ValueError(f"{purpose} needs a single state, not an array of shape {self.shape}.")
        return self.weights

    def draws(self, size: int = 4000, seed: int | np.random.Generator | None = None) -> Array:
        """Equally weighted draws of the free parameters, resampled from the run's points.

        Parameters
        ----------
        size
            How many. Beyond `ess` they add little.
        seed
            One seed gives one set of draws.

        Returns
        -------
        array
            Shape (size, d), with a column for each of `run.names`.
        """
        weight = self._single("Drawing")
        if not self.supported:
            return np.full((size, len(self.run.parameters)), np.nan)
        return self.run.theta[resample(weight, size, np.random.default_rng(seed))]

    def summary(self) -> Summary:
        """Mean, standard deviation, median, intervals and limits of every free and derived parameter."""
        weight = self._single("A summary")
        summary, has_bounds = Summary(), dict(zip(self.run.names, self._bounded, strict=True))
        for name, x in columns_of(self.run, weight).items():
            found, bounded = marginal(self.run, name, x, weight), has_bounds.get(name, False)
            mean = self._screen_columns(found.mean, [f"The mean of {name}"], x[None], 1, bounded)
            variance = self._screen_columns(found.sd**2, [f"The sd of {name}"], x[None], 2, bounded)
            summary[name] = replace(found, mean=mean, sd=found.sd * np.nan if np.isnan(variance.value) else found.sd)
        return summary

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
        groups, J = vectors(names), dict(J)
        for name in set(J).intersection(groups).difference(names):
            values, size = np.asarray(J.pop(name), dtype=float), len(groups[name])
            if values.shape[-1:] not in ((), (size,)):
                raise ValueError(f"J for {name!r} needs its {size} free elements on the last axis, not {values.shape}.")
            J |= {element: values[..., i] if values.ndim else values for i, element in enumerate(groups[name])}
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
