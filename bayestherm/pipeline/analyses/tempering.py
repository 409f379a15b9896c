"""A tour of tempering: the Gaussian system in closed form, then switching, a cycle and the cold limit of one model."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat, PositiveFloat, ValidationInfo, model_validator

from ... import plots, thermo
from ...model import Model
from ...plots.style import axes
from ...priors import Improper
from ...run import Run
from ...run.display import Table
from ...run.state import MEASURES
from ...thermo.switching import MOST_STEPS, MOST_TRAJECTORIES
from ..job import Job
from ..models import Plugin, build, load_all
from ..outcome import Chapter, Figure, Outcome
from ..priors import Parameters
from ..sampling import Sampling
from ..settings import Section, Several, blaming, choose, folder_of, refuse


class Gaussian(Section):
    fisher: list[list[float]] = Field(default_factory=lambda: [[1.0]])
    J: list[FiniteFloat] | None = None
    measure: str = "flat"

    def system(self) -> thermo.GaussianSystem:
        J = np.ones(len(self.fisher)) if self.J is None else self.J
        if len(J) != len(self.fisher):
            raise ValueError(f"J needs one entry for each of the {len(self.fisher)} rows of fisher.")
        return thermo.GaussianSystem(self.fisher, J=J, measure=choose("measure", self.measure, MEASURES))


class Switching(Section):
    steps: Annotated[Several[Annotated[int, Field(ge=1, le=MOST_STEPS)]], Field(min_length=1)] = (25, 100, 400)
    trajectories: Annotated[int, Field(ge=2, le=MOST_TRAJECTORIES)] = 1000


class Settings(Sampling):
    likelihood: Several[Plugin]
    parameters: Parameters
    T: tuple[PositiveFloat, PositiveFloat] = (0.1, 10.0)
    gaussian: Gaussian = Field(default_factory=Gaussian)
    switching: Switching = Field(default_factory=Switching)
    _model: Model

    @model_validator(mode="after")
    def _build(self, info: ValidationInfo) -> Settings:
        self._model = build(load_all(self.likelihood, folder_of(info)), self.parameters, self)
        if not (self._model.prior.proper and self._model.prior.dim):
            refuse("Switching starts from the prior, so it needs a proper prior on a free parameter.", "parameters")
        if not self.T[0] <= 1 < self.T[1] < np.inf:
            refuse("Give the range as [low, high], with low at most 1 and high above it.", "T")
        with blaming("gaussian"):
            self.gaussian.system()
        return self


def analyse(settings: Settings, job: Job) -> Outcome:
    engine, system = job.engine or "adaptive", settings.gaussian.system()
    run = job.sample(settings._model, engine, T=settings.T, lam=(0, 1), **settings.options(engine))
    state = run.at()
    found = {"calls": run.calls} | {name: getattr(state, name) for name in ("log_z", "entropy", "kl", "n_eff")}
    parts = [
        _gaussian(system),
        _processes(system),
        _switching(settings._model, settings.switching, job),
        _cycle(run, settings.T[1]),
        _cold_limit(run, np.geomspace(*settings.T, 41), job),
    ]
    return sum(
        parts, Outcome({"engines": {engine: found}}, files={f"{engine}.h5": run.save}, failed=not state.supported)
    )


def _fields(result: object, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def _gaussian(system: thermo.GaussianSystem) -> Outcome:
    words = (
        f"The potential ½ θᵀFθ in {system.n} dimensions, under the {system.measure} measure and the source "
        f"J = {system.J.tolist()}. Heating widens the ensemble. A source moves it, and leaves its entropy as it is."
    )
    caption = "The Gaussian system under T and J (1σ contours), and the potentials of the Guggenheim square."
    figure = Figure("gaussian", caption, lambda: plots.gaussian_system(system))
    summary = _fields(system, "log_z", "entropy", "internal_energy", "enthalpy", "helmholtz", "free_energy")
    return Outcome(
        {"gaussian": summary}, [Chapter("The Gaussian system", [words, system.at([0.25, 1, 4]).table(), figure])]
    )


def _processes(system: thermo.GaussianSystem) -> Outcome:
    growth = np.linspace(1, 2, 50)
    widened = system.fisher / growth[:, None, None]
    processes = {
        "adiabatic": system.adiabatic(widened),
        "isothermal": system.isothermal(widened),
        "isobaric": system.isobaric(growth),
        "isochoric": system.isochoric(1 / growth, system.J / growth[:, None]),
    }
    totals = {name: _balance(process, -1) for name, process in processes.items()}
    words = (
        "From T = 1, the adiabat and the isotherm double the volume V = F⁻¹, the isobar doubles T, "
        "and the isochore halves both T and J."
    )
    caption = "The four processes from one state (square), and the first law ΔH = Q + W for each."
    figure = Figure("processes", caption, lambda: plots.processes(processes))
    return Outcome({"processes": totals}, [Chapter("Four processes", [words, _first_law(totals), figure])])


def _balance(process: thermo.Process, index: Any) -> dict[str, Any]:
    return {name: x[index] for name, x in _fields(process, "heat", "work", "delta_h", "residual").items()}


def _first_law(totals: dict[str, dict[str, Any]]) -> Table:
    rows = [[name, x["heat"], x["work"], x["delta_h"], f"{x['residual'].value:.0e}"] for name, x in totals.items()]
    return Table(["", "heat Q", "work W", "ΔH", "ΔH − Q − W"], rows)


def _switching(model: Model, settings: Switching, job: Job) -> Outcome:
    results = [
        thermo.switch(model, steps, settings.trajectories, job.seed + k, progress=job.progress, **job.parallel)
        for k, steps in enumerate(sorted(set(settings.steps)))
    ]
    names = ("steps", "delta_g", "bennett", "mean_work", "dissipation")
    rows = [list(_fields(result, *names).values()) for result in results]
    words = (
        f"The likelihood is switched on and off in {settings.trajectories:,} trajectories each way, along a path of "
        f"thermodynamic length {results[0].length:.2f}. In equilibrium ΔG = {results[0].equilibrium}. "
        "A faster switch wastes more work, but its exponential average gives the same ΔG."
    )

    def distributions() -> Any:
        shown = [results[k] for k in sorted({0, len(results) // 2, len(results) - 1})]
        panels = np.ravel(axes(None, 1, len(shown)))
        return np.array([plots.work(result, ax=panel) for result, panel in zip(shown, panels, strict=True)])

    parts: list[Any] = [
        words,
        Table(["steps", "ΔG (Jarzynski)", "ΔG (Bennett)", "mean work", "dissipation"], rows),
        Figure("work", "The work forward, and minus the work in reverse. They cross at ΔG.", distributions),
        Figure("dissipation", "The dissipation of a slow switch falls as 1/steps.", lambda: plots.dissipation(results)),
    ]
    work = {f"{way}_{r.steps}": getattr(r, f"{way}_work") for r in results for way in ("forward", "reverse")}
    summary = [_fields(result, *names, "converged", "calls") for result in results]
    return Outcome({"switching": summary}, [Chapter("Switching at a finite rate", parts)], {"work.csv": work})


def _cycle(run: Run, hot: float) -> Outcome:
    loop = thermo.path(run, T=[1, 1, hot, hot, 1], lam=[0, 1, 1, 0, 0])
    legs = ("update at T = 1", f"heat to T = {hot:g}", f"forget at T = {hot:g}", "cool the prior")
    totals = {name: _balance(loop.legs, k) for k, name in enumerate(legs)} | {"whole loop": _balance(loop, ())}
    words = "Around a loop in (T, λ) the heat comes from the entropy and the work from ⟨ln L⟩, and the two cancel."
    return Outcome({"cycle": totals}, [Chapter("A cycle of the model", [words, _first_law(totals)])])


def _quartic(x: Any) -> Any:
    return -(x[:, 0] ** 2) / 2 - x[:, 0] ** 4 / 24


def _cold_limit(run: Run, T: Any, job: Job) -> Outcome:
    measures = MEASURES if run.model and run.model.fisher else MEASURES[:1]
    curves = {f"{m} measure": thermo.non_gaussianity(run, T, measure=m, **job.parallel) for m in measures}
    oscillator = job.sample(
        Model(_quartic, {"x": Improper()}, vectorized=True), "quartic", T=(0.01, 10), precision=0.002
    )
    example = thermo.non_gaussianity(oscillator, np.geomspace(0.01, 10, 41))

    def draw() -> Any:
        left, right = panels = axes(None, 1, 2)
        plots.non_gaussianity(example, ax=left).set_title(r"$\Phi = \theta^2/2 + \theta^4/24$")
        plots.non_gaussianity(curves, ax=right).set_title("The model")
        return panels

    slopes = {"quartic oscillator": example.slope} | {name: curve.slope for name, curve in curves.items()}
    parts: list[Any] = [
        "A cold ensemble is Gaussian. As it warms, n_eff leaves n at a rate set by the third and fourth derivatives "
        "at the mode, until higher orders or the walls of the prior take over.",
        Table(["", "d(n − n_eff)/dT at T = 0"], list(slopes.items())),
        Figure("non_gaussianity", "n − n_eff as sampled, and to first order in T.", draw),
    ]
    columns = {"T": T}
    for measure, curve in zip(measures, curves.values(), strict=True):
        columns |= {f"{measure}_sampled": curve.sampled, f"{measure}_first_order": curve.predicted}
    chapter = Chapter("Weak non-Gaussianity", parts)
    return Outcome({"non_gaussianity": slopes}, [chapter], {"non_gaussianity.csv": columns})
