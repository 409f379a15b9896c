"""How a batch is cut up.

A chunk is what the likelihood gets in one call. A vectorised one may round differently in another chunk, so chunks
depend only on the batch's size. A task is a number of whole chunks, and may follow workers and timings.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Generator, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ..arrays import Array
from ..errors import LikelihoodError
from ..model import Model
from ..outputs import GRADIENT, Output
from .pool import Pool

CHUNK = 2048  # most points in one call of a vectorised likelihood, which bounds its memory
SMALLEST = 32  # points in a chunk. Both the chunks and their number grow as the square root of a batch
LIKELIHOODS = ("", GRADIENT)  # the names of the functions that give ln L. Any other is a derived parameter's
TASK_SECONDS = (0.005, 0.25)  # a shorter task is not worth sending; a longer one hands back the chunks not begun

Part = tuple[Array, Output]  # some rows of a batch, and what was found at them


@lru_cache(maxsize=1024)
def _edges(count: int, parts: int) -> Array:
    return np.arange(parts + 1) * count // parts


def agree(found: Array, expected: Array, allowed: Array | float = 0.0) -> Array:
    """Whether values differ by no more than allowed, beyond their last digits. Infinities and NaN must be equal."""
    with np.errstate(invalid="ignore"):
        close = np.abs(found - expected) <= allowed + 1e-12 * np.abs(expected)
    return (close & np.isfinite(expected)) | (found == expected) | (np.isnan(found) & np.isnan(expected))


class Functions:
    """What a worker needs of a model. Without the priors it is smaller, and spares workers importing scipy.stats."""

    def __init__(self, model: Model) -> None:
        self.model, prior = copy.copy(model), copy.copy(model.prior)
        prior.factors = []
        vars(prior).pop("table", None)
        self.model.prior, self.model.priors, self.model.fisher, self.model.pointwise = prior, {}, None, None

    def chunk(self, name: str, theta: Array) -> Output:
        if name in LIKELIHOODS:
            return self.model.evaluate(theta, gradient=name == GRADIENT)
        return Output(self._derived(name, theta))

    def _derived(self, name: str, theta: Array) -> Array:
        """NaN wherever the function fails, as it may where L = 0."""
        try:
            return self.model.call(self.model.derived[name], theta)
        except (LikelihoodError, ValueError):
            if len(theta) == 1:
                return np.array([np.nan])
        return np.concatenate([self._derived(name, point[None]) for point in theta])

    def __call__(self, task: tuple[str, Array, list[int]]) -> Output:
        """Values in the first chunks of a task: as many as begin within the time allowed."""
        name, theta, edges = task
        start, values, done, step = time.perf_counter(), [], 0, 1
        while done < len(edges) - 1:
            stop = min(done + step, len(edges) - 1)
            values.append(self.chunk(name, theta[edges[done] : edges[stop]]))
            if (elapsed := time.perf_counter() - start) > TASK_SECONDS[1]:
                break
            # Single points that take microseconds go together, since the clock would cost as much.
            done, step = stop, (1 if self.model.vectorized or elapsed > 5e-5 * stop else min(stop, 16))
        return Output.join(values)


class Dispatcher:
    """Evaluates the likelihood (named ""), its gradient or a derived parameter, here or on workers."""

    def __init__(self, model: Model, workers: int | None, executor: Executor | None) -> None:
        self.model, self.functions = model, Functions(model)
        self.chunk = getattr(model.log_likelihood, "chunk_size", getattr(model.value_and_grad, "chunk_size", None))
        if not (self.chunk is None or (isinstance(self.chunk, int | np.integer) and self.chunk > 0)):
            raise ValueError(f"The likelihood's chunk_size must be a positive whole number, not {self.chunk!r}.")
        self.pool = Pool(self.functions, workers, executor)
        self.pace = TASK_SECONDS[0]  # seconds for a chunk, lately
        self.compared: set[str] = set()
        self.runs_here = False

    def edges(self, count: int) -> Array:
        if not self.model.vectorized:
            return np.arange(count + 1)
        # A power of two divides evenly among most counts of cores.
        smallest = SMALLEST * (2 if self.model.has_gradient else 1)  # its chains move in small batches
        parts = 1 if self.chunk else 2 ** int(np.log2(max(2 * count / smallest, 1)) / 2)
        return _edges(count, max(parts, -(-count // (self.chunk or CHUNK)), 1))

    def at_once(self, name: str, theta: Array) -> Output:
        """A whole batch in this process, with the least overhead."""
        if not self.model.vectorized or len(edges := self.edges(len(theta))) == 2:
            return self.functions.chunk(name, theta)
        return Output.join([self.functions.chunk(name, theta[a:b]) for a, b in pairwise(edges.tolist())])

    def probe(self, theta: Array, name: str = "", regrouped: bool = False) -> Output:
        """Values at points that are no batch of the run. `regrouped` cuts them into other chunks."""
        if not len(theta):
            return Output(np.empty(0))
        return self.evaluate(name, theta, np.arange(len(theta) + 1) if regrouped else self.edges(len(theta)))

    def evaluate(self, name: str, theta: Array, edges: Array) -> Output:
        output = Output(np.empty(len(theta)))
        for rows, found in self.parts(name, theta, edges, np.arange(len(edges) - 1)):
            output[rows] = found
        return output

    def parts(self, name: str, theta: Array, edges: Array, chunks: Array) -> Generator[Part, None, None]:
        """Rows and their values as they are finished, for some of the chunks."""
        if self.pool.executor is None or (len(chunks) == 1 and self.runs_here):
            yield from self._parts_here(name, theta, edges, chunks)
            return
        # Shuffled, because slow points tend to come together.
        waiting, total = np.random.default_rng(0).permutation(chunks).tolist(), len(chunks)

        def next_task() -> tuple[tuple[list[int], Array, list[int]], tuple[str, Array, list[int]]] | None:
            if not waiting:
                return None
            count = self._task_size(len(waiting), total)
            taken, waiting[-count:] = waiting[-count:], []
            rows, cuts = _gather(edges, np.array(taken))
            return (taken, rows, cuts), (name, theta[rows], cuts)

        for (taken, rows, cuts), output, seconds in self.pool.distribute(next_task):
            done = cuts.index(len(output))
            waiting += taken[done:]
            self.pace = max(seconds / done, self.pace / 2)  # one quick point says little about the rest
            first = output.values[: cuts[1]]
            if name in LIKELIHOODS and name not in self.compared and np.isfinite(first).any():
                self._compare(name, theta[rows[: cuts[1]]], first)
            yield rows[: len(output)], output

    def _parts_here(self, name: str, theta: Array, edges: Array, chunks: Array) -> Iterator[Part]:
        while len(chunks):
            rows, cuts = _gather(edges, chunks[:CHUNK])
            values = self.functions((name, theta[rows], cuts))
            chunks = chunks[cuts.index(len(values)) :]
            yield rows[: len(values)], values

    def _task_size(self, left: int, total: int) -> int:
        """Tasks shrink as the batch runs out, so that the workers finish together (guided self-scheduling)."""
        worth_sending = min(TASK_SECONDS[0] / (self.pace + 1e-9), -(-total // self.pool.size))
        return int(max(min(left / (3 * self.pool.size), CHUNK), worth_sending, 1))

    def _compare(self, name: str, theta: Array, values: Array) -> None:
        """Workers import the likelihood's module afresh, and so miss whatever this process has changed in it."""
        self.compared.add(name)
        own = None
        if not self.pool.sent:
            self.runs_here = True
            return
        with suppress(Exception):  # this machine need not be able to run the likelihood
            own = self.functions.chunk(name, theta).values
        if own is None:
            return
        same = agree(own, values, 1e-5 * (10 + np.abs(values)))
        if not same.all() and agree(own, self.functions.chunk(name, theta).values).all():  # and is not just noisy
            self.pool.stop()
            raise ValueError(
                f"A worker finds ln L = {values[same.argmin()]:.12g} where this process finds {own[same.argmin()]:.12g}"
                f", at {self.model.describe(theta[same.argmin()])}. Workers import the likelihood's module afresh: "
                "keep data in the likelihood itself, not in a global set after import, and give all the same files."
            )
        self.runs_here = bool((own == values).all())


def _gather(edges: Array, chunks: Array) -> tuple[Array, list[int]]:
    """The rows of some chunks, and the chunks' edges among those rows."""
    sizes = edges[chunks + 1] - edges[chunks]
    ends = sizes.cumsum()
    return np.arange(ends[-1]) + (edges[chunks] - ends + sizes).repeat(sizes), [0, *ends.tolist()]
