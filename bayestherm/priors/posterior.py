"""An earlier run's posterior as a prior."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import Array, resample
from .factor import Factor, Mapped
from .kinds import Posterior
from .multivariate import MultivariateNormal

DRAWS, CHECKS = 4000, 400  # of the earlier posterior: for the map, and to evaluate again
SAME = 0.01  # in ln Lπ
LEAST_STEP = 0.3  # in z, of a discrete parameter whose posterior sits on one value


class Updated(Factor):
    """π = Lπ/Z of the earlier model, exactly. The run gives Z, and a normal fit in that model's z for the map."""

    def __init__(self, prior: Posterior) -> None:
        run, state = prior.run, prior.run.at(quiet=True)
        self.model = run.require_model(prior.model, "A prior made from a run")
        self.earlier, self.log_z, self.log_error = self.model.prior, state.log_z.value, state.log_z.error
        if not np.isfinite(self.log_z):
            raise ValueError("the earlier run has no evidence, which is needed to normalise its posterior.")
        parameters = self.earlier.parameters
        self.size, self.bounds = len(parameters), tuple(np.transpose([p.bounds for p in parameters]))
        self.kind: Any = [parameter.kind for parameter in parameters]
        rows = resample(state.weights, DRAWS, np.random.default_rng(0))
        self._require_its_model(run, rows[:CHECKS])
        z = self.earlier.inverse(run.theta[rows])
        z = z[np.isfinite(z).all(1)]
        floor = np.diag([LEAST_STEP**2 * (kind == "discrete") for kind in self.kind])
        self.fit = MultivariateNormal(z.mean(0), np.linalg.cholesky(np.cov(z.T) + floor))

    def _require_its_model(self, run: Any, rows: Array) -> None:
        """The run's Z normalises only the model that made it."""
        if run.truncated is not None:
            rows = rows[~run.truncated[rows]]
        gaps = self.model.log_l(run.theta[rows]) - run.log_l[rows]
        if run.log_prior is not None:
            # Next to a pole, θ has lost the digits that ln π depends on.
            gaps += np.median(self.earlier.log_density(run.theta[rows]) - run.log_prior[rows])
        if not (np.abs(gaps) <= SAME + 1e-7 * np.abs(run.log_l[rows])).all():
            raise ValueError("the model is not the one that made the earlier run: its likelihood or prior differs.")

    def _update(self, theta: Array, log_prior: Array) -> Array:
        inside = log_prior > -np.inf
        if inside.any():
            log_l = self.model.log_l(theta[inside])
            log_prior[inside] += np.where(np.isnan(log_l), -np.inf, log_l) - self.log_z
        return log_prior

    def forward(self, z: Array) -> Mapped:
        theta, log_prior, log_jacobian = self.earlier.forward(self.fit.forward(z)[0])
        return theta, self._update(theta, log_prior), log_jacobian + self.fit.log_det

    def truncated(self, z: Array) -> Array:
        return self.earlier.truncated(self.fit.forward(z)[0])

    def rounded(self, z: Array) -> Array:
        return self.earlier.rounded(self.fit.forward(z)[0])

    def inverse(self, theta: Array) -> Array:
        return self.fit.inverse(self.earlier.inverse(theta))

    def log_density(self, theta: Array) -> Array:
        return self._update(theta, self.earlier.log_density(theta))
