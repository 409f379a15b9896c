"""One ensemble of a run, for other tools."""

from __future__ import annotations

import csv
import io
import math
import os
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, effective_size, resample
from ..errors import extra
from ..run import Run, storage
from ..run.state import State
from ..run.summary import vectors

MOST_TERMS, FEWEST_DRAWS = 2**25, 1000


def to_getdist(source: Run | State) -> Any:
    """`getdist.MCSamples` of a run's posterior, or of one state such as `run.at(T=2)`.

    GetDist forbids spaces, stars and question marks in names. They become underscores.

    Parameters
    ----------
    source
        A run, which stands for its posterior, or one state of it.

    Returns
    -------
    getdist.MCSamples
        The weighted points.
    """
    run, weight, keep = _ensemble(source)
    columns = _parameters(run, keep)
    names = _distinct(["".join("_" if c in "*?" or c.isspace() else c for c in name) for name in columns])
    free = dict(zip(names, run.parameters, strict=False))
    make = partial(
        extra("getdist", "chains").MCSamples,
        samples=np.column_stack(list(columns.values())),
        weights=weight,
        loglikes=-(run.log_l + (0 if run.log_prior is None else run.log_prior))[keep],
        names=[name if name in free else f"{name}*" for name in names],
        labels=[_latex(label) for label in [*(p.label for p in run.parameters), *run.derived]],
        ranges={
            name: [x if np.isfinite(x) else None for x in p.bounds] + [True] * (p.kind == "periodic")
            for name, p in free.items()
        },
        sampler="nested" if run.normalised else "mcmc",
        label=run.engine,
        settings={"ignore_rows": 0},
    )
    with redirect_stdout(io.StringIO()):  # GetDist prints what it does to a chain, even if that is nothing
        return make()


def to_anesthetic(source: Run | State) -> Any:
    """Weighted `anesthetic.Samples` of a run's posterior, or of one state.

    Parameters
    ----------
    source
        A run, which stands for its posterior, or one state of it.

    Returns
    -------
    anesthetic.Samples
        The weighted points.
    """
    run, weight, keep = _ensemble(source)
    columns = _parameters(run, keep)
    names = _distinct(["logL", *columns])[1:]
    labels = [*(p.label for p in run.parameters), *run.derived]
    return extra("anesthetic", "chains").Samples(
        np.column_stack(list(columns.values())),
        columns=names,
        weights=weight,
        logL=run.log_l[keep] if run.separate else None,
        labels={name: f"${_latex(label)}$" for name, label in zip(names, labels, strict=True)},
        label=run.engine,
    )


def to_arviz(source: Run | State, draws: int | None = None, seed: int | None = 0) -> Any:
    """Equally weighted draws as one chain: `InferenceData` in ArviZ 0.23, and a `DataTree` from 1.0.

    Vectors and matrices have their shapes. If the run has a model with pointwise terms, they make the group
    `log_likelihood`, for `az.loo` and `az.compare`. The draws are in random order, so R̂ and ESS say nothing.

    Parameters
    ----------
    source
        A run, which stands for its posterior, or one state of it.
    draws
        How many. By default as many as there are effective points, or fewer if they would have more than 2²⁵ terms.
    seed
        One seed gives one result.

    Returns
    -------
    arviz.InferenceData or xarray.DataTree
        Whichever the installed ArviZ uses.
    """
    run, weight, keep = _ensemble(source)
    size = int(np.ceil(effective_size(weight))) if draws is None else draws
    if draws is None:
        terms = sum(x.size for x in _pointwise(run, keep[:1]).values())
        size = min(size, max(MOST_TERMS // max(terms, 1), FEWEST_DRAWS))
    rows = keep[resample(weight, size, np.random.default_rng(seed))]
    groups = {"posterior": _as_arrays(_parameters(run, rows)), "log_likelihood": _pointwise(run, rows)}
    if run.log_prior is not None:
        groups["sample_stats"] = {"lp": (run.log_l + run.log_prior)[rows]}
    groups = {name: _one_chain(group) for name, group in groups.items() if group}
    arviz = extra("arviz")
    return arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)


def _one_chain(variables: dict[str, Array]) -> dict[str, Array]:
    names = _distinct(["chain", "draw", *(name.replace("/", "_") for name in variables)])[2:]
    return {name: x[None] for name, x in zip(names, variables.values(), strict=True)}


def _pointwise(run: Run, rows: Array) -> dict[str, Array]:
    """ln L of each datum, by the name of its variable if the model knows it."""
    model = run.model
    if model is None or model.pointwise is None:
        return {}
    if hasattr(model.pointwise, "by_name"):
        return model.pointwise.by_name(model.prior.complete(run.theta[rows]))
    chunks = np.array_split(rows, 1 + len(rows) // FEWEST_DRAWS)
    return {"y": np.vstack([model.call(model.pointwise, run.theta[x], (None,), "pointwise") for x in chunks])}


def to_netcdf(source: Run | State, path: str | os.PathLike[str]) -> None:
    """Write `to_arviz` as a file that ArviZ reads."""
    extra("h5netcdf", "arviz")  # from 1.0, ArviZ brings no library that writes it
    to_arviz(source).to_netcdf(os.fspath(path), engine="h5netcdf")


def to_csv(source: Run | State, path: str | os.PathLike[str]) -> None:
    """Write each point's weight, ln L, ln π and parameters. Names that a spreadsheet would compute get a leading '.

    Parameters
    ----------
    source
        A run, which stands for its posterior, or one state of it.
    path
        The file to write.
    """
    run, weight, keep = _ensemble(source)
    own = {"weight": weight, "log_likelihood" if run.separate else "log_posterior": run.log_l[keep]}
    if run.log_prior is not None and run.separate:
        own["log_prior"] = run.log_prior[keep]
    columns = _parameters(run, keep)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_distinct([*own, *map(_as_text, columns)]))
    table = np.column_stack([*own.values(), *columns.values()])
    for chunk in np.array_split(table, 1 + table.size // 2**16):
        writer.writerows(chunk.tolist())
    content = text.getvalue()
    # Without a byte-order mark, Excel reads Greek names as Latin-1.
    storage.write_whole(path, content.encode("ascii" if content.isascii() else "utf-8-sig"))


def _ensemble(source: Run | State) -> tuple[Any, Array, Array]:
    """The run, the weights that are not 0, and their rows."""
    state = source.at(quiet=True) if isinstance(source, Run) else source
    if state.shape:
        raise ValueError(f"Export a single state, not an array of shape {state.shape}.")
    if not state.supported:
        raise ValueError(f"There is nothing to export: {state.run.fault or f'the run supports {state.run.support}.'}")
    keep = np.flatnonzero(state.weights)
    return state.run, state.weights[keep], keep


def _parameters(run: Run, rows: Array) -> dict[str, Array]:
    return {name: x[rows] for name, x in (dict(zip(run.names, run.theta.T, strict=True)) | run.derived).items()}


def _as_arrays(columns: dict[str, Array]) -> dict[str, Array]:
    """The elements of each vector or matrix as one array, if they fill it."""
    arrays = {}
    for name, elements in vectors(columns).items():
        indices = (
            [] if name in columns else [tuple(map(int, element[len(name) + 1 : -1].split(","))) for element in elements]
        )
        shape = tuple(i + 1 for i in max(indices, default=()))
        if indices and math.prod(shape) == len(indices) and sorted(indices) == list(np.ndindex(shape)):
            ordered = [columns[element] for _, element in sorted(zip(indices, elements, strict=True))]
            arrays[name] = np.column_stack(ordered).reshape(-1, *shape)
        else:
            arrays |= {element: columns[element] for element in elements}
    return arrays


def _distinct(names: list[str]) -> list[str]:
    """Later names give way to earlier ones, by a trailing underscore."""
    taken: list[str] = []
    for name in names:
        while name in taken:
            name += "_"
        taken.append(name)
    return taken


def _as_text(name: str) -> str:
    return name if name[:1].isalpha() or name[:1] == "_" else f"'{name}"


def _latex(label: str) -> str:
    """A label as LaTeX without the dollars. One that was not LaTeX stays upright text."""
    if len(label) > 2 and label[0] == label[-1] == "$" and label.count("$") == 2:
        return label[1:-1]
    special = {c: "\\" + c for c in "_$%#{} "} | {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim "}
    return r"\mathrm{" + label.translate(str.maketrans(special)) + "}"
