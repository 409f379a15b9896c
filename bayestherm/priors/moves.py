"""How the parents of a conditional prior are displaced, to find how its elements follow them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array


@dataclass(frozen=True, eq=False)
class Moves:
    """Parents with no element in common share one move (Curtis, Powell and Reid 1974).

    So effects that each depend on one of many groups cost no more than effects that depend on one number.
    """

    columns: Array  # of the parents' values that move at all
    move: Array  # the move of each
    follows: Any = None  # sparse, (columns, elements). Without it each column moves alone

    @classmethod
    def separate(cls, columns: Array) -> Moves:
        return cls(columns, np.arange(len(columns)))

    @classmethod
    def shared(cls, columns: Array, follows: Array) -> Moves:
        """From a mask of the elements that follow each column."""
        from scipy import sparse

        move, taken = np.zeros(len(columns), dtype=int), np.zeros(follows.shape, dtype=bool)
        for i, own in enumerate(follows):
            move[i] = taken[: move.max() + 2, own].any(1).argmin()
            taken[move[i], own] = True
        if move.max() + 1 == len(columns):
            return cls.separate(columns)
        return cls(columns, move, sparse.csr_array(follows, dtype=float))

    def __len__(self) -> int:
        return int(self.move.max(initial=-1)) + 1

    def displace(self, values: Array, steps: Array, batch: Array) -> Array:
        """The values at both ends of each move of the batch, ordered (2, moves, n)."""
        mask = np.zeros((len(batch), 1, values.shape[1]))
        mask[:, 0, self.columns] = self.move == batch[:, None]
        return np.concatenate([values + mask * steps, values - mask * steps]).reshape(-1, values.shape[1])

    def collect(self, batch: Array, shifts: Array, slopes: Array) -> Array:
        """Σ shift · slope over the elements that follow each column, shape (n, columns), and 0 outside the batch.

        `shifts` has shape (moves, n, elements), or (moves, n, 1) if they all shift alike.
        """
        total = np.zeros((len(slopes), len(self.columns)))
        if self.follows is None:
            total[:, batch] = np.vecdot(shifts, slopes if shifts.shape[2] > 1 else slopes.sum(1, keepdims=True)).T
            return total
        for move, shift in zip(batch, shifts, strict=True):
            own = np.flatnonzero(self.move == move)
            total[:, own] = (self.follows[own] @ (shift * slopes).T).T
        return total
