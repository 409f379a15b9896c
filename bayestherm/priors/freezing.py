"""Calling a function that makes SciPy distributions, without their cost.

`stats.norm(mu, tau)` builds a new family and its docstrings, which takes several times as long as mapping a batch.
A conditional prior makes one for every batch. So its function is given copies of the families that skip this step.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cache, lru_cache, partial
from types import CellType, FunctionType, ModuleType
from typing import Any


def with_quick_families(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, in which the names of scipy.stats and of its families stand for those copies."""
    if not isinstance(function, FunctionType):
        return function
    code, names = function.__code__, function.__globals__
    names = names | {name: _quick(names[name]) for name in code.co_names if name in names}
    cells = tuple(CellType(_quick(cell.cell_contents)) for cell in function.__closure__ or ())
    quick = FunctionType(code, names, function.__name__, function.__defaults__, cells)
    quick.__kwdefaults__ = function.__kwdefaults__
    return quick


def _quick(value: Any) -> Any:
    stats = _Stats.real()
    if value is stats:
        return _STATS
    return _family(value) if isinstance(value, stats.rv_continuous | stats.rv_discrete) else value


class _Stats(ModuleType):
    @staticmethod
    @cache
    def real() -> Any:
        from scipy import stats

        return stats

    def __getattr__(self, name: str) -> Any:
        return _quick(getattr(self.real(), name))


_STATS = _Stats("scipy.stats")


@lru_cache(maxsize=256)
def _family(family: Any) -> Any:
    stats, quick = _Stats.real(), copy.copy(family)
    frozen = stats.norm() if isinstance(family, stats.rv_continuous) else stats.poisson(1)
    quick.freeze = partial(_freeze, type(frozen), quick)
    return quick


def _freeze(kind: type, family: Any, /, *args: Any, **kwds: Any) -> Any:
    frozen: Any = object.__new__(kind)
    frozen.dist, frozen.args, frozen.kwds = family, args, kwds
    return frozen
