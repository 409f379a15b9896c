"""The likelihood of data with Gaussian noise."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from . import differences
from .base import Function, Likelihood, in_blocks
from .noise import Noise, require


class GaussianNoise(Likelihood):
    """data = predict(θ) + noise of known covariance. Supplies ln L, pointwise terms, the Fisher matrix and a simulator.

    Every method takes θ of shape (d,) or (n, d). An infinite prediction means L = 0.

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
        The names of θ, by which likelihoods add, and against which a model checks the order of its priors.
    jacobian
        ∂predict/∂θ, of shape (N, d), called as `predict` is. By default it comes from finite differences.
    offset
        True adds an unknown constant to the prediction, and templates of shape (k, N) add an unknown multiple of each.
        These are integrated out under flat priors of unit density, and χ² is that of their best fit.

    Attributes
    ----------
    data, sigma
        The data and their standard deviations.
    independent, log_normalisation
        Whether the data are independent given θ, and the constant that makes −χ²/2 a log density.
    dof
        The number of data less that of offsets. Less the free parameters too, it is the mean χ² of a best fit.
    """

    def __init__(
        self,
        data: ArrayLike,
        covariance: ArrayLike,
        predict: Function,
        *,
        vectorized: bool = False,
        normalised: bool = True,
        parameters: Sequence[str] | None = None,
        jacobian: Function | None = None,
        offset: bool | ArrayLike = False,
    ) -> None:
        self.data = np.ma.filled(np.ma.array(data, dtype=float, copy=True), np.nan).view(np.ndarray)
        if self.data.ndim != 1 or not self.data.size:
            raise ValueError(f"The data must have shape (N,), not {self.data.shape}.")
        require(np.isfinite(self.data), self.data, "The data", "finite")
        if not callable(predict) or not (jacobian is None or callable(jacobian)):
            raise TypeError("`predict` and `jacobian` must be functions of the parameters.")
        self._noise = Noise(covariance, len(self.data), offset)
        self.sigma, self.normalised = self._noise.sigma, normalised
        self.independent, self.log_normalisation = self._noise.independent, self._noise.log_norm
        self.dof = self._noise.dof
        self._constant = self._noise.log_norm if normalised else 0.0
        self._prediction, self._derivative, self._batched = predict, jacobian, vectorized
        self._name(parameters)

    def __call__(self, theta: ArrayLike) -> Any:
        """ln L."""
        return self._constant - self.chi2(theta) / 2

    def chi2(self, theta: ArrayLike) -> Any:
        """χ², with any offset at its best fit."""
        return self._apply(self._chi2, theta)

    def predict(self, theta: ArrayLike) -> Array:
        """The expected data, without any offset: shape (..., N)."""
        return self._apply(self._predict, theta)

    def pointwise(self, theta: ArrayLike) -> Array:
        """ln p(y_i | the other data, θ), always normalised: shape (..., N)."""
        return self._apply(lambda x: self._of_residual(self._noise.conditionals, x, -np.inf), theta)

    def pulls(self, theta: ArrayLike) -> Array:
        """Each datum less its mean given the others and θ, in standard deviations: shape (..., N)."""
        return self._apply(lambda x: self._of_residual(self._noise.pulls, x, np.inf), theta)

    def precision(self) -> Array:
        """Σ⁻¹ with the offsets projected out: shape (N, N)."""
        root = self._noise.whiten(np.eye(len(self.data)))
        return root @ root.T

    def best_offset(self, theta: ArrayLike) -> Array:
        """The amplitude of each offset that fits best: shape (..., k)."""
        return self._apply(lambda x: self._of_residual(self._noise.amplitudes, x, np.nan), theta)

    def jacobian(self, theta: ArrayLike) -> Array:
        """Σ^(−1/2) D, where D = ∂predict/∂θ, with the offsets projected out: shape (..., N, d). It is 0 where L is."""
        return self._apply(lambda x: in_blocks(self._slopes, x, x.shape[1] * len(self.data)).mT, theta)

    def fisher(self, theta: ArrayLike) -> Array:
        """DᵀΣ⁻¹D, the square of `jacobian`: shape (..., d, d)."""
        return self._apply(self._fisher, theta)

    def simulate(self, theta: ArrayLike, seed: int | np.random.Generator | None = None) -> Array:
        """New data at each θ, with any offset at 0: shape (..., N)."""
        return self._apply(lambda x: self._predict(x) + self._noise.draw(len(x), np.random.default_rng(seed)), theta)

    def _call(self, function: Function, theta: Array, shape: tuple[int, ...], name: str) -> Array:
        """One of the user's functions, on a copy that it is free to change."""
        if not len(theta):
            return np.empty((0, *shape))
        x = theta.copy()
        # Each row is copied as it comes, since a function may reuse its output array.
        values = np.asarray(function(x) if self._batched else [np.array(function(row)) for row in x])
        if values.shape != (len(x), *shape) or values.dtype.kind not in "fiub":
            got, wanted = (values.shape, (len(x), *shape)) if self._batched else (values.shape[1:], shape)
            raise ValueError(
                f"`{name}` must return real numbers of shape {wanted}, not {values.dtype} of shape {got}. "
                f"The likelihood has vectorized={self._batched}."
            )
        return values if values.dtype.kind == "f" else values.astype(float)

    def _predict(self, theta: Array) -> Array:
        return self._call(self._prediction, theta, self.data.shape, "predict")

    def _of_residual(self, function: Callable[[Array], Array], theta: Array, if_infinite: float) -> Array:
        def block(x: Array) -> Array:
            residual = self.data - self._predict(x)
            with np.errstate(invalid="ignore", over="ignore"):
                values = function(residual)
            if not np.isfinite(values).all():
                values[np.isinf(residual).any(1) & ~np.isnan(residual).any(1)] = if_infinite
            return values

        return in_blocks(block, theta, len(self.data))

    def _chi2(self, theta: Array) -> Array:
        return self._of_residual(self._noise.chi2, theta, np.inf)

    def _slopes(self, theta: Array) -> Array:
        """The whitened derivatives, of shape (n, d, N)."""
        centre = self._predict(theta).copy()
        slopes, live = np.zeros((*theta.shape, len(self.data))), np.isfinite(centre).all(1)
        if self._derivative is None:
            slopes[live] = differences.jacobian(self._predict, theta[live], centre[live], self.sigma)
        else:
            slopes[live] = self._call(self._derivative, theta[live], (len(self.data), theta.shape[1]), "jacobian").mT
        size, white = np.linalg.norm(slopes / self.sigma, axis=-1), self._noise.whiten(slopes)
        # Of a parameter that an offset absorbs only rounding is left, which would pass for a weak constraint.
        white[np.linalg.norm(white, axis=-1) < 10 * differences.ACCURACY * size] = 0
        return white

    def _fisher(self, theta: Array) -> Array:
        def block(x: Array) -> Array:
            slopes = self._slopes(x)
            return slopes @ slopes.mT

        return in_blocks(block, theta, theta.shape[1] * len(self.data))
