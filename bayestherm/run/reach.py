"""How far a run goes, in words: over T and λ, and in its search for modes."""

from __future__ import annotations

from .record import Record

FURTHER = "bt.extend(run, T=(low, high), lam=(low, high)) goes further."
HARDER = "A smaller one may be missed. Sampling with search=10 looks harder."


def states(run: Record) -> str:
    return f"Supports {run.support}." + f"\n{FURTHER}" * bool(run.resume)


def modes(run: Record) -> str:
    """Empty for a run that made no search, or made it under another prior."""
    basin, volume = (run.diagnostics.get(key, 1) for key in ("smallest_basin", "smallest_mode"))
    found = []
    if basin < 1:
        found.append(f"anywhere, if its basin holds {_share(basin)} of the prior's mass")
    if volume < 1:
        found.append(f"near the best mode, if it has {_share(volume)} of that one's volume")
    if run.fault or run.reweighted or not found:
        return ""
    places = ",\nor ".join(found)
    return f"Nine times in ten it would have found another mode {places}.\n{HARDER}"


def _share(x: float) -> str:
    return f"1/{float(f'{1 / x:.2g}'):,.0f}" if x < 0.1 else f"{x:.0%}"
