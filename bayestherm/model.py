"""A likelihood with its priors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from .arrays import Array
from .errors import LikelihoodError, unknown
from .outputs import GRADIENT, ZERO, Output, split
from .priors import Prior
from .priors.layout import ByName
from .priors.normalisation import Constraint

Function = Callable[[Any], Any]
Shape = tuple[int | None, ...]
MOST_DESCRIBED, FIRST_DESCRIBED = 200, 20  # a message gives all the parameters of a point, or the first few


class Model:
    """A log-likelihood and the prior of each of its parameters.

    Parameters
    ----------
    log_likelihood
        ln L of the parameters in the order of `priors`, with fixed ones included and vectors laid out in place:
        shape (d,), or (n, d) if `vectorized`.
        −inf is legal. NaN, +inf, a wrong shape or an exception stops the run.
        It may return a pair, ln L and a dict of by-products: numbers or arrays, kept as derived parameters.
    priors
        For each name a scipy.stats distribution, a fixed number, or one of the priors of this package.
        A prior of several parameters takes one name, which makes it a vector, or a tuple of names.
        Or another model's `prior`, which brings its constraint along.
    vectorized
        Whether the functions take many points at once.
    named
        Whether the functions take a dict of values by name, instead of one array.
    constraint
        A function that is True where θ is allowed. The prior is cut to that region and normalised again.
    value_and_grad
        Returns a pair: what `log_likelihood` does, and ∂ ln L/∂θ in the layout of θ. It counts as one call.
        If `named`, the gradient may be a dict too, in which a name that is left out stands for zeros.
    labels
        Labels for plots, by name.
    derived
        Functions of the parameters to record at every point, by name.
    fisher
        The Fisher matrix of all d parameters, shape (d, d), for Jeffreys' covolume.
    pointwise
        ln q(x_i|θ) of each of the N data, shape (N,), for the learning capacity.
    nan_is_zero
        Read NaN as L = 0 and count such points, instead of stopping.

    Notes
    -----
    All the functions are called alike. `vectorized`, `value_and_grad`, `fisher` and `pointwise` default to the
    attributes of those names on `log_likelihood`.

    Examples
    --------
    >>> def log_likelihood(p):
    ...     return stats.norm.logpdf([0.8, 1.3], p["mean"], p["sd"]).sum()
    >>> model = bt.Model(log_likelihood, {"mean": stats.norm(0, 5), "sd": stats.halfnorm()}, named=True)
    >>> bt.sample(model, seed=1, lam=1, precision=0.1).names
    ('mean', 'sd')
    """

    def __init__(
        self,
        log_likelihood: Function,
        priors: Mapping[Any, Any] | Prior,
        vectorized: bool | None = None,
        *,
        named: bool = False,
        constraint: Function | None = None,
        value_and_grad: Function | None = None,
        labels: Mapping[str, str] | None = None,
        derived: Mapping[str, Function] | None = None,
        fisher: Function | None = None,
        pointwise: Function | None = None,
        nan_is_zero: bool = False,
    ) -> None:
        if not callable(log_likelihood) or not isinstance(priors, Mapping | Prior):
            raise TypeError("A model takes a function for ln L, then a dict from parameter names to priors.")
        if not (constraint is None or callable(constraint)):
            raise TypeError(f"constraint must be a function that returns True or False, not {constraint!r:.80}.")
        if not (value_and_grad is None or callable(value_and_grad)):
            raise TypeError(f"value_and_grad must be a function, not {value_and_grad!r:.80}.")
        if isinstance(priors, Prior) and (labels or constraint):
            raise ValueError("Another model's prior brings its own labels and constraint. Pass a dict of priors.")
        self.prior = priors if isinstance(priors, Prior) else Prior(priors, labels or {})
        self.priors, self.nan_is_zero = dict(self.prior.given), nan_is_zero
        self.names = tuple(self.prior.names)
        self.notes: dict[str, Any] = {}  # an adapter's, which join the diagnostics of each run
        layout = self.prior.layout

        def of_array(function: Any) -> Any:
            return ByName(function, layout) if named and function is not None else function

        if named and hasattr(log_likelihood, "parameters"):
            raise ValueError("This likelihood takes an array of the parameters that it names. Leave out named=True.")
        self.log_likelihood = of_array(log_likelihood)
        self.vectorized = bool(getattr(log_likelihood, "vectorized", False) if vectorized is None else vectorized)
        self.value_and_grad = of_array(value_and_grad or getattr(log_likelihood, "value_and_grad", None))
        self.fisher = of_array(getattr(log_likelihood, "fisher", None) if fisher is None else fisher)
        self.pointwise = of_array(getattr(log_likelihood, "pointwise", None) if pointwise is None else pointwise)
        self.derived = {name: of_array(function) for name, function in (derived or {}).items()}
        clash = set(self.derived) & {*self.names, *layout.blocks}
        if clash:
            raise ValueError(f"Derived parameters need names of their own, not {sorted(clash)}.")
        for shares in layout.simplexes:  # so that summaries and plots show every share
            self.derived[self.names[shares.stop]] = partial(np.take, indices=shares.stop, axis=-1)
        if constraint is not None:
            self.prior.constrain(Constraint(of_array(constraint), self.vectorized, layout))
        expected = tuple(getattr(log_likelihood, "parameters", self.names))
        if expected != self.names:
            raise ValueError(
                f"This likelihood takes {expected}, in that order, but the priors are for {self.names}. "
                "bt.likelihoods.bind(likelihood, priors) matches them by name."
            )

    def __repr__(self) -> str:
        name = getattr(self.log_likelihood, "__name__", type(self.log_likelihood).__name__)
        return f"Model({name}; {', '.join(self.prior.layout.blocks)})"

    @property
    def has_gradient(self) -> bool:
        return self.value_and_grad is not None

    def with_prior(self, prior: Prior) -> Model:
        """A copy under another `Prior` of the same parameters."""
        if tuple(prior.names) != self.names:
            raise ValueError(f"The model takes {self.names}, but the new prior is for {tuple(prior.names)}.")
        other = copy(self)
        other.prior, other.priors = prior, dict(prior.given)
        return other

    def describe(self, theta: Array) -> str:
        """One point of the free parameters, in words."""
        values = self.prior.complete(theta[None])[0].tolist()
        terms = [f"{name} = {value!r}" for name, value in zip(self.names, values, strict=True)]
        if len(terms) > MOST_DESCRIBED:
            terms[FIRST_DESCRIBED:] = [f"and {len(terms) - FIRST_DESCRIBED:,} more"]
        return ", ".join(terms)

    def call(self, function: Function, theta: Array, shape: Shape = (), what: str = "The likelihood") -> Array:
        """One of the model's functions at points of the free parameters: (n, free) to (n, *shape).

        None in `shape` stands for any length. Failures name the point.
        """
        return self._apply(function, theta, shape, what, self._read).values

    def evaluate(self, theta: Array, gradient: bool = False) -> Output:
        """ln L as it was returned, with its by-products and, if asked, its gradient by the free parameters."""
        if gradient:
            return self._apply(self.value_and_grad, theta, (), "value_and_grad", self._read_pair)
        return self._apply(self.log_likelihood, theta, (), "The likelihood", self._read)

    def _apply(self, function: Function, theta: Array, shape: Shape, what: str, read: Callable[..., Output]) -> Output:
        if self.vectorized:
            return read(self._call_batch(function, theta, what), (len(theta),), shape, theta[0], what)
        numbers = not shape and read == self._read
        values, parts = [], []
        for i, point in enumerate(self.prior.complete(theta)):
            try:
                value = function(point)
            except Exception as error:
                raise LikelihoodError(f"{what} raised {error!r} at {self.describe(theta[i])}.") from error
            if not (numbers and isinstance(value, float)):
                part = read(value, (), shape, theta[i], what)
                value = part.values[0]
                if part.extras:
                    parts.append((i, part))
            values.append(value)
        output = Output(np.array(values, dtype=float))
        for i, part in parts:
            output[i : i + 1] = part
        return output

    def _call_batch(self, function: Function, theta: Array, what: str) -> Any:
        try:
            return function(self.prior.complete(theta))
        except Exception as error:
            if len(theta) > 1:  # halve the batch until one point is to blame
                for half in np.array_split(theta, 2):
                    self._call_batch(function, half, what)
            place = "at" if len(theta) == 1 else f"on a batch of {len(theta)} points that begins with"
            raise LikelihoodError(f"{what} raised {error!r} {place} {self.describe(theta[0])}.") from error

    def _read(self, result: Any, rows: tuple[int, ...], shape: Shape, theta: Array, what: str) -> Output:
        """What a function returned for one point, where `rows` is (), or for a batch that begins with `theta`."""
        try:
            result, by_products = split(result, rows)
        except ValueError as error:
            raise ValueError(f"{error}, at {self.describe(theta)}.") from None
        values = self._checked(result, rows + shape, theta, what)
        return Output(values if rows else values[None], by_products)

    def _read_pair(self, result: Any, rows: tuple[int, ...], shape: Shape, theta: Array, what: str) -> Output:
        layout = self.prior.layout
        if isinstance(result, float) and result <= ZERO:
            result = result, None
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise ValueError(f"{what} must return the pair (ln L, gradient), not {result!r:.80}.")
        output, gradient = self._read(result[0], rows, shape, theta, what), result[1]
        if gradient is None and not (output.values > ZERO).any():
            gradient = np.zeros((*rows, len(self.names)))
        elif isinstance(gradient, Mapping):
            gradient = self._laid_out(gradient, rows, theta)
        else:
            gradient = self._checked(gradient, (*rows, len(self.names)), theta, f"The gradient of {what}")
        gradient = gradient if rows else gradient[None]
        with np.errstate(invalid="ignore"):
            output.extras[GRADIENT] = gradient if self.prior.dim == len(self.names) else layout.free_part(gradient)
        return output

    def _laid_out(self, by_name: Mapping[str, Any], rows: tuple[int, ...], theta: Array) -> Array:
        """A gradient by name, as an array over all the parameters."""
        blocks, gradient = self.prior.layout.blocks, np.zeros((*rows, len(self.names)))
        for name, given in by_name.items():
            if name not in blocks:
                raise ValueError(f"In the gradient of value_and_grad: {unknown('parameter', name, blocks)}")
            block = blocks[name]
            part = self._checked(given, rows + block.shape, theta, f"The gradient by {name}")
            if len(block.shape) == 2:  # each correlation stands in its matrix twice
                i, j = np.triu_indices(block.shape[0], 1)
                part = part[..., i, j] + part[..., j, i]
            gradient[..., block.start : block.stop] = part.reshape(*rows, -1)
        return gradient

    def _checked(self, result: Any, shape: Shape, theta: Array, what: str) -> Array:
        try:
            value = np.asarray(result)
        except ValueError:  # ragged, as is ln L beside an array
            value = np.asarray(None)
        if value.shape == shape and value.dtype == float:
            return value.copy()
        if value.dtype.kind not in "fiub":
            raise ValueError(f"{what} returned {result!r:.80}, which is not a real number, at {self.describe(theta)}.")
        if value.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, value.shape, strict=True)):
            raise ValueError(
                f"{what} returned shape {value.shape} instead of {str(shape).replace('None', 'N')} "
                f"at {self.describe(theta)}. The model has vectorized={self.vectorized}."
            )
        return value.astype(float)

    def log_l(self, theta: Array) -> Array:
        """ln L at points of the free parameters, checked. NaN is left in place only under `nan_is_zero`."""
        return self.screen(self.call(self.log_likelihood, theta), theta)

    def screen(self, values: Array, theta: Array) -> Array:
        """Refuse NaN and +inf among values of ln L, and put −inf in place of the values that stand for it."""
        bad = values == np.inf if self.nan_is_zero else ~(values < np.inf)
        if bad.any():
            value, point = values[bad.argmax()], self.describe(theta[bad.argmax()])
            remedy = " Return -inf where L = 0, or pass nan_is_zero=True to the model." if np.isnan(value) else ""
            raise ValueError(f"The likelihood returned {'NaN' if np.isnan(value) else '+inf'} at {point}.{remedy}")
        values[values <= ZERO] = -np.inf
        return values

    def fisher_matrix(self, theta: Array) -> Array:
        """The Fisher matrix of the free parameters: (n, free) to (n, free, free)."""
        if self.fisher is None:
            raise ValueError(
                "This model has no Fisher matrix. Pass fisher=f to bt.Model, where f(θ) returns it, "
                "or build the likelihood with bt.likelihoods.GaussianNoise, which supplies it."
            )
        d, free_part = len(self.names), self.prior.layout.free_part
        matrix = self.call(self.fisher, theta, (d, d), "The Fisher matrix")
        return free_part(free_part(matrix).swapaxes(1, 2)).swapaxes(1, 2)

    def log_covolume(self, theta: Array) -> Array:
        """½ ln det F at each point, and −inf where F is singular to rounding."""
        values = []
        for chunk in np.array_split(theta, 1 + theta.size * theta.shape[1] // 2**16):
            fisher = self.fisher_matrix(chunk)
            diagonal = np.diagonal(fisher, axis1=1, axis2=2)
            bad = ~np.isfinite(fisher).all((1, 2)) | (diagonal < 0).any(1)
            if bad.any():
                raise ValueError(
                    f"The Fisher matrix is not finite and positive at {self.describe(chunk[bad.argmax()])}."
                )
            # Unit diagonal first: rounding hides a zero among parameters of very different scales.
            scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
            spectrum = np.linalg.eigvalsh(fisher / scale[:, :, None] / scale[:, None, :])
            with np.errstate(divide="ignore"):
                values.append(np.log(scale * np.sqrt(np.where(spectrum > 1e-13, spectrum, 0))).sum(1))
        return np.concatenate(values)
