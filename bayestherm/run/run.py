"""The run: a record of points that answers for any state, and its file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import LikelihoodError, warn
from ..model import Model
from ..priors import Parameter, Prior, PriorTable
from . import plausibility, prior_change, reach, storage
from .best import Best
from .display import Printable, Table
from .record import Record, Support
from .replicates import Bootstrap, Jackknife
from .state import Sources, State

_FLAGS = ("normalised", "separate", "proper", "from_prior")
_PLAIN = ("engine", "calls", *_FLAGS, "fault", "fixed", "seed", "settings", "diagnostics", "versions")
# Each array of the points, and its name in the file.
_ARRAYS = {"theta": "theta", "log_l": "log_l", "log_prior": "log_prior", "log_weight": "log_weight", "truncated": "rim"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(Printable, Record):
    """The result of sampling, whichever engine made it. `at` gives its states, and `save` writes it to a file.

    Attributes
    ----------
    theta
        The points, shape (n, d), with a column for each of `names`.
    log_l, log_prior, log_weight
        ln L, ln π and ln of the volume that each point stands for. `State.weights` gives their probabilities.
    derived
        The values of each derived parameter at the points, by name.
    support, fault
        The states that the run was made for, and why it has no result if it has none.
    calls, engine, seed, settings, diagnostics
        How it was made.
    """

    def at(
        self, T: ArrayLike = 1.0, lam: ArrayLike = 1.0, J: Sources = None, measure: str = "flat", *, quiet: bool = False
    ) -> State:
        """The ensemble (L^λ π e^(J·θ))^(1/T). Arrays broadcast.

        Parameters
        ----------
        T, lam
            The temperature, which acts on the prior too, and the power λ of the likelihood.
        J
            Sources, one for each free parameter on the last axis, or a dict by name.
        measure
            "flat" for dⁿθ, or "covolume" for Jeffreys' √det F dⁿθ.
        quiet
            Do not warn of unsupported states. They are NaN all the same.

        Returns
        -------
        State
            Its quantities, such as `log_z` and `entropy`, have the shape that the arrays broadcast to.

        Examples
        --------
        >>> model = bt.Model(lambda x: -x[0] ** 2 / 2, {"x": stats.norm()})
        >>> run = bt.sample(model, seed=1)
        >>> run.at(T=[1, 2, 4]).entropy.shape
        (3,)
        >>> print(f"{run.at().entropy.value:.1f}")
        1.1
        """
        return State(self, T, lam, J, measure, quiet)

    def with_prior(self, priors: Mapping[Any, Any] | Prior) -> Run:
        """The run under another prior, from the same points and with no likelihood calls.

        Parameters
        ----------
        priors
            The new priors by name, as `Model` takes them. The others stay, and so does a constraint. A run that was
            loaded without its model needs them all. Or another model's `prior`.

        Returns
        -------
        Run
            Its results are NaN where the weights cannot bear the change, or if the new prior reaches where the old one
            was 0. Its errors stay correlated with this run's, so a change in ln Z has its true error.

        Examples
        --------
        >>> run = bt.sample(bt.Model(lambda x: -((x[0] - 1) ** 2) / 2, {"x": stats.norm(0, 1)}), seed=1, lam=1)
        >>> change = run.with_prior({"x": stats.norm(0, 0.5)}).at().log_z - run.at().log_z
        >>> bool(abs(change.value - 0.085) < 0.03)
        True
        """
        return prior_change.with_prior(self, priors)

    @cached_property
    def best(self) -> Best:
        """The points of highest `likelihood` and highest `posterior`, refined by optimisation, and the `modes`."""
        return Best(self)

    def table(self) -> Table:
        title = f"Run of {self.engine}: {len(self.parameters)} parameters, {len(self.log_l):,} points"
        title += f", {self.calls:,} likelihood calls" if self.calls else ""
        note = f"No result: {self.fault}" if self.fault else reach.states(self)
        if "log_prior_mass" in self.diagnostics:
            mass = self.diagnostics["log_prior_mass"]
            note += f"\nThe prior as written has ln mass {mass:.4f}. Normalising it added {-mass:+.4f} to ln Z."
        note = "\n".join(filter(None, [note, reach.modes(self), *self.concerns()]))
        return replace(self.at(quiet=True).table(), title=title, note=note)

    def concerns(self) -> list[str]:
        """What suggests that the model or its data are wrong, however well they were sampled.

        Returns
        -------
        list of str
            A sentence if χ² is far from its degrees of freedom, and one for each wall of the prior that the posterior
            is piled against.
        """
        posterior = self.at(quiet=True)
        return plausibility.concerns(self, posterior.weights) if posterior.supported else []

    def save(self, path: str | os.PathLike[str], *, covolume: bool | None = None) -> None:
        """Write an HDF5 file, replacing any at `path` in one step.

        Parameters
        ----------
        path
            The file to write.
        covolume
            Whether to evaluate the model's Fisher matrix at every point, so that the file gives the covolume without
            the model. By default that is done, except for a `GaussianNoise` that has no `chunk_size`, which may be
            slow. The run is on disk before it begins.
        """
        self._write(path)
        wanted = self.covolume_by_default if covolume is None else covolume
        if not (wanted and self.covolume_pending):
            return
        try:
            self.log_covolume()
        except (LikelihoodError, ValueError) as error:
            warn(f"The run is saved in {path}, but without the covolume. {error}")
        if not self.covolume_pending:
            self._write(path)

    def _write(self, path: str | os.PathLike[str]) -> None:
        header = {key: getattr(self, key) for key in _PLAIN} | {
            "parameters": [asdict(parameter) for parameter in self.parameters],
            "derived": list(self.derived),
            "support": self.support.rectangles,
            "fit": self.best_fit(),
            "prior_error": self.prior_error,
            "optima": self.optima,
            "origin": self.replicates.origin,
        }
        groups: dict[str, dict[str, Any]] = {
            "points": {stored: getattr(self, name) for name, stored in _ARRAYS.items()},
            "derived": {str(i): values for i, values in enumerate(self.derived.values())},  # names may hold "/"
            "columns": self.columns,
            "replicates": asdict(self.replicates) | {"origin": None},
            "prior": asdict(self.prior_table) if self.prior_table else {},
            "resume": self.resume,
        }
        arrays = {f"{group}/{key}": x for group, items in groups.items() for key, x in items.items() if x is not None}
        storage.write(path, header, arrays)


def load(path: str | os.PathLike[str], model: Model | None = None) -> Run:
    """Read a run file.

    Parameters
    ----------
    path
        A file that `Run.save` wrote.
    model
        The model that was sampled. `run.at` needs none; give it for analyses that call the likelihood.

    Returns
    -------
    Run
        As it was saved.
    """
    header, arrays = storage.read(path)

    def group(name: str) -> dict[str, Array]:
        return {key.removeprefix(f"{name}/"): x for key, x in arrays.items() if key.startswith(f"{name}/")}

    try:
        replicates: dict[str, Any] = group("replicates") | {"origin": header.get("origin", "")}
        prior = group("prior")
        found = {"log_prior": None, "rim": None} | group("points")
        points: dict[str, Any] = {name: found[stored] for name, stored in _ARRAYS.items()}
        run = Run(
            **{key: header[key] for key in _PLAIN},
            **points,
            parameters=tuple(Parameter(**p | {"bounds": tuple(p["bounds"])}) for p in header["parameters"]),
            derived={name: arrays[f"derived/{i}"] for i, name in enumerate(header["derived"])},
            support=Support(tuple((tuple(T), tuple(lam)) for T, lam in header["support"])),
            replicates=Jackknife(**replicates) if "edges" in replicates else Bootstrap(**replicates),
            prior_table=PriorTable(**prior) if prior else None,
            prior_error=header.get("prior_error", 0.0),
            fit=header.get("fit", {}),
            columns=group("columns"),
            resume=group("resume"),
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is an incomplete run file ({error}).") from error
    if model is not None:
        run = replace(run, model=run.require_model(model, "Loading"))
    run.optima.update(header.get("optima", {}))
    return run
