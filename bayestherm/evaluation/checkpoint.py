"""Continuing a run: the engine starts again from its seed, and the journal answers the batches that it holds."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from ..arrays import Array
from ..model import ZERO
from ..outputs import GRADIENT
from ..run.record import Record
from . import identity, recheck
from .chunks import LIKELIHOODS, Dispatcher
from .journal import Batch, Entry, Journal
from .points import keys

DRIFT = 1e-6  # in z: the most that another processor's rounding is taken to move a point
SHARE = 0.01  # and its largest share of the spread of recent points, for posteriors far narrower than the prior


class Checkpoint:
    """A journal, verified to be this call's. One that holds no value yet is simply replaced."""

    def __init__(self, journal: Journal, dispatcher: Dispatcher, settings: Mapping[str, Any], max_calls: float) -> None:
        self.journal, self.model, self.prior = journal, dispatcher.model, dispatcher.model.prior
        header: dict[str, Any] = identity.describe(dispatcher.model, settings) | {"max_calls": float(max_calls)}
        self.scale = np.array([np.ptp(x) for x in header["rounded"].values()][: self.prior.dim])
        self.recent: deque[Array] = deque(maxlen=100)
        self.spare: dict[
            tuple[str, bytes], tuple[Entry, int]
        ] = {}  # where ln L is, from attempts that took another path
        self.edited: set[str] = set()  # derived parameters that are to be computed afresh
        held = [batch for batch in journal.batches + journal.abandoned if batch.known.any()]
        old = np.concatenate([[], *(batch.values[batch.known] for batch in held if batch.name in LIKELIHOODS)])
        self.old_log_l = np.where(old > ZERO, old, -np.inf)
        if not held:
            journal.begin(header)
            return
        moved = journal.header["processor"] != header["processor"]
        difference = (
            identity.header_difference(journal.header, header)
            or self._smaller_budget(max_calls)
            or identity.value_difference(journal, held, dispatcher, "", moved)
            or identity.value_difference(journal, held, dispatcher, GRADIENT, moved)
        )
        if difference:
            self._refuse(difference)
        for name in self.model.derived:
            if identity.value_difference(journal, journal.batches, dispatcher, name, moved):
                self.edited.add(name)
        journal.begin(None)
        self._keep(journal.abandoned)

    def confirm(self, run: Record, probe: recheck.Probe) -> None:
        """Check the old values that a run rests on. Only the finished run knows which: a journal has no weights."""
        if run.fault or not len(self.old_log_l):
            return
        rows = recheck.telling_points(run, run.support)
        rows = rows[np.isin(run.log_l[rows], self.old_log_l)]
        difference = recheck.likelihood_difference(run, self.model, probe, rows)
        if difference:
            self._refuse(difference)

    def _refuse(self, difference: str) -> NoReturn:
        raise ValueError(
            f"The checkpoint {self.journal.path} is from another run: {difference}. "
            "Give another path, or delete it to start afresh."
        )

    def _smaller_budget(self, max_calls: float) -> str | None:
        before = self.journal.header["max_calls"]
        return f"max_calls = {before:,.0f} there, and may only be raised" if max_calls < before else None

    def recorded(self, position: int, name: str, z: Array, theta: Array) -> Batch | None:
        """The journal's batch, if it is the one asked for. z may differ by rounding, but θ given alone may not."""
        if position >= len(self.journal.batches):
            return None
        if self.journal.batches[position].name != name or name in self.edited:
            return None
        batch = self.journal.load(self.journal.batches[position])
        if batch.z.shape != z.shape:
            return None
        if len(z):
            self.recent.append(batch.z[0].copy())
        if np.array_equal(batch.z, z, equal_nan=True) and np.array_equal(batch.theta, theta):
            return batch
        return batch if len(z) and self._rounded(batch, z) else None

    def _rounded(self, batch: Batch, z: Array) -> bool:
        allowed = np.clip(SHARE * np.ptp(np.vstack([batch.z, *self.recent]), axis=0), 1e-13, DRIFT)
        if not (np.abs(z - batch.z) <= allowed * (1 + np.abs(z))).all():
            return False
        theta, log_prior, _ = self.prior.forward(batch.z)
        theta = theta[log_prior > -np.inf]
        return theta.shape == batch.theta.shape and np.allclose(theta, batch.theta, rtol=1e-9, atol=1e-9 * self.scale)

    def start(self, batch: Batch) -> None:
        """Record a new batch, and fill in whatever is known at exactly its points."""
        later = self.journal.batches[batch.position :]
        if any(old.name in LIKELIHOODS for old in later):
            logging.getLogger("bayestherm").warning(
                "The run departs from its checkpoint at batch %d of %d, as it may with a larger max_calls or "
                "another release. From here on, only values at the very same points are reused.",
                batch.position + 1,
                len(self.journal.batches),
            )
        self._keep(later)
        del self.journal.batches[batch.position :]
        self.journal.add_points(batch)
        if not self.spare:
            return
        entry = old = None
        for row, key in enumerate(keys(batch.theta)):
            if (batch.name, key) in self.spare:
                owner, place = self.spare[batch.name, key]
                if old is None or owner is not entry:
                    entry, old = owner, self.journal.load(owner)
                batch.output[[row]], batch.known[row] = old.output[[place]], True
        self.journal.add_values(batch.position, np.flatnonzero(batch.known), batch.output[batch.known])

    def _keep(self, entries: list[Entry]) -> None:
        for entry in (entry for entry in entries if entry.name in LIKELIHOODS):
            rows = np.flatnonzero(entry.known)
            for row, key in zip(rows.tolist(), keys(self.journal.load(entry).theta[rows]), strict=True):
                self.spare[entry.name, key] = entry, row
