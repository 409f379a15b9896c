"""Whether a checkpoint belongs to this call: its settings, priors, likelihood and data."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..model import ZERO, Model
from ..run.record import Record
from . import threads
from .chunks import Dispatcher, agree
from .journal import Batch

PROBES = 6  # recorded points at which each function is evaluated again
SAME, MOVED = 1e-8, 1e-5  # their relative tolerance, on the same kind of processor and on another


def describe(model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's header. Priors are known by what they do to a few points, so any kind can be compared."""
    prior = model.prior
    theta, log_prior, _ = prior.forward(2 * np.sin(np.outer(np.arange(1, 13), np.arange(1, prior.dim + 1))))
    priors = {f"the prior of {p.name}": column for p, column in zip(prior.parameters, theta.T, strict=True)}
    exact = {"parameters": model.names, "fixed values": prior.fixed, "periodic parameters": _periodic(model)}
    header = {
        "dim": prior.dim,
        "processor": [np.__version__, np.show_config("dicts").get("SIMD Extensions"), threads.kernels()],
        "exact": {**exact, **{key: value for key, value in settings.items() if not isinstance(value, Record)}},
        "rounded": priors
        | {"the density of the prior": np.r_[0, 1, np.maximum(log_prior, -1e6)]}
        | {f"the run given as {key}": _digest(value) for key, value in settings.items() if isinstance(value, Record)},
    }
    return json.loads(json.dumps(header, default=_plain))


def _periodic(model: Model) -> list[str]:
    return [parameter.name for parameter in model.prior.parameters if parameter.kind == "periodic"]


def _digest(run: Record) -> list[float]:
    return [len(run.theta), run.calls, *run.theta.mean(0), *run.theta.std(0)]


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__


def header_difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """What differs between two headers, in words."""
    changes = [
        f"{key} = {old['exact'].get(key, 'the default')} there, but {new['exact'].get(key, 'the default')} here"
        for key in old["exact"] | new["exact"]
        if old["exact"].get(key) != new["exact"].get(key)
    ]
    if changes:
        return "; ".join(changes)
    for key in old["rounded"] | new["rounded"]:
        before, now = (np.array(header["rounded"].get(key, [])) for header in (old, new))
        if len(before) != len(now) or not np.allclose(before, now, rtol=1e-14, atol=1e-9 * np.ptp(now)):
            return f"{key} differs"
    return None


def value_difference(batches: Sequence[Batch], dispatcher: Dispatcher, moved: bool) -> str | None:
    """Evaluate a few recorded points again. That notices other code or data, which no hash of a function could."""
    model = dispatcher.model
    for name in ["", *model.derived]:
        if not (held := [batch for batch in batches if batch.name == name and batch.known.any()]):
            continue
        probes = _probes(held)
        theta, recorded = (np.array([getattr(b, key)[row] for b, row in probes]) for key in ("theta", "values"))
        found = dispatcher.evaluate(name, theta, np.arange(len(theta) + 1))
        allowed = (MOVED if moved else SAME) * _scale(name, recorded)
        for i in np.flatnonzero(~agree(found, recorded, allowed)):
            if not (model.vectorized and agree(_in_its_chunk(*probes[i], dispatcher), recorded[i], allowed[i])):
                return (
                    f"{f'the derived parameter {name!r}' if name else 'the likelihood'} or its data differ, giving "
                    f"{recorded[i]:.12g} there but {found[i]:.12g} here at {model.describe(theta[i])}"
                )
    return None


def _scale(name: str, values: Array) -> Array:
    """The size that rounding is measured against. For ln L, a huge constant must not hide a difference."""
    finite = np.where(np.isfinite(values) & (values > ZERO), values, np.nan)
    if name:
        return np.full(len(values), np.fmax.reduce(np.abs(finite)))
    return 100 + np.fmax.reduce(finite) - finite


def _probes(batches: Sequence[Batch]) -> list[tuple[Batch, int]]:
    """The highest value, the lowest, and others from first to last."""
    values = np.nan_to_num(np.concatenate([batch.values[batch.known] for batch in batches]), nan=-np.inf)
    starts = np.cumsum([0, *(batch.known.sum() for batch in batches)])
    chosen = np.unique([values.argmax(), values.argmin(), *np.linspace(0, len(values) - 1, PROBES - 2, dtype=int)])
    owners = np.searchsorted(starts, chosen, side="right") - 1
    return [(batches[k], np.flatnonzero(batches[k].known)[i - starts[k]]) for i, k in zip(chosen, owners, strict=True)]


def _in_its_chunk(batch: Batch, row: int, dispatcher: Dispatcher) -> Array:
    """In single precision, a point's neighbours in the call can change its value by more than the tolerance."""
    edges = dispatcher.edges(len(batch.theta), batch.position)
    start, stop = edges[np.searchsorted(edges, row, side="right") - 1 :][:2]
    return dispatcher.evaluate(batch.name, batch.theta[start:stop], np.array([0, stop - start]))[row - start]
