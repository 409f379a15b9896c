"""The directions in parameter space that the data do not constrain."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ..arrays import Array
from ..errors import unknown
from ..model import Model
from ..run import Run
from ..run.display import Printable, Table

LEAST_SINGULAR_VALUE = 1e-13**0.5  # where `Model.log_covolume` takes det F for 0
PROBES = 5


@dataclass(frozen=True, eq=False, repr=False)
class Degeneracy(Printable):
    """The rank of the Fisher matrix at one point of the free parameters."""

    names: tuple[str, ...]
    point: Array
    singular_values: Array  # of Σ^(−1/2) D with unit columns, largest first
    directions: Array  # one row for each null direction, in the parameters' own units

    @property
    def rank(self) -> int:
        return len(self.names) - len(self.directions)

    @property
    def degenerate(self) -> bool:
        """Whether det F = 0, so that the covolume vanishes here."""
        return bool(len(self.directions))

    @property
    def unconstrained(self) -> list[dict[str, float]]:
        """Each null direction, as the change of every parameter that takes part in it."""
        return [{name: float(x) for name, x in zip(self.names, row, strict=True) if x} for row in self.directions]

    def table(self) -> Table:
        rows = [[", ".join(f"{name} {x:+.4g}" for name, x in row.items())] for row in self.unconstrained]
        place = ", ".join(f"{name} = {x:.4g}" for name, x in zip(self.names, self.point, strict=True))
        title = f"The data constrain {self.rank} of {len(self.names)} directions at {place}."
        return Table(["changes that leave the prediction as it is"], rows or [["none"]], title)


def degeneracy(
    source: Model | Run, at: ArrayLike | Mapping[str, float] | None = None, *, model: Model | None = None
) -> Degeneracy:
    """Name the directions along which the Fisher matrix vanishes. The parameters' units do not matter.

    Parameters
    ----------
    source
        A model or a run.
    at
        The free parameters, in order or by name. By default a few points are tried, the run's best or some near the
        middle of the prior, and the first of highest rank is reported, so that an accident of one point is not.
    model
        Needed for a loaded run.

    Returns
    -------
    Degeneracy
        The point, the singular values there, and the directions that the data leave free.
    """
    model = source.require_model(model, "The degeneracy diagnostic") if isinstance(source, Run) else source
    if not isinstance(model, Model) or not model.prior.dim:
        raise TypeError("degeneracy takes a model or a run with at least one free parameter.")
    names = tuple(parameter.name for parameter in model.prior.parameters)
    if at is not None:
        points = _point(at, names)[None]
    elif isinstance(source, Run):
        points = source.theta[np.argsort(-source.log_l)[:PROBES]]
    else:
        # Irrational steps avoid the symmetric points at which a Jacobian is often singular by accident.
        z = (np.arange(1, PROBES * len(names) + 1) * np.sqrt(2) % 1 - 0.5).reshape(PROBES, -1)
        points = model.prior.forward(z)[0]
    return max((_diagnose(names, point, *_spectrum(model, point)) for point in points), key=lambda found: found.rank)


def _point(at: ArrayLike | Mapping[str, float], names: tuple[str, ...]) -> Array:
    if isinstance(at, Mapping):
        for name in set(at) - set(names):
            raise ValueError(unknown("free parameter", name, names))
        at = [at.get(name, np.nan) for name in names]
    point = np.atleast_1d(np.asarray(at, dtype=float))
    if point.shape != (len(names),) or not np.isfinite(point).all():
        raise ValueError(f"`at` needs a finite value for each of {names}.")
    return point


def _spectrum(model: Model, point: Array) -> tuple[Array, Array, Array]:
    """Singular values and right singular vectors of the whitened Jacobian with unit columns, and the columns' norms."""
    model.log_covolume(point[None])  # refuses a missing or invalid Fisher matrix
    fisher = model.fisher_matrix(point[None])[0]
    norms = np.sqrt(np.where(np.diag(fisher) > 0, np.diag(fisher), 1))
    likelihood = model.log_likelihood
    if hasattr(likelihood, "jacobian") and model.fisher == getattr(likelihood, "fisher", None):
        # The Jacobian keeps the digits that squaring it loses. Zero rows make up for having fewer data than parameters.
        jacobian = model.call(likelihood.jacobian, point[None], (None, len(model.names)), "The Jacobian")[0]
        padded = np.vstack([jacobian[:, model.prior.free] / norms, 0 * fisher])
        return *np.linalg.svd(padded, full_matrices=False)[1:], norms
    _, squares, vectors = np.linalg.svd(fisher / np.outer(norms, norms))
    return np.sqrt(squares), vectors, norms


def _diagnose(names: tuple[str, ...], point: Array, values: Array, vectors: Array, norms: Array) -> Degeneracy:
    null = vectors[values <= LEAST_SINGULAR_VALUE]
    if len(null):
        # In echelon form each direction involves few parameters. The first of them moves by 1.
        leaders = np.sort(linalg.qr(np.round(null, 6), pivoting=True)[-1][: len(null)])
        null = np.linalg.solve(null[:, leaders], null)
        null = np.where(np.abs(null) > 1e-6, null, 0) / norms
        null /= np.take_along_axis(null, (null != 0).argmax(1)[:, None], 1)
    return Degeneracy(names, point, values, null)
