"""What the tests share: the meaning of "within errors", exact answers, and small solvable models."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import bayestherm as bt
from bayestherm.priors import Parameter
from bayestherm.run.record import Support
from bayestherm.run.replicates import Jackknife


def assert_within(estimate, truth, most_error, truth_error=0.0):
    """Within 4 combined standard errors plus 0.001, with errors small enough for that to mean something."""
    assert np.all(estimate.error <= most_error), f"{estimate} has errors above {most_error}"
    allowed = 4 * np.hypot(estimate.error, truth_error) + 0.001
    assert np.all(np.abs(estimate.value - truth) <= allowed), f"{estimate} is not {truth}"


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def outside(path):
    """A file that other people wrote, which is not part of the project."""
    if "BAYESTHERM_TEST_DATA" not in os.environ:
        pytest.skip("BAYESTHERM_TEST_DATA is not set")
    return Path(os.environ["BAYESTHERM_TEST_DATA"]) / path


def unit_gaussian(x):
    return -0.5 * np.sum(x**2, axis=-1)


def box(dim, log_l=unit_gaussian, **options):
    """A flat prior on [−10, 10]^dim."""
    return bt.Model(log_l, {f"x{i}": stats.uniform(-10, 20) for i in range(dim)}, vectorized=True, **options)


def box_log_z(dim, lam=1.0):
    return dim * np.log(np.sqrt(2 * np.pi / lam) * special.erf(10 * np.sqrt(lam / 2)) / 20)


def split():
    """ln L = −(x − 2)²/2 under the prior N(0, 9)."""
    return bt.Model(lambda x: unit_gaussian(x - 2), {"x": stats.norm(0, 3)}, vectorized=True)


def split_exact(T, lam):
    """ln Z, S and KL of `split`."""
    a, b = lam / T, 1 / (9 * T)
    log_z = -np.log(18 * np.pi) / (2 * T) + 0.5 * np.log(2 * np.pi / (a + b)) - 2 * a * b / (a + b)
    kl = 0.5 * (b / (a + b) + b * (2 * a / (a + b)) ** 2 - 1 + np.log((a + b) / b))
    return {"log_z": log_z, "entropy": 0.5 * np.log(2 * np.pi * np.e / (a + b)), "kl": kl}


def run_of(theta, parameters=None, **extras):
    """A run whose posterior is exactly these draws."""
    zeros = np.zeros(len(theta))
    return bt.Run(
        parameters=parameters or tuple(Parameter(f"x{i}", f"x{i}") for i in range(theta.shape[1])),
        theta=theta,
        log_l=zeros,
        log_prior=zeros,
        log_weight=zeros,
        replicates=Jackknife(np.linspace(0, len(theta), 33).astype(int)),
        support=Support((((1, 1), (1, 1)),)),
        engine="draws",
        **extras,
    )
