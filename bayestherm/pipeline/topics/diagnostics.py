"""How far each run can be trusted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...run import Run, reach
from ...run.display import Table
from ...run.estimate import Estimate
from ..outcome import Chapter, Outcome, Part


def diagnostics(runs: Mapping[str, Run]) -> Outcome:
    posteriors = {name: run.at(quiet=True) for name, run in runs.items()}
    rows = [[name, f"{len(run.log_l):,}", f"{posteriors[name].ess:,.0f}", run.support] for name, run in runs.items()]
    parts: list[Part] = [Table(["run", "points", "effective at T = λ = 1", "supports"], rows)]
    summary = {}
    for name, run in runs.items():
        if integral := run.diagnostics.get("thermodynamic_integration"):
            summary["thermodynamic_integration"] = integral
            parts.append(
                f"Thermodynamic integration along λ gives ln Z = {_brief(integral)} from {name}'s chains, "
                f"beside {posteriors[name].log_z} from all their points together."
            )
        search = reach.modes(run)
        if search:
            parts.append(f"{name}: {' '.join(search.splitlines())}")
        if run.diagnostics:
            parts.append(Table([name, ""], list(_rows(run.diagnostics))))
    summary["diagnostics"] = {name: run.diagnostics for name, run in runs.items()}
    failed = not any(state.supported for state in posteriors.values())
    return Outcome(summary, [Chapter("Diagnostics", parts, terminal=False)], failed=failed)


def _rows(entries: Mapping[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for key, x in entries.items():
        label = prefix + key.replace("_", " ")
        if isinstance(x, dict) and set(x) != {"value", "error"}:
            yield from _rows(x, f"{label}: ")
        elif x is not None:
            yield [label, _brief(x)]


def _brief(x: Any) -> str:
    if isinstance(x, dict) and set(x) == {"value", "error"}:
        return str(Estimate.quoted(x["value"], x["error"]))
    if isinstance(x, list | tuple | np.ndarray):
        return f"{len(x)} entries, in summary.json" if len(x) > 4 else ", ".join(map(_brief, x))
    return f"{x:.4g}" if isinstance(x, float) else str(x)
