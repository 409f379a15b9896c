"""A model with a known evidence, built only when it is asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import bayestherm as bt
from bayestherm.arrays import Array

LOG_2PI = np.log(2 * np.pi)


@dataclass(frozen=True)
class Parts:
    """Vectorised functions of θ, and their priors. `vectors` is the same prior, written with vectors."""

    log_l: Callable[[Array], Array]
    priors: dict[Any, Any]
    pointwise: Callable[[Array], Array] | None = None
    value_and_grad: Callable[[Array], tuple[Array, Array]] | None = None
    vectors: dict[Any, Any] | None = None

    def model(self, gradient: bool = False) -> bt.Model:
        if not gradient:
            return bt.Model(self.log_l, self.priors, vectorized=True, pointwise=self.pointwise)
        if self.value_and_grad is None:
            raise ValueError("This problem has no gradient.")
        priors = self.vectors or self.priors
        return bt.Model(self.log_l, priors, True, pointwise=self.pointwise, value_and_grad=self.value_and_grad)


@dataclass(frozen=True)
class Problem:
    """`log_z` is the answer at T = λ = 1, and `error` its uncertainty. `exact(T, lam)` gives it at other states."""

    build: Callable[[], Parts]
    log_z: float
    error: float
    exact: Callable[..., Any] | None = None

    @cached_property
    def parts(self) -> Parts:
        return self.build()

    def model(self, gradient: bool = False) -> bt.Model:
        return self.parts.model(gradient)


def log_normal(x: Any, mean: Any, sd: Any) -> Array:
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd) - 0.5 * LOG_2PI
