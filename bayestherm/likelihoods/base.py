"""Likelihoods that add, matching their parameters by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial, update_wrapper
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import unknown
from ..outputs import Output, split
from ..priors import Prior

Function = Callable[[Array], Any]
BLOCK = 2**17  # numbers in a working array


def in_blocks(function: Callable[[Array], Array], theta: Array, width: int) -> Array:
    """Apply a function that needs `width` numbers a row to a few rows at a time, which bounds its memory."""
    rows = max(1, BLOCK // width)
    first = function(theta[:rows])
    if len(theta) <= rows:
        return first
    result = np.empty((len(theta), *first.shape[1:]))
    result[:rows] = first
    for start in range(rows, len(theta), rows):
        result[start : start + rows] = function(theta[start : start + rows])
    return result


class Likelihood:
    """ln L of one point, shape (d,), or of many, shape (n, d). `a + b` is the likelihood of both data sets."""

    vectorized = True
    parameters: tuple[str, ...]  # absent if they have no names

    def __call__(self, theta: ArrayLike) -> Any:
        raise NotImplementedError

    def __add__(self, other: Function) -> Sum:
        return Sum([self, other]) if callable(other) else NotImplemented

    def __radd__(self, other: Any) -> Likelihood:
        if callable(other):
            return Sum([other, self])
        return self if other == 0 else NotImplemented  # where `sum` starts

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(getattr(self, 'parameters', ()))})"

    def _name(self, parameters: Iterable[str] | None) -> None:
        if parameters is not None:
            self.parameters = (parameters,) if isinstance(parameters, str) else tuple(parameters)
            if len(set(self.parameters)) < len(self.parameters):
                raise ValueError(f"Parameter names must be distinct, which {self.parameters} are not.")

    def _apply(self, function: Callable[[Array], Array], theta: ArrayLike) -> Any:
        """A function of many points, at one or many."""
        x = np.asarray(theta, dtype=float)
        names = getattr(self, "parameters", None)
        if x.ndim not in (1, 2) or (names is not None and x.shape[-1] != len(names)):
            d, listed = ("d", "") if names is None else (len(names), f" for {', '.join(names)}")
            raise ValueError(f"θ must have shape ({d},) or (n, {d}){listed}, not {x.shape}.")
        return function(x) if x.ndim == 2 else _first(function(x[None]))


def _first(result: Any) -> Any:
    """The first point's part of a result, which may hold a gradient or by-products."""
    if isinstance(result, tuple):
        return tuple(map(_first, result))
    return {name: x[0] for name, x in result.items()} if isinstance(result, dict) else result[0]


def _gathered(results: Sequence[Any], rows: tuple[int, ...]) -> Output:
    """A part's ln L and by-products, from its call on a batch, or where `rows` is () from its call at each point."""
    if not rows and all(isinstance(result, float) for result in results):
        return Output(np.array(results))
    parts = []
    for result in results:
        log_l, by_products = split(result, rows)
        values = np.asarray(log_l)
        if values.shape != rows or values.dtype.kind not in "fiub":
            raise ValueError(f"A likelihood must return one real number for each point, not {values!r:.80}.")
        parts.append(Output(values.astype(float).reshape(-1), by_products))
    return Output.join(parts)


class Sum(Likelihood):
    """The likelihood of independent data sets.

    It has `value_and_grad`, `fisher`, `pointwise`, `jacobian`, `chi2` and `dof` if all its parts do, or else None.
    Made by `+`, `bind` and `named`. A part whose parameters have no names takes all of θ.
    """

    def __init__(self, parts: Sequence[Function], parameters: Iterable[str] | None = None) -> None:
        self.parts = tuple(parts)
        names = [getattr(part, "parameters", None) for part in parts]
        if parameters is None and any(own is not None for own in names):
            if any(own is None for own in names):
                raise ValueError(
                    "Likelihoods add by the names of their parameters, and one of these has none. "
                    "Name them with bt.likelihoods.named(function, ['a', 'b'])."
                )
            parameters = dict.fromkeys(name for own in names for name in own or ())
        self._name(parameters)
        # A part may say why some parameter cannot stand beside its own.
        self.exclusions = {name: why for part in parts for name, why in getattr(part, "exclusions", {}).items()}
        for name in set(self.exclusions).intersection(getattr(self, "parameters", ())):
            raise ValueError(self.exclusions[name])
        self._columns: list[Any] = [
            slice(None) if own is None else np.array([self.parameters.index(name) for name in own], dtype=int)
            for own in names
        ]
        for name in ("value_and_grad", "fisher", "pointwise", "jacobian", "chi2"):
            if any(getattr(part, name, None) is None for part in parts):
                setattr(self, name, None)
        counts: list[Any] = [getattr(part, "dof", None) for part in parts]
        self.dof = None if None in counts else sum(counts)
        sizes: list[Any] = [getattr(part, "chunk_size", None) for part in parts]
        self.chunk_size = None if None in sizes else min(sizes)  # a part without one may be slow

    def pieces(self) -> Iterator[tuple[Function, Any]]:
        """Each part, with the columns of θ that it takes."""
        return zip(self.parts, self._columns, strict=True)

    def _results(self, theta: Array, method: str | None = None) -> Iterator[tuple[Any, list[Any]]]:
        """The columns of θ that each part takes, and what its one call, or its call at each point, returned."""
        for part, columns in self.pieces():
            function, own = getattr(part, method) if method else part, np.array(theta[:, columns])
            yield columns, [function(own)] if getattr(part, "vectorized", False) else [function(row) for row in own]

    def _each(self, theta: Array, method: str) -> Iterator[tuple[Any, Array]]:
        """The columns of θ that each part takes, and its values there."""
        for part, (columns, results) in zip(self.parts, self._results(theta, method), strict=True):
            yield columns, np.asarray(results[0] if getattr(part, "vectorized", False) else results)

    def __call__(self, theta: ArrayLike) -> Any:
        return self._apply(self._log_l, theta)

    def value_and_grad(self, theta: ArrayLike) -> Any:
        """ln L, and the sum of the parts' gradients: shape (..., d)."""

        def total(x: Array) -> Any:
            results, gradient = [], np.zeros(x.shape)
            for columns, own in self._results(x, "value_and_grad"):
                values, slopes = zip(*own, strict=True)
                results.append(values)
                gradient[:, columns] += np.reshape(slopes, gradient[:, columns].shape)
            return self._added(results, len(x)), gradient

        return self._apply(total, theta)

    def _log_l(self, theta: Array) -> Any:
        return self._added([own for _, own in self._results(theta)], len(theta))

    def _added(self, results: Sequence[Sequence[Any]], count: int) -> Any:
        """The sum of the parts' ln L, beside their by-products if they have any."""
        total, by_products = np.zeros(count), dict[str, Array]()
        for part, own in zip(self.parts, results, strict=True):
            output = _gathered(own, (count,) if getattr(part, "vectorized", False) else ())
            for name in by_products.keys() & output.extras.keys():
                raise ValueError(f"Two of the likelihoods have a by-product {name!r}. Rename one.")
            total += output.values
            by_products |= output.extras
        return (total, by_products) if by_products else total

    def chi2(self, theta: ArrayLike) -> Any:
        """The sum of the parts' χ²."""
        return self._apply(lambda x: np.sum([values for _, values in self._each(x, "chi2")], axis=0), theta)

    def fisher(self, theta: ArrayLike) -> Array:
        """The sum of the parts' Fisher matrices: shape (..., d, d)."""

        def total(x: Array) -> Array:
            index, matrix = np.arange(x.shape[1]), np.zeros((*x.shape, x.shape[1]))
            for columns, values in self._each(x, "fisher"):
                matrix[:, index[columns, None], index[columns]] += values
            return matrix

        return self._apply(total, theta)

    def pointwise(self, theta: ArrayLike) -> Array:
        """The parts' pointwise terms, end to end: shape (..., N)."""
        return self._apply(lambda x: np.hstack([values for _, values in self._each(x, "pointwise")]), theta)

    def jacobian(self, theta: ArrayLike) -> Array:
        """The parts' whitened Jacobians, one above the other: shape (..., N, d)."""

        def stacked(x: Array) -> Array:
            blocks = []
            for columns, values in self._each(x, "jacobian"):
                blocks.append(np.zeros((*values.shape[:2], x.shape[1])))
                blocks[-1][..., columns] = values
            return np.concatenate(blocks, 1)

        return self._apply(stacked, theta)


def named(function: Function, parameters: Iterable[str]) -> Sum:
    """A log-likelihood with names for its parameters, in the order that it takes them, so that it can be added.

    The function's attributes, such as `vectorized` and `fisher`, are used as they are without names.

    Parameters
    ----------
    function
        ln L of an array of parameters.
    parameters
        Their names.

    Returns
    -------
    Likelihood
        One that can be added to others with `+`.
    """
    if hasattr(function, "parameters"):
        raise ValueError(f"This likelihood's parameters already have names: {function.parameters}.")
    return Sum([function], parameters)


def bind(likelihoods: Function | Sequence[Function], priors: Iterable[str | tuple[str, ...]] | Prior) -> Function:
    """One log-likelihood that takes its parameters in the order of a model's priors.

    Parameters
    ----------
    likelihoods
        One, or several to add. Each takes the parameters that it names, or all of them if it names none.
        The name of a vector stands for its elements.
    priors
        The dict that the `Model` gets, in any order, with a number for each parameter to fix. Or just the names.

    Returns
    -------
    callable
        The log-likelihood to give to `Model`, with those priors.
    """
    parts = [likelihoods] if callable(likelihoods) else list(likelihoods)
    if not parts or not all(map(callable, parts)):
        raise TypeError("bind takes a likelihood, or a list of them, and then the priors.")
    if isinstance(priors, Mapping) and all(given is not None for given in priors.values()):
        priors = Prior(priors, {})
    keys = list(priors.given if isinstance(priors, Prior) else priors)
    elements = {name: [name] for key in keys for name in (key if isinstance(key, tuple) else (key,))}
    parents: set[str] = set()
    if isinstance(priors, Prior):
        elements = {name: priors.names[block.start : block.stop] for name, block in priors.layout.blocks.items()}
        parents = priors.parents
    parts, names = [_by_element(part, elements) for part in parts], _expanded(elements, elements)
    needed = dict.fromkeys(name for part in parts for name in getattr(part, "parameters", names))
    # An unused prior is likely a misspelling or the wrong model, unless it is a hyperparameter, as in a joint prior.
    for key in keys:
        if isinstance(key, str) and key not in parents and needed.keys().isdisjoint(elements[key]):
            raise ValueError(f"No likelihood takes {key!r}. {unknown('parameter', key, needed)}")
    if missing := [name for name in needed if name not in names]:
        raise ValueError(f"The likelihood needs a prior, or a fixed value, for {', '.join(missing)}.")
    if len(parts) == 1 and tuple(getattr(parts[0], "parameters", names)) == names:
        return parts[0]
    return Sum(parts, names)


def _expanded(names: Iterable[str], elements: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    return tuple(element for name in names for element in elements.get(name, [name]))


def _by_element(part: Function, elements: Mapping[str, Sequence[str]]) -> Function:
    """The likelihood, with each vector that it names replaced by its elements."""
    given = tuple(getattr(part, "parameters", ()))
    names = _expanded(given, elements)
    if names == given:
        return part
    if isinstance(part, Sum):
        return Sum([_by_element(own, elements) for own in part.parts], names)
    renamed = copy(part) if isinstance(part, Likelihood) else update_wrapper(partial(part), part)
    vars(renamed)["parameters"] = names
    return renamed
