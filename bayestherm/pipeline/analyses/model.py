"""The thermodynamics of one model, on one engine or several."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from pydantic import Field, ValidationInfo, model_validator

from ...errors import LikelihoodError, unknown
from ...evaluation import by_products
from ...model import Function, Model
from ...run import Run
from ...run.record import Support
from ...run.summary import vectors
from ...samplers.request import requested_support
from ..job import Job
from ..models import Plugin, build, load_all
from ..outcome import Outcome
from ..priors import Parameters
from ..sampling import Engine, Sampling
from ..settings import Code, Several, blaming, folder_of, refuse
from ..topics import Published, Study, discuss, run_files


class Settings(Sampling):
    likelihood: Several[Plugin]
    parameters: Parameters
    derived: dict[str, Code] = Field(default_factory=dict)
    labels: dict[str, str] = Field(default_factory=dict)
    engines: Annotated[Several[Engine], Field(min_length=1)] = ("adaptive",)
    T: tuple[float, float] | None = None
    lam: tuple[float, float] | None = None
    corner: Annotated[Several[str], Field(max_length=15)] = ()
    learning: bool = True
    covolume: bool | None = None
    published: Published | None = None
    _model: Model

    @model_validator(mode="after")
    def _build(self, info: ValidationInfo) -> Settings:
        functions = load_all(self.likelihood, folder_of(info))
        self._model = model = build(functions, self.parameters, self, self.derived)
        for key in ("T", "lam"):
            if (ends := getattr(self, key)) and not ends[0] <= 1 <= ends[1]:
                refuse("Give the range as [low, high]. It must include 1, which is the posterior.", key)
            with blaming(key):
                requested_support(**{"T": None, "lam": None, key: ends}, proper=model.prior.proper)
        for name, function in model.derived.items():
            with blaming("derived", name):
                _try_out(model, function)
        drawable = [*(p.name for p in model.prior.parameters), *model.derived]
        if set(self.corner) - set(drawable):
            drawable += by_products.names_of(model)
        drawable += vectors(drawable).keys() - drawable
        for name in set(self.corner) - set(drawable):
            refuse(unknown("free or derived parameter", name, drawable), "corner")
        return self

    @property
    def model(self) -> Model:
        return self._model

    def study(self, runs: dict[str, Run], job: Job, support: Support | None = None) -> Study:
        options = self.published, self.corner, self.learning, self.covolume, self.labels
        if support is None and (self.T or self.lam):
            support = requested_support(self.T, self.lam, self.model.prior.proper)
        return Study(runs, support, job.parallel, *options)


def _try_out(model: Model, function: Function) -> None:
    """Show a mistake in a derived parameter at its line of the file."""
    try:
        model.call(function, model.prior.forward(np.zeros((1, model.prior.dim)))[0], what="It")
    except LikelihoodError as error:
        # It need not be defined at the prior's centre, where L may be 0. Sampling begins with a test where L > 0.
        if not isinstance(error.__cause__, ValueError | ArithmeticError):
            raise


def analyse(settings: Settings, job: Job) -> Outcome:
    runs = {
        engine: job.sample(settings.model, engine, engine, T=settings.T, lam=settings.lam, **settings.options(engine))
        for engine in ([job.engine] if job.engine else dict.fromkeys(settings.engines))
    }
    return discuss(settings.study(runs, job)) + run_files(runs, settings.covolume)
