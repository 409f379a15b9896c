"""Joining another sampler's run to the model that it sampled, and checking that it is that model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, effective_size, normalise, resample
from ..errors import unknown
from ..evaluation import Evaluator
from ..model import Model
from ..run import Run
from .columns import Columns

CHECKS = 16  # calls spent on comparing likelihoods
AGREEMENT = 0.01  # in ln L or ln π, beyond what rounding in a text file explains
ROUNDING = 1e-6


def renamed(run: Run, names: Sequence[str]) -> Run:
    """With new names for the leading columns. Any free columns after them become derived."""
    columns = [*run.theta.T, *run.derived.values()]
    if isinstance(names, str) or not 0 < len(names) <= len(columns):
        raise ValueError(f"names must be a list of at most {len(columns)}, one for each column; not {names!r}.")
    every = Columns([*names, *[*run.names, *run.derived][len(names) :]]).names
    free = min(len(names), len(run.names))
    return replace(
        run,
        parameters=tuple(replace(p, name=x, label=x) for p, x in zip(run.parameters, names, strict=False)),
        theta=run.theta[:, :free],
        derived=dict(zip(every[free:], columns[free:], strict=True)),
        settings=run.settings | {"named": True},
    )


def aligned(run: Run, model: Model) -> Run:
    """With the model's free parameters as its own, in the model's order. Other columns are kept as derived."""
    free = [p.name for p in model.prior.parameters]
    if not run.settings["named"]:
        if len(run.names) < len(free):
            raise ValueError(f"The model has {len(free)} free parameters, but the run has {len(run.names)} columns.")
        run = renamed(run, model.names if _has_fixed_columns(run, model) else free)
    columns = dict(zip(run.names, run.theta.T, strict=True)) | run.derived
    if run.engine == "Stan":
        columns = {name if name in model.names else _from_zero(name): x for name, x in columns.items()}
    for name in free:
        if name not in columns:
            raise ValueError(unknown("column", name, columns) + " To rename the columns in order, pass names=[...].")
    labels = {p.name: p.label for p in (*run.parameters, *model.prior.parameters) if p.label != p.name}
    return replace(
        run,
        parameters=tuple(replace(p, label=labels.get(p.name, p.name)) for p in model.prior.parameters),
        theta=np.column_stack([_within(columns[p.name], p.bounds) for p in model.prior.parameters]),
        derived={name: x for name, x in columns.items() if name not in model.names},
        fixed=model.prior.fixed,
    )


def _from_zero(name: str) -> str:
    """Stan's `x.1.2` is our `x[0,1]`."""
    stem, *indices = name.split(".")
    return f"{stem}[{','.join(str(int(i) - 1) for i in indices)}]" if "".join(indices).isdigit() else name


def _has_fixed_columns(run: Run, model: Model) -> bool:
    leading = run.theta[:, : len(model.names)]
    return leading.shape[1] == len(model.names) and not np.ptp(leading[:, ~model.prior.free], 0).any()


def _within(x: Array, bounds: tuple[float, float]) -> Array:
    """Values that rounding in a text file put just outside their bounds, put back."""
    inside = np.clip(x, *bounds)
    return np.where(np.abs(inside - x) <= ROUNDING * np.abs(x), inside, x)


def mismatch(run: Run, evaluator: Evaluator, rng: np.random.Generator) -> str | None:
    """How an aligned run differs from what the model would give, if it does."""
    model = evaluator.model
    log_prior = model.prior.log_density(run.theta)
    if (outside := ~(log_prior > -np.inf)).any():
        return f"{outside.sum():,} of its points lie outside the prior, such as {model.describe(run.theta[outside][0])}"
    recorded = run.log_l + (0 if run.log_prior is None else run.log_prior)
    if (recorded == -np.inf).all() or "density" in run.settings:  # there is none, or it includes a Jacobian
        return None
    rows = np.unique(resample(normalise(run.log_weight + recorded), CHECKS, rng))
    log_l = evaluator.log_l(run.theta[rows])
    if not run.separate:  # ln(Lπ) usually lacks the prior's constant
        return _difference("ln(Lπ)", log_l + log_prior[rows], recorded[rows], any_constant=True)
    if run.log_prior is None:
        return _difference("ln L", log_l, run.log_l[rows]) or _other_prior(run, model, rng)
    return _difference("ln L", log_l, run.log_l[rows]) or _difference(
        "ln π", log_prior[rows], run.log_prior[rows], any_constant=run.engine in ("GetDist", "bilby")
    )


def _difference(what: str, model: Array, recorded: Array, any_constant: bool = False) -> str | None:
    gap, allowed = model - recorded, AGREEMENT + ROUNDING * np.abs(recorded).max()
    if not np.isfinite(gap).all() or np.ptp(gap) > 2 * allowed:
        return f"the model's {what} differs from the run's by {gap.min():.3g} to {gap.max():.3g} at {len(gap)} points"
    if abs(gap.mean()) > allowed and not any_constant:
        return f"the model's {what} differs from the run's by a constant {gap.mean():+.4g}"
    return None


def _other_prior(run: Run, model: Model, rng: np.random.Generator) -> str | None:
    """A nested run records no ln π, but its weights alone must spread its points as the prior would."""
    if not model.prior.proper:
        return "the model's prior is improper, which no nested sampler's is"
    mass = np.exp(run.log_weight)
    size, missing = effective_size(mass), max(0.0, 1 - mass.sum())
    for name, x, drawn in zip(run.names, run.theta.T, model.prior.draw(20_000, rng).T, strict=True):
        levels = np.quantile(drawn, np.linspace(0.05, 0.95, 19))
        gap = max(abs(mass @ (x <= level) - np.mean(drawn <= level)) for level in levels)
        unvisited = np.mean((drawn < x.min()) | (drawn > x.max()))
        if gap > 0.02 + 3 / np.sqrt(size) + missing or unvisited > 0.002 + 40 / size + missing:
            return f"its points do not fill the model's prior for {name!r}, so it had another or skipped where L = 0"
    return None


def with_model(run: Run, model: Model) -> Run:
    """A normalised run that matches the model, with ln π at every point."""
    log_prior = model.prior.log_density(run.theta)
    log_mass = run.log_weight + (0 if run.log_prior is None else run.log_prior)
    derived = {name: model.call(f, run.theta, what=f"Derived parameter {name!r}") for name, f in model.derived.items()}
    return replace(
        run,
        log_prior=log_prior,
        log_weight=log_mass - log_prior,
        prior_table=model.prior.table,
        derived=run.derived | derived,
        model=model,
    )
