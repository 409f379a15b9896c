"""A model from Cobaya's input."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import extra
from ..model import Model
from ..priors import Periodic
from .priors import OverRows, Weighting, normalise, takes_arrays

_STATE = threading.Lock()  # a Cobaya model keeps its latest point in itself


def from_cobaya(info: Any) -> Model:
    """A model from Cobaya's input. Its `sampler` and `output` are ignored.

    External priors are normalised. Derived parameters and each likelihood's χ² are recorded at no further cost.
    Where a component fails, L is 0 and a warning gives the count, unless `stop_at_error` is set.

    Parameters
    ----------
    info
        A dict, the path or text of a YAML file, or a `cobaya.model.Model`.

    Returns
    -------
    Model
    """
    cobaya = extra("cobaya")
    if not isinstance(info, Mapping | str | os.PathLike | cobaya.model.Model):
        raise TypeError(f"from_cobaya takes a dict, a YAML file or a Cobaya model, not {info!r:.80}.")
    source = info if isinstance(info, cobaya.model.Model) else _load(info)
    settings = source.parameterization.sampled_params_info()
    priors = {name: _prior(pdf, settings[name]) for name, pdf in zip(settings, source.prior.pdf, strict=True)}
    labels = {name: f"${own['latex']}$" for name, own in settings.items() if own.get("latex")}
    log_likelihood = _LogLikelihood(source)
    model = Model(log_likelihood, priors, labels=labels, nan_is_zero=not log_likelihood.strict)
    if not source.prior.external:
        return model
    at_once = partial(_log_external, source, convert=False)
    vectorized = source.prior.external_dependence <= {*settings, *source.parameterization.constant_params()}
    vectorized = vectorized and takes_arrays(at_once, model.prior.draw(8, np.random.default_rng(0)))
    function = OverRows(at_once if vectorized else partial(_log_external, source, convert=True), vectorized)
    return normalise(model, Weighting(function, model.prior.layout, vectorized))


def _load(info: Any) -> Any:
    cobaya = extra("cobaya")
    with _quiet():
        try:
            return cobaya.get_model(os.fspath(info) if isinstance(info, os.PathLike) else info)
        except Exception as error:  # Cobaya has errors of its own, and meets some mistakes with a bare KeyError
            cause = f"it lacks the key {error}." if isinstance(error, KeyError) else error
            raise ValueError(f"Cobaya cannot build this model: {cause}") from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Cobaya logs every error that it raises, and sets up the logging of the whole process."""
    root = logging.getLogger()
    disabled, level, handlers = root.manager.disable, root.level, list(root.handlers)
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(disabled)
        root.level, root.handlers = level, handlers


def _prior(pdf: Any, settings: Mapping[str, Any]) -> Any:
    return Periodic(*pdf.support()) if settings.get("periodic") and pdf.dist.name == "uniform" else pdf


def _log_external(source: Any, theta: Array, convert: bool) -> Any:
    """The sum of the external priors. `convert` computes the inputs that are functions of sampled parameters."""
    names = source.parameterization
    if convert:
        return sum(source.prior.logps_external(names.to_input(theta)))
    return sum(
        source.prior.logps_external(names.constant_params() | dict(zip(source.prior.params, theta, strict=True)))
    )


class _LogLikelihood:
    """ln L with the derived parameters, or NaN where a component fails. A worker builds its own Cobaya model."""

    __name__ = "Cobaya"

    def __init__(self, source: Any) -> None:
        self.source, self.info = source, source.info()
        self.strict = any(component.stop_at_error for component in source.components)

    def __getstate__(self) -> dict[str, Any]:
        return {"info": self.info, "strict": self.strict}

    @cached_property
    def source(self) -> Any:
        return _load(self.info)

    def __call__(self, theta: Array) -> Any:
        with _STATE:
            terms, derived = self.source.loglikes(theta, as_dict=True)
            total = float(sum(terms.values()))
            if total == -np.inf:
                return np.nan if self._fails(theta) else total
        return total, derived | {f"chi2__{name}": -2 * term for name, term in terms.items()}

    def _fails(self, theta: Array) -> bool:
        """Cobaya gives −inf for an exception too. Asked again, it repeats only the step that failed."""
        lenient = [component for component in self.source.components if not component.stop_at_error]
        try:
            for component in lenient:
                component.stop_at_error = True
            with extra("cobaya.log", "cobaya").NoLogging(logging.ERROR):
                self.source.loglikes(theta)
        except Exception:  # whatever a theory code raises
            if self.strict:
                raise
            return True
        finally:
            for component in lenient:
                component.stop_at_error = False
        return False
