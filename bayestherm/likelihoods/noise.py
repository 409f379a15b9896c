"""Gaussian noise of known covariance, with linear offsets integrated out."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import LOG_2PI, Array

ASYMMETRY = 1e-4  # in units of correlation: published matrices are rounded
LEAST_PIVOT = 1e-14  # the share of a datum's variance that the data before it must leave unexplained


def require(good: Array, values: Array, what: str, rule: str) -> None:
    """Raise a ValueError that names the first row, counted from 1, where `good` fails."""
    if not good.all():
        index = np.unravel_index(np.argmin(good), good.shape)
        place = ", column ".join(str(i + 1) for i in index)
        raise ValueError(f"{what} must be {rule}, but row {place} has {values[index]}.")


class Noise:
    """Noise of covariance Σ on N data. Residuals have shape (..., N).

    `offset` is True for a constant, or k templates of shape (k, N). Their amplitudes have flat priors of unit density.
    """

    def __init__(self, covariance: ArrayLike, size: int, offset: bool | ArrayLike = False) -> None:
        cov = np.asarray(covariance, dtype=float)
        if cov.shape not in ((), (size,), (size, size)):
            raise ValueError(
                f"For {size} data the covariance must be one variance, {size} variances or a {size} × {size} matrix, "
                f"not shape {cov.shape}."
            )
        variance = np.diagonal(cov) if cov.ndim == 2 else np.broadcast_to(cov, size)
        require(np.isfinite(variance) & (variance > 0), variance, "A variance", "positive and finite")
        self.sigma = np.sqrt(variance)
        self.correlated = cov.ndim == 2 and np.count_nonzero(cov) > size
        self._whitener = _inverse_root(cov, self.sigma) if self.correlated else 1 / self.sigma
        self._offsets, self._triangle = self._orthonormal(offset)
        pivots = np.diagonal(self._whitener) if self.correlated else self._whitener
        log_volume = np.log(pivots).sum() - np.log(np.abs(np.diagonal(self._triangle))).sum()
        self.dof = size - len(self._offsets)
        self.log_norm = float(log_volume - self.dof * LOG_2PI / 2)

    def _orthonormal(self, offset: bool | ArrayLike) -> tuple[Array, Array]:
        """The whitened templates as orthonormal rows, and the triangle that gives them back."""
        size = len(self.sigma)
        templates = np.ones((int(offset), size)) if isinstance(offset, bool) else np.atleast_2d(offset)
        if templates.shape[1:] != (size,) or len(templates) >= size or not np.isfinite(templates).all():
            raise ValueError(
                f"`offset` must be True, False, or finite templates of shape (k, {size}) that are fewer than the data."
            )
        white = self._scale(templates)
        basis, triangle = np.linalg.qr(white.T)
        if (np.abs(np.diagonal(triangle)) <= 1e-12 * np.linalg.norm(white, axis=1)).any():
            raise ValueError("The offset's templates must be linearly independent.")
        return np.ascontiguousarray(basis.T), triangle

    def _scale(self, x: Array, transpose: bool = False) -> Array:
        if not self.correlated:
            return x * self._whitener
        return (x.reshape(-1, x.shape[-1]) @ (self._whitener if transpose else self._whitener.T)).reshape(x.shape)

    def whiten(self, residual: Array) -> Array:
        """Σ^(−1/2) r, less whatever the offsets can fit. Its squared length is χ²."""
        white = self._scale(residual)
        if len(self._offsets):
            white -= white @ self._offsets.T @ self._offsets
        return white

    def chi2(self, residual: Array) -> Array:
        white = self.whiten(residual)
        return np.vecdot(white, white)

    def amplitudes(self, residual: Array) -> Array:
        """The best fit of each offset: shape (..., k)."""
        return self._scale(residual) @ self._offsets.T @ np.linalg.inv(self._triangle).T

    @cached_property
    def _precision(self) -> Array:
        """The diagonal of the precision matrix P, which is Σ⁻¹ with the offsets projected out."""
        whole = np.einsum("ij,ij->j", self._whitener, self._whitener) if self.correlated else self._whitener**2
        precision = whole - (self._scale(self._offsets, transpose=True) ** 2).sum(0)
        if (free := precision <= 1e-12 * whole).any():
            raise ValueError(f"Row {free.argmax() + 1} alone fixes an offset, so the other data cannot predict it.")
        return precision

    def conditionals(self, residual: Array) -> Array:
        """ln p(r_i | the others) = ½ ln(P_ii/2π) − (P r)_i²/(2 P_ii)."""
        pull = self.pulls(residual)
        pull *= pull
        pull *= -0.5
        pull += self._log_heights
        return pull

    @cached_property
    def _log_heights(self) -> Array:
        return (np.log(self._precision) - LOG_2PI) / 2

    @cached_property
    def _widths(self) -> Array:
        return self._precision**-0.5

    @property
    def independent(self) -> bool:
        """Whether P is diagonal. An offset that is integrated out couples the data."""
        return not (self.correlated or len(self._offsets))

    def pulls(self, residual: Array) -> Array:
        """(P r)_i/√P_ii: each residual from what the others predict, in standard deviations."""
        if self.independent:
            return self._scale(residual)
        return self._scale(self.whiten(residual), transpose=True) * self._widths

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        white = rng.normal(size=(count, len(self.sigma)))
        if not self.correlated:
            return white * self.sigma
        from scipy.linalg import solve_triangular

        return solve_triangular(self._whitener, white.T, lower=True, check_finite=False).T


def _inverse_root(cov: Array, sigma: Array) -> Array:
    """The inverse of the Cholesky factor, by way of the correlations so that units do not matter."""
    from scipy.linalg import lapack

    require(np.isfinite(cov), cov, "The covariance", "finite")
    correlation = cov / sigma / sigma[:, None]
    require(np.abs(correlation - correlation.T) <= ASYMMETRY, cov, "The covariance", "equal to its transpose")
    root, row = lapack.dpotrf((correlation + correlation.T) / 2, lower=True)
    if not row and (flat := np.diagonal(root) ** 2 < LEAST_PIVOT).any():
        row = flat.argmax() + 1
    if row:
        raise ValueError(f"The covariance is not positive definite: row {row} is the first that makes it so.")
    return lapack.dtrtri(root, lower=True, overwrite_c=True)[0] / sigma
