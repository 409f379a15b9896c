"""The likelihood of data with Gaussian noise."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import LOG_2PI, Array


class GaussianNoise:
    """data = predict(θ) + noise of known covariance. Supplies ln L, pointwise terms, the Fisher matrix and a simulator.

    Every method takes θ of shape (d,) or (n, d).

    Parameters
    ----------
    data
        Shape (N,).
    covariance
        A variance, N variances, or an N × N matrix.
    predict
        Maps θ of shape (d,) to shape (N,), or (n, d) to (n, N) if `vectorized`.
    normalised
        False gives ln L = −χ²/2.
    parameters
        The names of θ, against which a model checks the order of its priors.
    """

    vectorized = True

    def __init__(
        self,
        data: ArrayLike,
        covariance: ArrayLike,
        predict: Callable[[Array], Array],
        *,
        vectorized: bool = False,
        normalised: bool = True,
        parameters: Sequence[str] | None = None,
    ) -> None:
        self.data, self._predict, self._batched = np.asarray(data, dtype=float), predict, vectorized
        cov = np.asarray(covariance, dtype=float)
        self.whitener = np.linalg.inv(np.linalg.cholesky(cov)) if cov.ndim == 2 else np.ones(len(self.data)) / cov**0.5
        self.normalised = normalised
        if parameters is not None:
            self.parameters = tuple(parameters)

    def predict(self, theta: Array) -> Array:
        return self._predict(theta) if self._batched else np.array([self._predict(row) for row in theta])

    def _whiten(self, x: Array) -> Array:
        return x @ self.whitener.T if self.whitener.ndim == 2 else x * self.whitener

    def __call__(self, theta: Array) -> Array:
        r = self._whiten(self.data - self.predict(np.atleast_2d(theta)))
        diagonal = np.diag(self.whitener) if self.whitener.ndim == 2 else self.whitener
        constant = np.log(diagonal).sum() - len(self.data) * LOG_2PI / 2 if self.normalised else 0
        return (constant - np.vecdot(r, r) / 2).reshape(np.shape(theta)[:-1])

    def fisher(self, theta: Array) -> Array:
        """DᵀΣ⁻¹D, where D is the Jacobian of the prediction: shape (..., d, d)."""
        x = np.atleast_2d(theta)
        steps = 1e-6 * np.eye(x.shape[1])
        D = np.stack([self._whiten(self.predict(x + h) - self.predict(x - h)) / 2e-6 for h in steps], 1)
        return (D @ D.transpose(0, 2, 1)).reshape(*np.shape(theta), -1)

    def pointwise(self, theta: Array) -> Array:
        """ln p(y_i | the other data, θ), always normalised: shape (..., N)."""
        r, W = self._whiten(self.data - self.predict(np.atleast_2d(theta))), self.whitener
        g, precision = (r @ W, (W**2).sum(0)) if W.ndim == 2 else (r * W, W**2)
        return ((np.log(precision) - LOG_2PI - g**2 / precision) / 2).reshape(*np.shape(theta)[:-1], -1)
