"""What every sampler leaves behind: weighted points."""

from __future__ import annotations

import hashlib
import pickle
import time
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..errors import LikelihoodError
from ..model import Model
from ..priors import Parameter, PriorTable
from .replicates import Replicates

Range = tuple[float, float]
NAMING_POINTS = 1000
MEMBER = "merged_run"  # the column that says from which of `diagnostics["merged"]` each point came


@dataclass(frozen=True)
class Support:
    """The states that a run was made for: rectangles, each a range of T and a range of λ."""

    rectangles: tuple[tuple[Range, Range], ...]

    def contains(self, T: Array, lam: Array) -> Array:
        inside = np.zeros(np.broadcast(T, lam).shape, dtype=bool)
        for (cold, hot), (low, high) in self.rectangles:
            inside |= (cold * 0.999 <= T) & (hot * 1.001 >= T) & (low * 0.999 <= lam) & (high * 1.001 >= lam)
        return inside

    def through_posterior(self) -> tuple[Range, Range]:
        """The range of T at λ = 1, and that of λ at T = 1."""

        def along(axis: int) -> Range:
            ranges = [sides[axis] for sides in self.rectangles if sides[1 - axis][0] <= 1 <= sides[1 - axis][1]]
            return float(np.min(ranges, initial=1.0)), float(np.max(ranges, initial=1.0))

        return along(0), along(1)

    def __str__(self) -> str:
        def span(name: str, low: float, high: float) -> str:
            return f"{name} = {low:.3g}" if low == high else f"{name} from {low:.3g} to {high:.3g}"

        def words(T: Range, lam: Range) -> str:
            sides = [span("λ", *lam), span("T", *T)]
            only_T_varies = lam[0] == lam[1] and T[0] < T[1]
            return " at ".join(sides[::-1] if only_T_varies else sides)

        return ", and ".join(words(*sides) for sides in self.rectangles) or "no state"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Record:
    """Points with volume weights w, such that Σ w f(θ) ≈ ∫ f(θ) dⁿθ.

    Without `log_prior`, w is prior mass instead of volume, and only T = 1 is available.
    """

    parameters: tuple[Parameter, ...]  # the free ones, which are the columns of `theta`
    theta: Array
    log_l: Array
    log_prior: Array | None
    log_weight: Array
    replicates: Replicates
    support: Support
    engine: str
    calls: int = 0
    normalised: bool = True  # False where w is known only up to a factor, as for an MCMC chain
    separate: bool = True  # False where a sampler kept only ln(Lπ): `log_l` holds that, and `log_prior` is 0
    proper: bool = True
    from_prior: bool = False  # the points were drawn from π itself, so they miss the tails that heating gives it
    truncated: Array | None = None  # points at the limit of what was explored: a state with weight on them is cut off
    fault: str | None = None  # why nothing in this run can be trusted
    fixed: dict[str, float] = field(default_factory=dict)
    derived: dict[str, Array] = field(default_factory=dict)
    columns: dict[str, Array] = field(default_factory=dict)  # costly values per point, filled on first use
    fit: dict[str, float] = field(default_factory=dict)  # see `best_fit`, which fills it
    optima: dict[str, dict[str, Any]] = field(default_factory=dict, init=False)  # of `Run.best`. `replace` drops them
    prior_table: PriorTable | None = None
    prior_error: float = 0.0  # of ln π, where its normalisation was estimated. No sampling can reduce it
    seed: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    resume: dict[str, Array] = field(default_factory=dict)  # what the engine needs to extend the run
    model: Model | None = None

    def __post_init__(self) -> None:
        if not self.replicates.origin:
            # Named by its points, so that the same seed or file gives the same source of errors again.
            step = len(self.theta) // NAMING_POINTS + 1
            digest = hashlib.sha256(self.theta[::step].tobytes() + self.log_l[::step].tobytes()).hexdigest()
            object.__setattr__(self, "replicates", replace(self.replicates, origin=digest))

    def __getstate__(self) -> dict[str, Any]:
        """A run comes back from another process whatever its likelihood: if need be without it, as from a file."""
        import cloudpickle

        state = {item.name: getattr(self, item.name) for item in fields(self)}
        try:
            return state | {"model": cloudpickle.dumps(self.model)}
        except Exception:  # users' objects refuse in their own ways
            return state | {"model": pickle.dumps(None)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        try:
            model = pickle.loads(state["model"])
        except Exception:  # its module need not exist here
            model = None
        vars(self).update(state, model=model)

    def __copy__(self) -> Self:
        return replace(self)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def reweighted(self) -> bool:
        """Whether the points were drawn under another prior, so that no engine has checked its states."""
        return bool(self.settings.get("reweighted"))

    def require_model(self, model: Model | None, purpose: str) -> Model:
        """The model given, or else the run's own."""
        model = model or self.model
        if model is None:
            raise ValueError(f"{purpose} needs the likelihood, which a loaded run does not hold. Pass model=.")
        if (names := tuple(p.name for p in model.prior.parameters)) != self.names:
            raise ValueError(f"The model's free parameters are {names}, but the run's are {self.names}.")
        return model

    def log_covolume(self) -> Array:
        """½ ln det F at each point."""
        if "log_covolume" not in self.columns:
            if self.model is None:
                raise ValueError(
                    "This run was saved without a Fisher matrix, which the covolume needs. "
                    "Load it with bt.load(path, model=bt.Model(..., fisher=f))."
                )
            self.columns["log_covolume"] = self.model.log_covolume(self.theta)
        return self.columns["log_covolume"]

    @property
    def covolume_pending(self) -> bool:
        """Whether the model has a Fisher matrix that has not yet been evaluated at the points."""
        return "log_covolume" not in self.columns and self.model is not None and self.model.fisher is not None

    @property
    def covolume_by_default(self) -> bool:
        """Whether the Fisher matrix is worth evaluating unasked.

        That of Gaussian noise may take many predictions at each point, so its likelihood has to declare them cheap,
        by a `chunk_size`. Any other costs fewer calls than the run did.
        """
        likelihood = self.model and self.model.log_likelihood
        if self.model is None or self.model.fisher != getattr(likelihood, "fisher", None):
            return True
        return getattr(likelihood, "jacobian", None) is None or getattr(likelihood, "chunk_size", None) is not None

    def best_fit(self) -> dict[str, float]:
        """`chi2` at the best point and the likelihood's `dof`, or nothing unless its noise is Gaussian."""
        likelihood: Any = self.model and self.model.log_likelihood
        known = all(getattr(likelihood, name, None) is not None for name in ("chi2", "dof"))
        if self.model and known and not (self.fit or self.fault):
            with suppress(LikelihoodError, ValueError):  # it may run only on the workers
                chi2 = self.model.call(likelihood.chi2, self.theta[[self.log_l.argmax()]])
                self.fit.update(chi2=float(chi2[0]), dof=int(likelihood.dof))
        return self.fit

    def covolume_within(self, seconds: float) -> bool:
        """Whether `log_covolume` would take no longer than this, judging by a few of the points."""
        model, count = self.require_model(None, "The covolume"), len(self.theta)
        # Small samples overstate the pace of a vectorised function, and the first call may have things to load.
        for trial, size in enumerate([1, *4 ** np.arange(12)]):
            sample, start = self.theta[count // (2 * size) :: max(count // size, 1)], time.perf_counter()
            model.log_covolume(sample)
            spent = time.perf_counter() - start
            if spent * count / len(sample) <= seconds:
                return True
            if spent > seconds / (50 if trial else 2):
                break
        return False

    @cached_property
    def energies(self) -> tuple[Array, Array]:
        """Rows ln L, ln π, ln w and (L = 0), and the offsets taken from the first two so that no digits are lost."""
        zero = self.log_l == -np.inf
        log_prior = np.zeros(len(zero)) if self.log_prior is None else self.log_prior
        offsets = np.array([0.0 if zero.all() else self.log_l.max(), log_prior.max()])
        rows = [np.where(zero, 0, self.log_l - offsets[0]), log_prior - offsets[1], self.log_weight, zero]
        return np.array(rows), offsets
