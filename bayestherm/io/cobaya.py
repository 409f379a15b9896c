"""Cobaya's chains, which name their columns and keep the prior apart from the likelihood."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..run import Run
from .columns import Columns
from .mcmc import Chain, chain_run
from .settings import beside, optional_text
from .table import Table

REQUIRED = ("weight", "minuslogpost", "minuslogprior", "chi2")
BOOKKEEPING = re.compile(r"(minuslogprior|chi2)(__.*)?", re.IGNORECASE)


def wrote(output: Table) -> bool:
    header = [*output.names, *output.comments.values()]
    return "minuslogpost" in " ".join(header).lower()


def read(root: str, outputs: list[Table]) -> Run:
    first = outputs[0]
    place = {name.lower(): i for i, name in enumerate(first.names)}
    if not set(REQUIRED) <= set(place):
        raise ValueError(
            f"The header of {first.source} must name each of its {first.values.shape[1]} columns, with weight, "
            "minuslogprior and chi2 among them."
        )
    own = [i for i, name in enumerate(first.names) if name.lower() not in REQUIRED]
    chains = []
    for output in outputs:
        weight, _, minus_log_prior, chi2 = (output.values[:, place[name]] for name in REQUIRED)
        chains.append(Chain(output.source, output.values[:, own], -chi2 / 2, -minus_log_prior, weight))
    # A heated chain divides minuslogpost, and nothing else, by its temperature.
    with np.errstate(all="ignore"):
        ratio = -(chains[0].log_l + chains[0].log_prior) / first.values[:, place["minuslogpost"]]
    ratio = ratio[np.isfinite(ratio)]
    T = float(f"{np.median(ratio):.5g}") if len(ratio) else 1.0
    if not T > 0 or np.mean(np.abs(ratio - T) > 0.01 * T) > 0.1:
        raise ValueError(f"In {first.source}, minuslogpost does not follow from minuslogprior and chi2.")
    return chain_run("Cobaya", _columns(root, [first.names[i] for i in own]), chains, separate=True, T=T)


def _columns(root: str, names: list[str]) -> Columns:
    """Sampled parameters are those with a prior. Without the YAML file, all are taken to be."""
    settings = _parameter_settings(beside(root, ".updated.yaml"))
    given = {name: x for name, x in settings.items() if name in names and isinstance(x, dict)}
    derived = {name for name in names if BOOKKEEPING.fullmatch(name)}
    derived |= {name for name, x in given.items() if "prior" not in x}
    return Columns(names, frozenset(derived), {name: f"${x['latex']}$" for name, x in given.items() if "latex" in x})


def _parameter_settings(path: Path) -> dict[str, Any]:
    import yaml

    try:
        # Cobaya writes tags for Python objects. This loader ignores them, and builds only strings, lists and dicts.
        settings = yaml.load(optional_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from error
    return settings["params"] if isinstance(settings, dict) and isinstance(settings.get("params"), dict) else {}
