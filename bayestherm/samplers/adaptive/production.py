"""Freeze and draw: the final points, and their weights.

Only these enter the result. Points that a proposal was fitted to would bias ln Z low.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from ...arrays import Array
from ...evaluation import Points
from ...inference.amis import Batch
from ...inference.mbar import mbar
from ...inference.proposals import Proposal
from ...inference.qmc import Sobol
from ...inference.samples import thin
from ...run.estimate import REPLICATES
from ...run.record import Support
from ...run.replicates import Jackknife
from ..request import Draws
from .exploration import Exploration
from .rung import Rung, inside
from .streams import Bridge, Stream

MOST_NUMBERS = 2 * 10**7  # coordinates that a run keeps
BLOCK = 2**22  # and that are drawn at once
FAINTEST = -60.0  # ln of the least share of a point, clear of slow denormal numbers


@dataclass(frozen=True, eq=False)
class Chunk:
    """Points of any streams, with their density under each proposal, which is worked out once."""

    points: Points
    stream: Array
    replicate: Array
    truncated: Array
    scores: dict[Proposal, Array] = field(default_factory=dict)

    def __getitem__(self, keep: Array) -> Chunk:
        scores = {proposal: values[keep] for proposal, values in self.scores.items()}
        return Chunk(self.points[keep], self.stream[keep], self.replicate[keep], self.truncated[keep], scores)

    def log_prob(self, proposal: Proposal) -> Array:
        if proposal not in self.scores:
            self.scores[proposal] = proposal.log_prob(self.points.z)
        return self.scores[proposal]


@dataclass(frozen=True, eq=False)
class Weighing:
    """All the final points so far, in the order of their replicates. Only their `draws` hold θ."""

    chunks: list[Chunk]
    order: Array
    log_volume: Array
    replicates: Jackknife
    shares: Array  # (streams, points): each stream's part in the density of draws at each point
    connected: bool

    def column(self, name: str) -> Array:
        """A value per point of the chunks, or of their points."""
        parts = [getattr(chunk if hasattr(chunk, name) else chunk.points, name) for chunk in self.chunks]
        return np.concatenate(parts)[self.order]

    def weights(self, exponents: Array) -> Array:
        """Those of some ensembles, which sum to 1 unless an ensemble vanishes everywhere: shape (states, points)."""
        offset = float(np.nan_to_num(self.column("log_l").max(), neginf=0))
        log_weight = np.hstack([chunk.points.log_density(exponents, offset) for chunk in self.chunks])[:, self.order]
        log_weight += self.log_volume
        log_weight -= np.maximum(log_weight.max(1, keepdims=True), -1e300)
        weight = np.exp(np.maximum(log_weight, FAINTEST / 2), dtype=np.float32)
        return weight / weight.sum(1, keepdims=True)

    def draws(self, support: Support, exponents: Array, rng: np.random.Generator) -> Draws:
        """If there are too many points to keep, those that matter least to these ensembles are thinned."""
        count, dim = len(self.order), self.chunks[0].points.z.shape[1]
        keep, log_volume = np.ones(count, dtype=bool), self.log_volume.copy()
        if count * dim > MOST_NUMBERS:
            # The first ensemble, the posterior, needs nine times the points of the others.
            weights = self.weights(exponents)
            importance = weights.max(0) + 8 * weights[0].astype(float)
            index, raised = thin(importance, MOST_NUMBERS // dim, rng)
            log_volume[index] += np.log(raised / importance[index])
            keep = np.isin(np.arange(count), index)
        place = np.full(count, -1)
        place[self.order[keep]] = np.arange(keep.sum())
        columns = [self._gathered(item.name, place) for item in fields(Points)]
        return Draws(Points(*columns), log_volume[keep], self.replicates.subset(keep), support)

    def _gathered(self, name: str, place: Array) -> Array:
        """One array of the points, with no copy in between."""
        result = np.empty((place.max() + 1, *getattr(self.chunks[0].points, name).shape[1:]))
        for chunk in self.chunks:
            own, place = np.split(place, [len(chunk.points)])
            result[own[own >= 0]] = getattr(chunk.points, name)[own >= 0]
        return result


class Production:
    def __init__(self, exploration: Exploration, sobol: Sobol) -> None:
        self.exploration, self.space, self.sobol = exploration, exploration.space, sobol
        self.streams: list[Stream] = []
        self.chunks: list[Chunk] = []

    @property
    def counts(self) -> Array:
        return np.array([stream.count for stream in self.streams], dtype=int)

    @property
    def prices(self) -> Array:
        return np.array([stream.price for stream in self.streams])

    def place(self, rung: Rung) -> int | None:
        return next((k for k, stream in enumerate(self.streams) if stream.rung is rung), None)

    def freeze(self, rung: Rung) -> None:
        """Open a stream for a rung."""
        rng, trainer = self.space.rng, self.exploration.trainer
        shifts = self.sobol.shifts(REPLICATES, rng)
        if rung.chains is None:
            self.streams.append(Stream(rung, shifts, inside(self.space, rung.proposal)))
        else:
            self.streams.append(Bridge(rung, shifts, trainer, rng))

    def draw(self, counts: Array) -> None:
        """Lengthen the streams to `counts`. The draws of all proposals go to the likelihood together."""
        steps = np.array([stream.step for stream in self.streams])
        counts = np.ceil(counts / steps).astype(int) * steps
        while (counts > self.counts).any():
            room, z, owners, replicates = BLOCK // (self.space.dim * REPLICATES), [], [], []
            goals = {}
            for k, stream in enumerate(self.streams):
                more = min(counts[k] - stream.count, -(-room // (len(stream.beta) * stream.step)) * stream.step)
                if more > 0:
                    goals[k], room = stream.count + more, room - more * len(stream.beta)
                    z.append(stream.propose(self.sobol, goals[k]))
                    owners.append(np.full(more * REPLICATES, k))
                    replicates.append(np.repeat(np.arange(REPLICATES), more))
            parts = [self.space.points(np.concatenate(z))]
            for k, goal in goals.items():
                for points in self.streams[k].advance(goal):
                    parts.append(points)
                    owners.append(np.full(len(points), k))
                    replicates.append(np.arange(len(points)) % REPLICATES)
            self.add(parts[0] if len(parts) == 1 else Points.join(parts), *map(np.concatenate, (owners, replicates)))
            for k, goal in goals.items():
                self.streams[k].count = goal

    def add(self, points: Points, stream: Array, replicate: Array) -> None:
        chunk = Chunk(points, stream, replicate, self.space.prior.truncated(points.z))
        inside = points.log_prior > -np.inf
        self.chunks.append(chunk if inside.all() else chunk[inside])

    def retire(self, places: Array) -> list[Batch]:
        """Close some streams. Returns the draws of those without chains, to fit better proposals to."""
        batches = []
        for k in places:
            stream = self.streams[k]
            if stream.count and not isinstance(stream, Bridge):
                points = Points.join([chunk.points[chunk.stream == k] for chunk in self.chunks])
                batches.append(Batch(points, stream.proposal, REPLICATES * stream.count))
        kept = ~np.isin(np.arange(len(self.streams)), places)
        chunks = [chunk[kept[chunk.stream]] for chunk in self.chunks if kept[chunk.stream].any()]
        self.chunks = [replace(chunk, stream=(np.cumsum(kept) - 1)[chunk.stream]) for chunk in chunks]
        self.streams = [stream for stream, keep in zip(self.streams, kept, strict=True) if keep]
        return batches

    def weigh(self) -> Weighing:
        """MBAR over all states. Proposals are normalised, so without chains these are deterministic-mixture weights."""
        replicate = np.concatenate([chunk.replicate for chunk in self.chunks])
        order = np.argsort(replicate, kind="stable")
        edges = np.r_[0, np.cumsum(np.bincount(replicate, minlength=REPLICATES))]
        used = [k for k, stream in enumerate(self.streams) if stream.count]
        owner = np.concatenate([[k] * len(self.streams[k].beta) for k in used])
        counts = REPLICATES * self.counts[owner]
        log_density = np.vstack([self._log_densities(self.streams[k]) for k in used]).take(order, axis=1)
        known, gain, connected = np.r_[True, np.diff(owner) > 0], None, True
        log_scale = np.log(counts)
        if not known.all():
            fit = mbar(log_density, counts, known, edges)
            log_scale, gain, connected = log_scale - fit.log_z, fit.replicates.gain, fit.connected
        log_density += log_scale[:, None]
        top = log_density.max(0)
        log_density -= top
        parts = np.exp(np.maximum(log_density, FAINTEST, out=log_density), dtype=np.float32)
        total = parts.sum(0, dtype=float)
        shares: Any = np.zeros((len(self.streams), len(total)), dtype=np.float32)
        shares[used] = parts if known.all() else np.add.reduceat(parts, np.flatnonzero(known))
        shares /= total.astype(np.float32)
        return Weighing(list(self.chunks), order, -top - np.log(total), Jackknife(edges, gain), shares, connected)

    def _log_densities(self, stream: Stream) -> Array:
        """Shape (states, points)."""
        log_q = np.concatenate([chunk.log_prob(stream.proposal) for chunk in self.chunks])
        if not isinstance(stream, Bridge):
            return log_q[None]
        chains, beta = stream.chains, stream.beta[1:, None]
        log_p = np.concatenate([chunk.points.log_density(chains.exponents, chains.offset) for chunk in self.chunks])
        return np.vstack([log_q, (1 - beta) * log_q + beta * log_p])
