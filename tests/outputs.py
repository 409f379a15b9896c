"""Other samplers' files for `exact.box(2)`, written from exact nested sampling and plain Metropolis chains."""

import json
from functools import cache

import numpy as np
from exact import unit_gaussian

LIVE = 150
LOG_PRIOR = -np.log(400)


@cache
def nested(deaths=1600, seed=0):
    """Dead and live rows of x0, x1, ln L and birth."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-10, 10, (LIVE, 2))
    live, dead = np.c_[x, unit_gaussian(x), np.full(LIVE, -1e30)], []
    for _ in range(deaths):
        worst = live[:, 2].argmin()
        dead.append(live[worst].copy())
        contour = live[worst, 2]
        while live[worst, 2] <= contour:
            new = rng.uniform(-1, 1, 2) * min(10, np.sqrt(-2 * contour))
            live[worst] = *new, unit_gaussian(new), contour
    return np.array(dead), live[np.argsort(live[:, 2])]


def polychord(folder, deaths=1600, ended=True, names="x0 x_0\nx1 x_1\nr* r\n"):
    dead, live = (np.insert(x, 2, np.hypot(x[:, 0], x[:, 1]), 1) for x in nested(deaths))
    folder.mkdir(exist_ok=True)
    np.savetxt(folder / "run_dead-birth.txt", np.r_[dead, live] if ended else dead, "%.14E")
    np.savetxt(folder / "run_phys_live-birth.txt", live, "%.14E")
    if names:
        (folder / "run.paramnames").write_text(names)
    return folder / "run"


def multinest(folder, deaths=1000, prefix="1-", births=False):
    dead, live = (x[:, : 3 + births] for x in nested(deaths))
    endings = ("dead-birth.txt", "phys_live-birth.txt") if births else ("ev.dat", "phys_live.points")
    np.savetxt(folder / (prefix + endings[0]), np.c_[dead, -np.arange(deaths) / LIVE, np.ones(deaths)], "%.17E")
    np.savetxt(folder / (prefix + endings[1]), np.c_[live, np.ones(LIVE)], "%.17E")
    return f"{folder}/{prefix}"


def ultranest(folder, deaths=1000):
    points = np.concatenate(nested(deaths))
    count = np.minimum(LIVE, np.arange(len(points), 0, -1))
    for name in ("chains", "info", "results"):
        (folder / name).mkdir(parents=True)
    zero = np.zeros(len(points))
    table = np.c_[zero, points[:, 2], points[:, :2], points[:, :2].sum(1)]
    np.savetxt(folder / "chains/weighted_post.txt", table, header="weight logl x0 x1 sum", comments="")
    table = np.c_[zero, zero + np.nan, zero, count, points[:, 2]]
    np.savetxt(folder / "chains/run.txt", table, header="logz logzerr logvol nlive logl", comments="")
    info = {"paramnames": ["x0", "x1", "sum"], "maximum_likelihood": {"point_untransformed": [0.5, 0.5]}}
    (folder / "info/results.json").write_text(json.dumps(info))
    (folder / "results/points.hdf5").touch()
    return folder


@cache
def metropolis(steps=6000, chains=2, T=1.0, seed=0):
    """Shape (steps, chains, 2), from a corner of the prior."""
    rng = np.random.default_rng(seed)
    path = np.full((steps, chains, 2), 9.5)
    for t in range(1, steps):
        old, new = path[t - 1], path[t - 1] + 1.5 * rng.normal(size=(chains, 2))
        accept = T * np.log(rng.random(chains)) < unit_gaussian(new) - unit_gaussian(old)
        path[t] = np.where((accept & (np.abs(new) < 10).all(1))[:, None], new, old)
    return path


def merged(path):
    """Multiplicities and distinct points of one chain."""
    moved = np.flatnonzero(np.r_[True, np.diff(path[:, 0]) != 0])
    return np.diff(moved, append=len(path)), path[moved]


def cobaya(folder, T=1.0, steps=6000):
    for k in range(2):
        weight, x = merged(metropolis(steps, T=T)[:, k])
        chi2 = -2 * unit_gaussian(x)
        table = np.c_[weight, (chi2 / 2 - LOG_PRIOR) / T, x, x.sum(1), np.full(len(x), -LOG_PRIOR), chi2]
        np.savetxt(
            folder / f"cb.{k + 1}.txt", table, "%15.8g", header="weight minuslogpost x0 x1 sum minuslogprior chi2"
        )
    (folder / "cb.updated.yaml").write_text(
        "params:\n  x0: {prior: [-10, 10], latex: x_0}\n  x1: {prior: [-10, 10]}\n  sum: {derived: true}\n"
    )
    return folder / "cb"


def getdist(folder, names="x0\nx1\nchi2_prior*\n"):
    """The last column is −2 ln π of a prior N(0, 2) that makes up half of the posterior's curvature."""
    for k in range(2):
        weight, x = merged(metropolis()[:, k])
        np.savetxt(folder / f"gd_{k + 1}.txt", np.c_[weight, -unit_gaussian(x), x, -unit_gaussian(x)], "%.7E")
    (folder / "gd.paramnames").write_text(names)
    return folder / "gd"
