"""A Cobaya YAML file, as a pipeline for one model."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from ..adapters.cobaya import from_cobaya
from ..errors import extra
from ..io.files import decode, existing
from ..samplers.request import requested_support
from .analyses import model as analysis
from .reading import PipelineFile
from .sampling import Sampling


def is_input(name: str | PathLike[str]) -> bool:
    return Path(name).suffix.lower() in (".yaml", ".yml")


def read(name: str | PathLike[str]) -> PipelineFile:
    """Only a `sampler` named bayestherm has a say. Another sampler's settings, and `output`, are left alone."""
    path = existing(name)
    model = from_cobaya(path)
    samplers = extra("cobaya.yaml", "cobaya").yaml_load_file(str(path)).get("sampler") or {}
    own = {key: value for key, value in (samplers.get("bayestherm") or {}).items() if value is not None}
    support = requested_support(own.get("T"), own.get("lam"), model.prior.proper)
    ranges = dict(zip(("T", "lam"), support.rectangles[0], strict=True)) if {"T", "lam"} & set(own) else {}
    checked = Sampling.model_validate({key: value for key, value in own.items() if key in Sampling.model_fields})
    settings = analysis.Settings.model_construct(None, **dict(checked) | ranges)
    settings._model = model
    return PipelineFile(path, decode(path.read_bytes()), analysis, settings)
