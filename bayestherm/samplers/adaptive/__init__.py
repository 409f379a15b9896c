"""Adaptive importance sampling: a Student-t proposal per rung, and fresh quasi-random draws from their mixture."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from ...arrays import effective_size, log_sum_exp, normalise
from ...estimate import REPLICATES
from ...evaluation import POSTERIOR, REFERENCE, Evaluator, powers
from ...replicates import Parts
from ...run import Run
from ..request import Draws, Request

PRECISION = 0.01
MAX_CALLS = 2_000_000


def draw(evaluator: Evaluator, request: Request, rng: np.random.Generator, start: Run | None = None) -> Draws:
    d = evaluator.model.prior.dim
    rungs: list[Any] = []

    def walk(q: Any, begin: Any, end: Any) -> Any:
        t = 0.0
        while t < 1:
            points = evaluator.points(q.rvs(300 * d, random_state=rng).reshape(-1, d))
            for u in t + (1 - t) * 0.7 ** np.arange(80):
                w = normalise(points.log_density(begin + u * (end - begin)) - q.logpdf(points.z))
                if effective_size(w) > 0.4 * np.isfinite(points.log_l).sum():
                    break
            t = u
            q = stats.multivariate_t(w @ points.z, np.cov(points.z.T, aweights=w), df=5)
            rungs.append(q)
        return q

    rungs.append(stats.multivariate_t(np.zeros(d), np.eye(d), df=5))
    middle = walk(rungs[0], REFERENCE, POSTERIOR)
    for corner in {(T, lam) for Ts, lams in request.support.rectangles for T in Ts for lam in lams}:
        if corner[1] > 0 or not evaluator.model.prior.flat:
            walk(middle, POSTERIOR, powers(*corner))
    rungs += [middle] * 3
    draws = []
    for _ in range(REPLICATES):
        for q in rungs:
            u = stats.qmc.Sobol(d + 1, seed=rng).random(64) + 2.0**-31
            noise = special.ndtri(u[:, 1:]) * np.sqrt(5 / special.chdtri(5, u[:, :1]))
            draws.append(q.loc + noise @ np.linalg.cholesky(q.shape).T)
    points = evaluator.points(np.concatenate(draws))
    log_q = log_sum_exp(np.array([q.logpdf(points.z) for q in rungs]), 0) + np.log(64 * REPLICATES)
    return Draws(points, -log_q, Parts(np.arange(REPLICATES + 1) * 64 * len(rungs)), request.support)
