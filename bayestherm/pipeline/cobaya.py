"""A Cobaya YAML file, as the settings of the analysis of one model."""

from __future__ import annotations

from pathlib import Path

from ..adapters.cobaya import from_cobaya
from ..errors import extra
from ..samplers.request import requested_support
from .analyses.model import Settings
from .sampling import Sampling


def settings_of(path: Path) -> Settings:
    """Only a `sampler` named bayestherm has a say. Another sampler's settings, and `output`, are left alone."""
    model = from_cobaya(path)
    samplers = extra("cobaya.yaml", "cobaya").yaml_load_file(str(path)).get("sampler") or {}
    own = {key: value for key, value in (samplers.get("bayestherm") or {}).items() if value is not None}
    support = requested_support(own.get("T"), own.get("lam"), model.prior.proper)
    ranges = dict(zip(("T", "lam"), support.rectangles[0], strict=True)) if {"T", "lam"} & set(own) else {}
    checked = Sampling.model_validate({key: value for key, value in own.items() if key in Sampling.model_fields})
    settings = Settings.model_construct(None, **dict(checked) | ranges)
    settings._model, settings._support = model, support
    return settings
