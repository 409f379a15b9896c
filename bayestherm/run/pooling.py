"""The points of independent runs as one sample, each run with a fixed share of the weight."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from .record import MEMBER, Support
from .replicates import Bootstrap, Jackknife, Replicates
from .run import Run


def members_of(run: Run) -> list[dict[str, Any]]:
    """The runs whose points this one holds, which is itself alone unless it was merged."""
    own = {"engine": run.engine, "seed": run.seed, "origin": run.replicates.origin, "share": 1.0}
    return run.diagnostics["merged"] if MEMBER in run.columns else [own]


def pool(runs: Sequence[Run], shares: Array, support: Support) -> Run:
    """One run, whose every sum is the mean of theirs under shares that add up to 1."""
    replicates, order = _replicates(runs)

    def joined(arrays: Sequence[Any]) -> Array:
        return np.concatenate(arrays)[order]

    def common(tables: Sequence[dict[str, Array]]) -> dict[str, Array]:
        return {key: joined([own[key] for own in tables]) for key in tables[0] if all(key in own for own in tables)}

    members: list[dict[str, Any]] = []
    labels = []
    for run, share in zip(runs, shares, strict=True):
        labels.append(len(members) + run.columns.get(MEMBER, np.zeros(len(run.log_l), dtype=np.int32)))
        members += [member | {"share": member["share"] * float(share)} for member in members_of(run)]
    truncated = [np.zeros(len(run.log_l), dtype=bool) if run.truncated is None else run.truncated for run in runs]
    return replace(
        runs[0],
        theta=joined([run.theta for run in runs]),
        log_l=joined([run.log_l for run in runs]),
        log_prior=None if runs[0].log_prior is None else joined([run.log_prior for run in runs]),
        log_weight=joined([run.log_weight + np.log(share) for run, share in zip(runs, shares, strict=True)]),
        truncated=joined(truncated),
        derived=common([run.derived for run in runs]),
        columns=common([run.columns for run in runs]) | {MEMBER: joined(labels)},
        replicates=replicates,
        support=support,
        engine=" + ".join(dict.fromkeys(member["engine"] for member in members)),
        calls=sum(run.calls for run in runs),
        from_prior=any(run.from_prior for run in runs),
        fit=dict(min((run.fit for run in runs), key=lambda fit: fit.get("chi2", np.inf))),
        seed=None,
        settings={},
        diagnostics={"merged": members},
        resume={},
    )


def _replicates(runs: Sequence[Run]) -> tuple[Replicates, Array | slice]:
    """Replicates in which every run varies at once, and the order that they need of the points."""
    every = [run.replicates for run in runs]
    alike = len({(type(own), own.source.factor) for own in every}) == 1
    if alike and isinstance(every[0], Jackknife):
        return _by_parts([own for own in every if isinstance(own, Jackknife)])
    if alike:
        return Bootstrap(np.vstack([own.changes for own in every if isinstance(own, Bootstrap)])), slice(None)
    return _rotated(runs), slice(None)


def _by_parts(jackknives: Sequence[Jackknife]) -> tuple[Jackknife, Array]:
    """Each part is made of that part of every run."""
    sizes = [np.diff(own.edges) for own in jackknives]
    order = np.argsort(np.concatenate([np.repeat(np.arange(len(own)), own) for own in sizes]), kind="stable")
    edges = np.sum([own.edges for own in jackknives], axis=0)
    if all(own.gain is None for own in jackknives):
        return Jackknife(edges), order
    gains = [np.ones(own.edges[-1]) if own.gain is None else own.gain for own in jackknives]
    return Jackknife(edges, np.concatenate(gains)[order]), order


def _rotated(runs: Sequence[Run]) -> Bootstrap:
    """Replicates of any kinds and numbers as one set, by rows of a Hadamard matrix, which keep the variance."""
    from scipy.linalg import hadamard

    counts = [run.replicates.factors(np.arange(1)).shape[1] - 1 for run in runs]
    count = 2 ** max(counts).bit_length()
    signs, blocks = hadamard(count)[1:], []  # the first row would not average to 0
    for run, own in zip(runs, counts, strict=True):
        changes = run.replicates.factors(np.arange(len(run.log_l)))[:, 1:]
        changes -= changes.mean(1, keepdims=True)
        scale = np.sqrt(run.replicates.source.factor * (count - 1) / count)
        blocks.append((changes @ (scale * signs[:own])).astype(np.float32))
    return Bootstrap(np.vstack(blocks))
