"""What the Fisher matrix says about distinguishable distributions: their density, their spacing, and the evidence."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..arrays import LOG_2PI, Array, normalise
from ..model import Model
from ..run import Run
from ..run.estimate import REPLICATES, Estimate, mean_of, propagate
from ..run.reliability import judge_weights
from .family import Family, Point, free_points
from .terms import pointwise

SIMULATED = 1024 * REPLICATES  # data behind a Fisher matrix that the family does not supply
CHANGE = 1e-4  # in ln q, across one step of a numerical derivative


class NoFisherMatrix(ValueError):
    """The density is not smooth in its parameters."""


def log_jeffreys(source: Family | Model, theta: Point, size: float | None = None, *, seed: int = 0) -> Estimate:
    """ln of the scaled Jeffreys prior ρ = (N/2π)^(K/2) √det I, the density of distinguishable distributions.

    Parameters
    ----------
    source, size
        A family and the sample size N; or a model, whose Fisher matrix N·I already counts its data.
    theta
        The free parameters, by name or on the last axis.
    seed
        For the simulations that stand in for a family's missing Fisher matrix.

    Returns
    -------
    Estimate
        One value for each point. It has an error only if the Fisher matrix was simulated.
    """
    return propagate(lambda F: np.linalg.slogdet(F / (2 * np.pi))[1] / 2, _information(source, theta, size, seed))


def resolution(source: Family | Model, theta: Point, size: float | None = None, *, seed: int = 0) -> Estimate:
    """The statistical resolution √((I⁻¹)_ii/N) of each free parameter, on the last axis.

    Parameters
    ----------
    source, theta, size, seed
        As for `log_jeffreys`.

    Returns
    -------
    Estimate
        The shape of `theta`.
    """
    return propagate(_widths, _information(source, theta, size, seed))


def _widths(fisher: Array) -> Array:
    """Infinite for a parameter that takes part in a direction which the data do not measure."""
    diagonal = np.diagonal(fisher, axis1=-2, axis2=-1)
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    spectrum, axes = np.linalg.eigh(fisher / scale[..., None] / scale[..., None, :])
    flat = spectrum[..., None, :] < 1e-10
    variance = (axes**2 / np.where(flat, np.inf, spectrum[..., None, :])).sum(-1)
    return np.where((flat & (axes**2 > 1e-8)).any(-1), np.inf, np.sqrt(variance) / scale)


def _information(source: Family | Model, theta: Point, size: float | None, seed: int) -> Estimate:
    """The Fisher matrix of all the data."""
    if isinstance(source, Family) == (size is None) or not (size is None or size > 0):
        raise ValueError("Give a family and a positive sample size, or a model alone.")
    model = source.one if isinstance(source, Family) else source
    points = free_points(model, theta)
    flat, shape = points.reshape(-1, points.shape[-1]), (*points.shape, points.shape[-1])
    if isinstance(source, Family) and model.fisher is None:
        blocks = np.stack([_simulated(source, point, seed) for point in flat], 1)
        return mean_of(blocks.reshape(REPLICATES, *shape)) * (size or 1)
    return Estimate(model.fisher_matrix(flat).reshape(shape) * (size or 1))


def _simulated(family: Family, theta: Array, seed: int) -> Array:
    """The mean square of the score, in independent blocks of simulated data."""
    model, steps = family.model(family.draw(theta, SIMULATED, np.random.default_rng(seed))), 1e-8 * (abs(theta) + 1e-4)
    with np.errstate(invalid="ignore"):
        for _ in range(4):  # the step that suits a parameter depends on its units
            ahead, behind = theta + np.diag(steps), theta - np.diag(steps)
            change = pointwise(model, ahead) - pointwise(model, behind)
            score = change / np.diag(ahead - behind)[:, None]
            if not np.isfinite(score).all():
                break
            steps = steps * np.minimum(CHANGE / (np.sqrt((change**2).mean(1)) + 1e-300), 1e3)
            room = [min(x - p.bounds[0], p.bounds[1] - x) for x, p in zip(theta, family.prior.parameters, strict=True)]
            steps = np.maximum(np.minimum(steps, np.array(room) / 100), 4 * np.spacing(abs(theta)))
        smooth = np.abs(score.mean(1)) <= 6 * score.std(1) / np.sqrt(SIMULATED)
    if not smooth.all():
        raise NoFisherMatrix(
            f"There is no Fisher matrix at {model.describe(theta)}: the score does not average to 0. "
            "The support depends on the parameters, or the simulator does not match the normalised density."
        )
    blocks = score.reshape(len(theta), REPLICATES, -1).transpose(1, 0, 2)
    return blocks @ blocks.transpose(0, 2, 1) / blocks.shape[2]


def gpi_log_z(run: Run, model: Model | None = None) -> Estimate:
    """ln Z under ρ e^(−K), which is the GPI prior of a regular model with many data.

    The run's own prior is divided out, and only its range counts. For few data, or a singular model, use `gpi_prior`.

    Parameters
    ----------
    run
        A run that supports the posterior.
    model
        A model with `fisher`, if the run holds none.

    Returns
    -------
    Estimate
        ln Z, which `probabilities` takes.
    """
    model, state = run.require_model(model, "The GPI evidence"), run.at()
    if run.log_prior is None or not run.normalised:
        raise ValueError("The GPI evidence needs ln Z and ln π, which this run lacks. Use bt.sample(model, start=run).")
    if any(parameter.kind == "discrete" for parameter in run.parameters):
        raise ValueError("Jeffreys' prior is a density, so it does not suit a discrete parameter. Use gpi_prior.")
    if not run.parameters or not state.supported:
        return state.log_z
    heavy = state.weights > 1e-15 * state.weights.max()
    log_ratio = np.full(len(heavy), -np.inf)
    log_ratio[heavy] = model.log_covolume(run.theta[heavy]) - run.log_prior[heavy]
    if (top := log_ratio.max()) == -np.inf:
        raise ValueError("det F = 0 throughout the posterior, so the model is singular. Use gpi_prior.")
    return reweighted_log_z(run, log_ratio - top) + top - len(run.parameters) * (1 + LOG_2PI / 2)


def reweighted_log_z(run: Run, log_ratio: Array) -> Estimate:
    """ln Z once the prior is multiplied by a ratio, given at each point of the run."""
    state, ratio = run.at(), np.exp(log_ratio)
    if state.supported and judge_weights(state.weights * ratio, run.truncated):
        raise ValueError("The GPI prior differs too much from the model's own across the posterior. Widen the latter.")
    return state.log_z + propagate(np.log, state.average(ratio))


def probabilities(log_z: Mapping[str, Estimate | float]) -> dict[str, Estimate]:
    """The probability of each model, from the ln Z of the same data under each.

    Parameters
    ----------
    log_z
        ln Z by the model's name.

    Returns
    -------
    dict
        An `Estimate` for each name. They sum to 1.
    """
    evidences = [x if isinstance(x, Estimate) else Estimate(x) for x in log_z.values()]
    shares = propagate(lambda *each: normalise(np.stack(np.broadcast_arrays(*each), -1)), *evidences)
    return {name: shares[..., i] for i, name in enumerate(log_z)}
