"""What a supernova survey's release notes say about its files."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    """The defaults are those of a plain table. Columns are named by their `key`."""

    errors: str | None = None  # the column of σ, where another would be found first
    z_min: float | None = None
    systematics_only: bool = False  # whether the covariance lacks σ²
    errors_for_plots: bool = False  # whether σ is unfit for a likelihood
    references: tuple[str, ...] = ()  # keys in data/references.bib
