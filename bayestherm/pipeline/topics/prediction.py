"""How well models predict data that they have not seen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ... import learning, plots
from ...run import Run
from ..outcome import Chapter, Figure, Outcome, Part
from .study import quietly

TITLE = "Leave-one-out"
MOST_REFITS = 3  # for each model of a comparison, of which this is only a small part


def leave_one_out(result: learning.LeaveOneOut) -> Outcome:
    """The scores of one model."""
    if np.isnan(result.elpd.value):
        return Outcome()
    note = "elpd is Σ ln p(datum | the rest), and p_loo the effective number of parameters. ± is the sampling error."
    caption = "The tail of the weights without each datum, counted from 0. Above 0.7 it is heavy."
    parts: list[Part] = [replace(result.scores(), title="", note=note)]
    parts.append(Figure("pareto_k", caption, lambda: plots.pareto_k(result)))
    summary = {"elpd": result.elpd, "elpd_se": result.elpd_se, "p_loo": result.p_loo}
    summary["largest_pareto_k"] = result.pareto_k.max()
    return Outcome({"leave_one_out": summary}, [Chapter(TITLE, parts)], references=["Vehtari2017"])


def stacking(runs: Mapping[str, Run], labels: Mapping[str, str]) -> Outcome:
    """The models with pointwise terms whose runs need few refits."""
    if not all(run.model and run.model.pointwise and run.at(quiet=True).supported for run in runs.values()):
        return Outcome()
    with quietly():
        each = {name: learning.leave_one_out(run, max_refits=MOST_REFITS) for name, run in runs.items()}
    if len({own.size for own in each.values()}) > 1:
        return Outcome()
    hard = [name for name, own in each.items() if np.isnan(own.elpd.value)]
    missing = (
        f"Under {', '.join(labels[name] for name in hard)}, too many data weigh too much to be left out without "
        "new runs. bt.learning.compare(runs) makes more of those."
    )
    if len(each) - len(hard) < 2:
        return Outcome(chapters=[Chapter(TITLE, [missing], terminal=False)])
    result = learning.compare({name: own for name, own in each.items() if name not in hard})
    table = result.table()
    rows = [[labels[name], *row[1:]] for name, row in zip(result.loo, table.rows, strict=True)]
    words = (
        "elpd says how well each datum is predicted from the others. Unlike ln B, it hardly depends on the width of a "
        "wide prior. The weights give the mixture of the models that predicts best."
    )
    summary = {
        name: {"elpd": own.elpd, "elpd_se": own.elpd_se}
        | {key: getattr(result, key)[name] for key in ("difference", "difference_se", "weight")}
        for name, own in result.loo.items()
    }
    parts: list[Part] = [replace(table, rows=rows, title=""), f"{words} {missing}" if hard else words]
    return Outcome({"leave_one_out": summary}, [Chapter(TITLE, parts)], references=["Vehtari2017", "Yao2018"])
