"""The derived values that a likelihood returns beside ln L. Engines never see them: they are found again by θ."""

from __future__ import annotations

import pickle
import tempfile
import weakref
from contextlib import suppress

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..model import Model
from ..outputs import ZERO, Output, reshaped
from ..run.record import Record
from . import recheck
from .evaluator import Evaluator, OutOfCalls
from .points import keys

IN_MEMORY = 2**26  # bytes. Beyond these they wait in a temporary file, since a run may keep few of its calls
TRIES = 100
MOST_NUMBERS = 10_000  # at each point, which for 100,000 points is 8 GB


class ByProducts:
    """Those of every call of one run."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.model = evaluator, evaluator.model
        self.file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.batches, self.shapes = 0, dict[str, tuple[int, ...]]()

    def check_names(self, output: Output) -> None:
        """Learn of new by-products, and refuse any that a run could not hold."""
        new = {name: x.shape[1:] for name, x in output.by_products.items() if x.shape[1:] != self.shapes.get(name)}
        if not new:
            return
        for name in new.keys() & self.shapes.keys():
            raise reshaped(name, self.shapes[name], new[name])
        self.shapes |= new
        count = sum(int(np.prod(shape)) for shape in self.shapes.values())
        if count > MOST_NUMBERS:
            raise ValueError(f"A likelihood's by-products may hold {MOST_NUMBERS:,} numbers a point, not {count:,}.")
        taken = {*self.model.names, *self.model.prior.layout.blocks, *self.model.derived}
        clash = taken & {own for name, shape in new.items() for own in (name, *_elements(name, shape))}
        if clash:
            raise ValueError(f"A likelihood's by-products need names of their own, not {min(clash)!r}.")

    def add(self, theta: Array, output: Output) -> None:
        if output.by_products:
            self.check_names(output)
            pickle.dump((keys(theta), output.values, output.by_products), self.file)
            self.batches += 1

    def inherit(self, run: Record) -> None:
        """Take over those of a run that is being extended, unless the likelihood now gives others."""
        if set(run.derived) <= set(self.model.derived):
            return
        rows, probe = recheck.posterior_rows(run, recheck.REPEATS), self.evaluator.probe_output
        found, recorded = probe(run.theta[rows]), Output(run.log_l)
        self.check_names(found)
        for name, shape in self.shapes.items():
            own = _elements(name, shape)
            if own and set(own) <= set(run.derived):
                recorded.extras[name] = np.column_stack([run.derived[x] for x in own]).reshape(-1, *shape)
        if not recheck.extras_difference(self.model, run.theta[rows], recorded[rows], found, probe):
            self.add(run.theta, recorded)

    def columns(self, run: Record) -> dict[str, Array]:
        """Each by-product at the points of a finished run. An array gives a column for each element."""
        if not self.shapes or run.fault:
            return {}
        distinct: dict[bytes, int] = {}
        index = np.array([distinct.setdefault(key, len(distinct)) for key in keys(run.theta)])
        output = self._find(distinct)
        _, first = np.unique(index, return_index=True)
        missing = first[np.isnan(output.values) & (run.log_l[first] > -np.inf)]
        if len(missing):  # which an earlier run did not record
            with suppress(OutOfCalls):
                self.evaluator.log_l(run.theta[missing])
            output = self._find(distinct)
            lost = np.isnan(output.values[index]) & (run.log_l > -np.inf)
            if lost.any():
                warn(
                    f"The run is whole, but its by-products are NaN at {lost.sum():,} of its {len(lost):,} points. "
                    "Return them wherever L > 0, and allow the calls to find those that an earlier run lacks."
                )
        columns: dict[str, Array] = {}
        for name, shape in self.shapes.items():
            own = _elements(name, shape)
            table = output.extras.pop(name) if name in output.extras else np.full((len(output), *shape), np.nan)
            columns |= dict(zip(own, table.reshape(len(output), len(own)).T.take(index, 1), strict=True))
        return columns

    def _find(self, wanted: dict[bytes, int]) -> Output:
        """The by-products of some points, whose value is NaN if there were none."""
        output = Output(np.full(len(wanted), np.nan))
        self.file.seek(0)
        for _ in range(self.batches):
            names, values, extras = pickle.load(self.file)
            rows = np.array([wanted.get(key, -1) for key in names])
            if rows.max() >= 0:
                output[rows[rows >= 0]] = Output(values, extras)[rows >= 0]
        return output


def names_of(model: Model) -> list[str]:
    """The columns that a run of the model will have for by-products, by the first of a few points where L > 0."""
    theta, log_prior, _ = model.prior.forward(np.random.default_rng(0).normal(size=(TRIES, model.prior.dim)))
    for point in theta[log_prior > -np.inf]:
        output = model.evaluate(point[None])
        if output.values[0] > ZERO:
            return [own for name, x in output.by_products.items() for own in _elements(name, x.shape[1:])]
    return []


def _elements(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)] if shape else [name]
