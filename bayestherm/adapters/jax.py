"""A model from functions written in JAX, which supplies the gradient."""

from __future__ import annotations

import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np

from ..errors import extra
from ..model import Function, Model
from ..priors import Prior

BATCH_SIZES = (4, 32, 512)  # each is compiled when it is first needed


def from_jax(
    log_likelihood: Function,
    priors: Mapping[Any, Any] | Prior,
    *,
    named: bool = False,
    constraint: Function | None = None,
    labels: Mapping[str, str] | None = None,
    derived: Mapping[str, Function] | None = None,
    fisher: Function | None = None,
    pointwise: Function | None = None,
    nan_is_zero: bool = False,
    batch_sizes: Sequence[int] = BATCH_SIZES,
) -> Model:
    """A model with a gradient, from JAX functions of one point.

    They are compiled, vectorised and run in double precision. JAX's global settings are left as they are.

    Parameters
    ----------
    log_likelihood
        ln L of an array of shape (d,), or if `named` of a dict. It may return a pair, ln L and a dict of by-products.
        Keep its data in NumPy arrays: `jnp.array` outside the function rounds them to single precision.
    priors, named, constraint, labels, derived, fisher, pointwise, nan_is_zero
        As for `bt.Model`. The functions among them are JAX functions of one point too.
    batch_sizes
        The numbers of points that are evaluated at once. Smaller ones need less memory.

    Returns
    -------
    Model
    """
    if not callable(log_likelihood):
        raise TypeError("from_jax takes a function for ln L, then a dict from parameter names to priors.")
    if not (len(batch_sizes) and all(isinstance(size, int | np.integer) and size > 0 for size in batch_sizes)):
        raise ValueError(f"batch_sizes must be positive whole numbers, not {batch_sizes!r}.")

    def batched(function: Any) -> Any:
        return Batched(function, batch_sizes) if callable(function) else function

    model = Model(
        batched(log_likelihood),
        priors,
        vectorized=True,
        named=named,
        constraint=batched(constraint),
        value_and_grad=Batched(log_likelihood, batch_sizes, gradient=True),
        labels=labels,
        derived={name: batched(function) for name, function in (derived or {}).items()},
        fisher=batched(fisher),
        pointwise=batched(pointwise),
        nan_is_zero=nan_is_zero,
    )
    point = np.zeros(len(model.names))
    _trace(log_likelihood, model.prior.layout.named(point) if named else point)
    return model


class Batched:
    """A JAX function of one point, as a NumPy function of many. Points and results may be arrays or dicts of them."""

    def __init__(self, function: Function, sizes: Sequence[int] = BATCH_SIZES, gradient: bool = False) -> None:
        self.function, self.sizes, self.gradient = function, sorted(sizes), gradient
        self.__name__ = getattr(function, "__name__", type(function).__name__)

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key != "compiled"}
        return state | {"function": cloudpickle.dumps(self.function)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with extra("jax").enable_x64(True):  # or else JAX would round the function's arrays as it loads them
            vars(self).update(state, function=pickle.loads(state["function"]))

    @cached_property
    def compiled(self) -> Callable[[Any], Any]:
        jax, function = extra("jax"), self.function

        def with_by_products(point: Any) -> tuple[Any, Any]:
            result = function(point)
            return result if isinstance(result, tuple) else (result, {})

        return jax.jit(jax.vmap(jax.value_and_grad(with_by_products, has_aux=True) if self.gradient else function))

    def __call__(self, points: Any) -> Any:
        jax = extra("jax")
        leaves, tree = jax.tree.flatten(points)
        count = len(leaves[0])
        leaves = leaves if count else [np.ones((1, *x.shape[1:])) for x in leaves]  # to find the shapes of no result
        with jax.enable_x64(True):
            results = [self.compiled(tree.unflatten([x[rows] for x in leaves])) for rows in self._cut(max(count, 1))]
        return jax.tree.map(lambda *parts: np.concatenate([np.asarray(x) for x in parts])[:count], *results)

    def _cut(self, count: int) -> Iterator[Any]:
        """The rows of each batch. The last is filled up with copies of the last point."""
        start = 0
        while start < count:
            size = max((size for size in self.sizes if size < 2 * (count - start)), default=self.sizes[0])
            yield np.minimum(np.arange(start, start + size), count - 1)
            start += size


def _trace(function: Function, point: Any) -> None:
    """Find what JAX cannot compile, and what it would round, before any sampling."""
    jax = extra("jax")
    with jax.enable_x64(True):
        try:
            program, result = jax.make_jaxpr(function, return_shape=True)(point)
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                "JAX cannot compile this likelihood. Use jax.numpy instead of NumPy on the parameters, and jnp.where "
                f"instead of `if`. {str(error).splitlines()[0]}"
            ) from error
    value = result[0] if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping) else result
    if getattr(value, "shape", None) != ():
        raise ValueError(f"The likelihood takes one point and must return one number, not {value!r:.80}.")
    if re.search(r"\b(f32|f16|bf16|c64)\[", str(program)):
        warnings.warn(
            "Part of this likelihood is in single precision, with 7 digits. JAX rounds arrays that are made outside "
            "the function: keep the data in NumPy arrays of float64.",
            stacklevel=3,
        )
