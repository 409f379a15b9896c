"""What a likelihood returns: ln L, and perhaps its gradient and by-products."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Array

ZERO = -1e30  # codes that cannot return −inf use such values for L = 0
GRADIENT = "∂ ln L/∂θ"  # names both the function that gives it, and its place among the extras


@dataclass(slots=True)
class Output:
    """A function's value at each of some points, and by name whatever came with it. NaN is where nothing did."""

    values: Array
    extras: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Output:
        return Output(self.values[rows], {name: x[rows] for name, x in self.extras.items()})

    def __setitem__(self, rows: Any, part: Output) -> None:
        self.values[rows] = part.values
        for name, x in part.extras.items():
            if name not in self.extras:
                self.extras[name] = np.full((len(self), *x.shape[1:]), np.nan)
            if self.extras[name].shape[1:] != x.shape[1:]:
                raise reshaped(name, self.extras[name].shape[1:], x.shape[1:])
            self.extras[name][rows] = x

    @staticmethod
    def join(parts: Sequence[Output]) -> Output:
        if len(parts) == 1:
            return parts[0]
        whole, start = Output(np.concatenate([part.values for part in parts])), 0
        for part in parts:
            if part.extras:
                whole[start : start + len(part)] = part
            start += len(part)
        return whole

    @property
    def by_products(self) -> dict[str, Array]:
        return {name: x for name, x in self.extras.items() if name != GRADIENT}


def reshaped(name: str, before: tuple[int, ...], now: tuple[int, ...]) -> ValueError:
    return ValueError(f"The by-product {name!r} must keep one shape, but has had {before} and {now}.")


def split(result: Any, rows: tuple[int, ...]) -> tuple[Any, dict[str, Array]]:
    """ln L and the by-products, if any, in what a likelihood returned for one point, `()`, or for many, `(n,)`.

    Each by-product is a new array with a row for each point, so with one row for a single point.
    """
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        return result, {}
    log_l = np.asarray(result[0])
    if log_l.dtype.kind == "f" and not (log_l > ZERO).any():  # where L = 0 they may be mere placeholders
        return log_l, {}
    by_products = {}
    for name, given in result[1].items():
        x = np.asarray(given)
        if not (name and isinstance(name, str)) or x.dtype.kind not in "fiub":
            raise ValueError(f"By-products are real numbers or arrays under names, unlike {name!r}: {given!r:.80}")
        if x.shape[: len(rows)] != rows:
            raise ValueError(f"The by-product {name!r} needs a row for each of {rows[0]} points, not shape {x.shape}")
        by_products[name] = np.array(x if rows else x[None], dtype=float)
    return result[0], by_products
