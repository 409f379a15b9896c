"""Whether a checkpoint belongs to this call: its settings, priors, likelihood and data."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ..arrays import Array
from ..model import ZERO, Model
from ..outputs import Output
from ..run.record import Record
from . import recheck, threads
from .chunks import LIKELIHOODS, Dispatcher, agree
from .journal import Batch, Contents, Entry

PROBES = 100  # recorded points at which the likelihood is evaluated again, and as many with L = 0
MODEL_KEYS = ("parameters", "fixed values", "periodic parameters", "value_and_grad")  # the others are settings
SAME = 1e-8  # their relative tolerance on the same kind of processor


def describe(model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's header. Priors are known by what they do to a few points, so any kind can be compared."""
    prior = model.prior
    theta, log_prior, _ = prior.forward(2 * np.sin(np.outer(np.arange(1, 13), np.arange(1, prior.dim + 1))))
    priors = {f"the prior of {p.name}": column for p, column in zip(prior.parameters, theta.T, strict=True)}
    exact: dict[str, Any] = {
        "parameters": model.names,
        "fixed values": prior.fixed,
        "periodic parameters": _periodic(model),
    }
    if model.has_gradient:
        exact["value_and_grad"] = "given"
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


def value_difference(
    journal: Contents, entries: Sequence[Entry], dispatcher: Dispatcher, name: str, moved: bool
) -> str | None:
    """Evaluate the likelihood or a derived parameter again at recorded points, before any new work is done."""
    model, derived = dispatcher.model, "" if name in LIKELIHOODS else name
    held = [entry for entry in entries if entry.name == name and entry.known.any()]
    if not held:
        return None
    # Only the likelihood is checked once more, by weight, when the run is finished.
    places = _places(held, recheck.POSTERIOR_DRAWS if derived else PROBES)
    points, parts = [], []
    for _, group in groupby(places, key=lambda place: id(place[0])):
        owners, rows = zip(*group, strict=True)
        batch = journal.load(owners[0])
        points.append(batch.theta[list(rows)])
        parts.append(batch.output[list(rows)])
    theta, recorded = np.concatenate(points), Output.join(parts)

    def probe(theta: Array, regrouped: bool = False) -> Array:
        return dispatcher.probe(theta, name, regrouped).values

    found, tolerance = dispatcher.probe(theta, name), recheck.ROUNDING if moved else SAME
    for i in recheck.differing(theta, recorded.values, found.values, probe, tolerance, derived):
        entry, row = places[int(i)]
        if not (model.vectorized and agree(_in_its_chunk(journal.load(entry), row, dispatcher), recorded.values[i])):
            return recheck.describe_difference(model, theta[i], recorded.values[i], found.values[i])
    return recheck.extras_difference(model, theta, recorded, found, lambda x: dispatcher.probe(x, name, True))


def _places(batches: Sequence[Entry], count: int) -> list[tuple[Entry, int]]:
    """The highest value, the lowest, and others at random. As many again have L = 0, which a run may not keep."""
    values = np.nan_to_num(np.concatenate([batch.values[batch.known] for batch in batches]), nan=-np.inf)
    rng = np.random.default_rng(0)
    groups = np.flatnonzero(values > ZERO), np.flatnonzero(values <= ZERO)
    drawn = [rng.choice(group, min(len(group), count), replace=False) for group in groups]
    chosen = np.unique(np.concatenate([[values.argmax(), values.argmin()], *drawn]))
    starts = np.cumsum([0, *(batch.known.sum() for batch in batches)])
    owners = np.searchsorted(starts, chosen, side="right") - 1
    return [(batches[k], np.flatnonzero(batches[k].known)[i - starts[k]]) for i, k in zip(chosen, owners, strict=True)]


def _in_its_chunk(batch: Batch, row: int, dispatcher: Dispatcher) -> Array:
    """In single precision, a point's neighbours in the call can change its value by more than the tolerance."""
    edges = dispatcher.edges(len(batch.theta))
    start, stop = edges[np.searchsorted(edges, row, side="right") - 1 :][:2]
    return dispatcher.evaluate(batch.name, batch.theta[start:stop], np.array([0, stop - start])).values[row - start]
