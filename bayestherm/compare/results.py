"""A comparison of models, and its tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice
from typing import Any

import numpy as np

from ..errors import unknown
from ..run import Run
from ..run.display import Printable, Table, probability
from ..run.estimate import Estimate
from .nesting import is_nested
from .significance import log_tail, sigma

MOST_STATES = 20  # in a printed table
WILKS = "σ is that of Δχ² by Wilks' theorem. It is given only where one model is found to lie inside the other."


@dataclass(frozen=True, eq=False, repr=False)
class Pair(Printable):
    """One model against another, by evidence and by best fit: `log_bayes` = −`delta_chi2`/2 − `penalty`.

    Attributes
    ----------
    log_bayes, delta_chi2
        ln Z, and −2 ln L at the highest likelihood, each less that of the other model.
    penalty
        ln of the Occam factor by which the model pays more than the other.
    extra
        How many more free parameters it has.
    sigma
        The significance of Δχ² by Wilks' theorem, in favour of the larger model.
        It is NaN unless the smaller one is found to be the larger at some values of the extra parameters.
    """

    log_bayes: Estimate
    delta_chi2: float
    penalty: Estimate
    extra: int
    sigma: float

    def cells(self) -> dict[str, object]:
        known = {"Δχ²": f"{self.delta_chi2:.2f}", "σ": f"{self.sigma:.1f}" if np.isfinite(self.sigma) else "none"}
        return {"ln B": self.log_bayes, **known, "extra parameters": self.extra, "Occam penalty": self.penalty}

    def table(self) -> Table:
        return Table(list(self.cells()), [list(self.cells().values())], note=f"± is the sampling error. {WILKS}")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """Models of the same data. Each quantity is a dict by model, of estimates with the shape of `lam`.

    Attributes
    ----------
    log_z
        The log evidence, which is `fit` − `kl`.
    fit, kl
        The Occam split: λ⟨ln L⟩, and the Kullback–Leibler divergence from the prior that was paid for it.
    log_bayes
        The log Bayes factor over the `reference` model.
    probability, log_probability
        The posterior probability of each model among these, and its natural logarithm, which never underflows.
    runs
        What was compared.
    """

    reference: str
    lam: Any
    log_z: dict[str, Estimate]
    fit: dict[str, Estimate]
    kl: dict[str, Estimate]
    log_bayes: dict[str, Estimate]
    probability: dict[str, Estimate]
    log_probability: dict[str, Estimate]
    runs: dict[str, Run]

    @property
    def delta_chi2(self) -> dict[str, float]:
        """−2 ln L at each model's highest likelihood, less the reference's. It is negative for a better fit.

        The first use optimises, through `run.best`, and the tables then show it. It is NaN where that fails.
        """
        return {name: self._chi2(name) - self._chi2(self.reference) for name in self.runs}

    def _chi2(self, name: str) -> float:
        point = self.runs[name].best.likelihood
        return -2 * point.log_l if point.refined else np.nan

    @property
    def _optimised(self) -> bool:
        return all("likelihood" in run.optima for run in self.runs.values())

    def pair(self, model: str, other: str | None = None) -> Pair:
        """Set the Bayes factor of two models beside their Δχ², both at λ = 1. The first use optimises.

        Parameters
        ----------
        model, other
            Their names. The default for `other` is the reference.

        Returns
        -------
        Pair
        """
        other = self.reference if other is None else other
        for name in {model, other} - set(self.runs):
            raise ValueError(unknown("model", name, map(str, self.runs)))
        if (model, other) not in self._pairs:
            self._pairs[model, other] = self._pair(model, other)
        return self._pairs[model, other]

    @cached_property
    def _pairs(self) -> dict[tuple[str, str], Pair]:
        return {}

    def _pair(self, model: str, other: str) -> Pair:
        run, rival = self.runs[model], self.runs[other]
        log_bayes, delta_chi2 = run.at().log_z - rival.at().log_z, self._chi2(model) - self._chi2(other)
        extra, significance = len(run.names) - len(rival.names), np.nan
        if np.isfinite(log_bayes.value + delta_chi2) and (is_nested(run, rival) or is_nested(rival, run)):
            significance = sigma(log_tail(-delta_chi2 * np.sign(extra), abs(extra)))
        return Pair(log_bayes, delta_chi2, -delta_chi2 / 2 - log_bayes, extra, significance)

    def table(self, labels: Mapping[str, str] | None = None) -> Table:
        """A row for each model and λ."""
        columns = {"ln Z": self.log_z, "fit": self.fit, "KL": self.kl, "ln B": self.log_bayes}
        delta_chi2, rows = self.delta_chi2 if self._optimised else {}, []
        for i in islice(np.ndindex(np.shape(self.lam)), MOST_STATES):
            for name in self.runs:
                row: dict[str, object] = {"model": (labels or {}).get(name, name)}
                if np.ndim(self.lam) or self.lam != 1:
                    row["λ"] = f"{np.asarray(self.lam)[i]:g}"
                row |= {key: column[name][i] for key, column in columns.items()}
                row["probability"] = probability(self.log_probability[name][i].value)
                rows.append(row | ({"Δχ²": f"{delta_chi2[name]:.2f}"} if delta_chi2 else {}))
        more = np.size(self.lam) - MOST_STATES
        note = f"and {more:,} more values of λ\n" * (more > 0) + "ln Z = fit − KL, and ± is the sampling error."
        title = f"Models compared with {(labels or {}).get(self.reference, self.reference)}"
        return Table(list(rows[0]), [list(row.values()) for row in rows], title, note)

    def pairs(self, labels: Mapping[str, str] | None = None) -> Table:
        """A row for every pair of models at λ = 1, with Δχ² if that has been found."""
        rows, log_z = [], {name: run.at().log_z for name, run in self.runs.items()}
        for other, model in combinations(self.runs, 2):
            cells = self.pair(model, other).cells() if self._optimised else {"ln B": log_z[model] - log_z[other]}
            rows.append({"model": (labels or {}).get(model, model), "over": (labels or {}).get(other, other), **cells})
        note = "A positive ln B favours the first model." + f" {WILKS}" * self._optimised
        return Table(list(rows[0]), [list(row.values()) for row in rows], "Every pair", note)

    def _tables(self) -> list[Table]:
        adds_to_it = np.ndim(self.lam) == 0 and self.lam == 1 and (len(self.runs) > 2 or self._optimised)
        return [self.table(), self.pairs()] if adds_to_it else [self.table()]

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self._tables())

    def latex(self) -> str:
        return "\n\n".join(table.latex() for table in self._tables())
