"""The engine's state as plain arrays, so that a run can be extended from its file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ...arrays import Array
from ...evaluation import Points
from ...inference.ladder import Rung, WeightedSamples
from ...inference.optimisation import Mode
from ...inference.proposals.mixture import Mixture
from ...inference.proposals.triangular import TriangularMap
from .exploration import Exploration
from .production import Production

# Run files hold positions in these tuples, and the fields of these classes in order: add only at the end.
CLASSES: tuple[Any, ...] = (Points, Mode, TriangularMap, Mixture, Rung, WeightedSamples)
DTYPES = ("float64", "int64", "uint32", "float32", "bool")
NONE, SEQUENCE, ARRAY, FIRST_CLASS = range(4)


def keep(exploration: Exploration, production: Production) -> dict[str, Array]:
    e, p = exploration, production
    places = np.array([e.rungs.index(rung) for rung in p.rungs])
    explored = [e.amis.samples, e.amis.sources, e.rungs, e.modes, e.surveyed]
    produced = [places, p.proposals, p.shifts, p.counts, p.sobol.seed, p.points.z, p.points.log_l, p.replicate]
    layout: list[int] = []
    values = list(_flatten([explored, produced], layout))
    return {"layout": np.array(layout), "values": np.concatenate(values, dtype=float)}


def restore(resume: dict[str, Array], exploration: Exploration, production: Production) -> None:
    e, evaluator = exploration, exploration.evaluator
    explored, produced = _Reader(resume).read()
    e.amis.samples, e.amis.sources, e.rungs, e.modes, e.surveyed = explored
    places, proposals, shifts, counts, seed, z, log_l, replicate = produced
    theta, log_prior, log_jacobian = evaluator.model.prior.forward(z)
    production.resume([e.rungs[k] for k in places], proposals, shifts, counts, seed)
    production.add(Points(z, theta, log_l, log_prior, log_jacobian), replicate)
    then = e.amis.samples.points[np.argsort(-e.amis.samples.points.log_l)[:: len(e.amis.samples.points) // 16][:4]]
    now = evaluator.points(then.z)
    if not (np.allclose(now.log_l, then.log_l, rtol=1e-12, atol=1e-4) and np.allclose(now.log_prior, then.log_prior)):
        raise ValueError("This model's likelihood or prior is not the one that made the run, so it cannot extend it.")


def _flatten(item: Any, layout: list[int]) -> Iterator[Array]:
    if item is None:
        layout.append(NONE)
    elif is_dataclass(item):
        layout.append(FIRST_CLASS + CLASSES.index(type(item)))
        yield from _flatten([getattr(item, field.name) for field in fields(item)], layout)
    elif isinstance(item, list | tuple):
        layout += [SEQUENCE, len(item)]
        for part in item:
            yield from _flatten(part, layout)
    else:
        array = np.asarray(item)
        layout += [ARRAY, DTYPES.index(array.dtype.name), array.ndim, *array.shape]
        yield array.ravel()


class _Reader:
    def __init__(self, resume: dict[str, Array]) -> None:
        self.layout, self.values = iter(resume["layout"].tolist()), resume["values"]

    def read(self) -> Any:
        kind = next(self.layout)
        if kind == NONE:
            return None
        if kind == SEQUENCE:
            return [self.read() for _ in range(next(self.layout))]
        if kind >= FIRST_CLASS:
            return CLASSES[kind - FIRST_CLASS](*self.read())
        dtype, shape = DTYPES[next(self.layout)], [next(self.layout) for _ in range(next(self.layout))]
        head, self.values = np.split(self.values, [int(np.prod(shape))])
        array = head.astype(dtype).reshape(shape)
        return array if shape else array.item()
