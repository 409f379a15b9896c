"""The engine's state as plain arrays, so that a run can be extended from its file.

A state of another version is never read: such a run is extended by starting from its points.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ...arrays import Array
from ...evaluation import Points
from ...inference.coordinates import Coordinates
from ...inference.laplace import Modes
from ...inference.proposals.mixture import Mixture
from ...inference.proposals.reference import Reference
from ...inference.proposals.triangular import TriangularMaps
from ...inference.qmc import Sobol
from ...inference.samples import WeightedSamples
from ...inference.symmetry import Symmetry
from ...run import Run
from ...run.estimate import REPLICATES
from .production import MOST_NUMBERS, Production
from .rung import Rung, Stop
from .search import Search
from .streams import Bridge, Stream

# Raise this with any change to what is kept, to the meaning of z, or to the density that a proposal's fields stand for.
VERSION = 2
CLASSES: tuple[Any, ...] = (Points, Modes, Coordinates, TriangularMaps, Mixture, Reference, Symmetry)
DTYPES = ("float64", "int64", "uint32", "float32", "bool")
NONE, SEQUENCE, ARRAY, FIRST_CLASS = range(4)


def nothing() -> dict[str, Array]:
    """The state of a run that is extended by starting from its points."""
    return {"version": np.array([VERSION])}


def held_by(run: Run | None) -> bool:
    return run is not None and "layout" in run.resume and np.array_equal(run.resume.get("version", ()), [VERSION])


def keep(production: Production, search: Search, stem: list[Stop]) -> dict[str, Array]:
    """Nothing but the version, if there are chains or the points would make the file much larger."""
    streams, chunks = production.streams, production.chunks
    size = sum(chunk.points.z.size for chunk in chunks)
    if not 0 < size < MOST_NUMBERS / 4 or any(isinstance(stream, Bridge) for stream in streams):
        return nothing()
    if production.place(stem[-1].rung) is None:
        return nothing()
    rungs = [
        [x.rung.exponents, x.proposal, x.rung.efficiency, x.price / REPLICATES, x.shifts, x.count] for x in streams
    ]
    points = [[chunk.points, chunk.stream, chunk.replicate] for chunk in chunks]
    searched = [search.modes, search.surveyed, search.shell_points, search.space.symmetry, search.sobol.seed]
    layout: list[int] = []
    values = list(_flatten([rungs, points, searched, production.place(stem[-1].rung)], layout))
    return nothing() | {"layout": np.array(layout), "values": np.concatenate(values, dtype=float)}


def restore(resume: dict[str, Array], production: Production, search: Search) -> list[Stop]:
    """Returns the stem."""
    exploration = production.exploration
    rungs, points, searched, posterior = _Reader(resume).read()
    search.modes, search.surveyed, search.shell_points, search.space.symmetry, seed = searched
    production.sobol = search.sobol = Sobol(search.space.dim + 1, seed)
    for chunk in points:
        production.add(*chunk)
    samples = WeightedSamples(Points.join([chunk.points for chunk in production.chunks]), np.empty(0))
    for exponents, proposal, efficiency, inside, shifts, count in rungs:
        exploration.rungs.append(Rung(exponents, proposal, samples, efficiency=efficiency))
        production.streams.append(Stream(exploration.rungs[-1], shifts, inside))
        production.streams[-1].count = count
    weighing = production.weigh()
    samples = WeightedSamples(samples.points, weighing.log_volume[np.argsort(weighing.order)])
    for rung, stream in zip(exploration.rungs, production.streams, strict=True):
        rung.samples, rung.calls = samples, int(stream.count * stream.price)
    return [Stop(exploration.rungs[posterior].exponents, exploration.rungs[posterior])]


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
