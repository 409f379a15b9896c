"""Fit the redshifts of last scattering and of baryon drag to CAMB, and record CAMB's values for the tests.

    pip install camb
    python scripts/calibrate_recombination.py

It takes a few seconds, and rewrites data/recombination.json and tests/reference/camb.json.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import camb
import numpy as np
from scipy.stats import qmc

from bayestherm.arrays import Array
from bayestherm.cosmology.expansion import PHYSICAL, Physical, by_name
from bayestherm.cosmology.recombination import Recombination, basis
from bayestherm.cosmology.relics import N_EFF, NEUTRINO_MASS, T_CMB

ROOT = Path(__file__).parents[1]
DEGREE = 6
NAMES = (*PHYSICAL, "w0", "wa", "omega_k")
REDSHIFTS = (0.3, 1.0, 2.33)
# ω_b and ω_c: the priors of DESI, and 6σ around the CMB's values, where the fit is held closer.
WIDE, NEAR, NEAR_WEIGHT = ((0.005, 0.001), (0.1, 0.99)), ((0.0213, 0.112), (0.0232, 0.128)), 10.0


def by_camb(H0: float, ombh2: float, omch2: float, w0: float = -1, wa: float = 0, omega_k: float = 0) -> dict[str, Any]:
    standard = {"mnu": NEUTRINO_MASS, "nnu": N_EFF, "TCMB": T_CMB, "dark_energy_model": "ppf"}
    background = camb.get_background(
        camb.set_params(H0=H0, ombh2=ombh2, omch2=omch2, w=w0, wa=wa, omk=omega_k, **standard)
    )
    found, z = background.get_derived_params(), np.array(REDSHIFTS)
    return {
        "z_star": found["zstar"],
        "z_drag": found["zdrag"],
        "theta_star": found["thetastar"] / 100,
        "r_d": found["rdrag"],
        "D_M": (background.angular_diameter_distance(z) * (1 + z)).tolist(),
    }


def spread(low: Any, high: Any, count: int, seed: int) -> Array:
    return qmc.scale(qmc.Sobol(len(low), seed=seed).random(count), low, high)


def fit() -> dict[str, Any]:
    wide, near = np.exp(spread(*np.log(WIDE), 256, seed=1)), spread(*NEAR, 16, seed=2)
    corners = [(ombh2, omch2) for ombh2, _ in WIDE for _, omch2 in WIDE]
    densities = np.vstack([corners, wide, near])
    theta = np.c_[np.full(len(densities), 70.0), densities]
    total = Recombination(Physical(()), by_name(PHYSICAL, theta)).total
    ranges = np.array([[x.min(), x.max()] for x in (theta[:, 1], total)])
    first, second = basis(theta[:, 1], total, ranges, DEGREE)
    i, j = np.nonzero(np.add.outer(range(DEGREE + 1), range(DEGREE + 1)) <= DEGREE)
    design, weight = (first[i] * second[j]).T, np.where(np.arange(len(theta)) < len(theta) - len(near), 1, NEAR_WEIGHT)
    exact, result = [by_camb(*point) for point in theta], {"camb": camb.__version__, "ranges": ranges.tolist()}
    for epoch in ("z_star", "z_drag"):
        z, coefficients = np.array([row[epoch] for row in exact]), np.zeros((DEGREE + 1, DEGREE + 1))
        coefficients[i, j] = np.linalg.lstsq(design * weight[:, None], z * weight)[0]
        miss = np.abs(design @ coefficients[i, j] - z)
        print(f"{epoch} is within {miss.max():.3f} of CAMB, and {miss[-len(near) :].max():.4f} near the CMB's values.")
        result[epoch] = coefficients.round(6).tolist()
    return result


def references() -> dict[str, Any]:
    """Universes that the fit has not seen. `near` spans the posteriors, up to dark energy that scales as matter."""
    near = spread([55, *NEAR[0], -1.3, -3, -0.02], [75, *NEAR[1], 0.4, 1, 0.02], 32, seed=3)
    near[::2, 5] = 0
    near[:, 4] = np.minimum(near[:, 4], -near[:, 3] - 0.01)
    wide = np.c_[spread([50], [100], 16, seed=4), np.exp(spread(*np.log(WIDE), 16, seed=5)), [[-1, 0, 0]] * 16]
    result: dict[str, Any] = {"camb": camb.__version__, "parameters": NAMES, "redshifts": REDSHIFTS}
    for name, points in {"near": near.round(5), "wide": wide.round(5)}.items():
        result[name] = [{"theta": point.tolist(), **by_camb(*point)} for point in points]
    return result


def write(path: str, content: dict[str, Any]) -> None:
    """JSON with a line for each row."""
    entries = []
    for key, value in content.items():
        rows = "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]" if isinstance(value, list) else json.dumps(value)
        entries.append(f" {json.dumps(key)}: {rows}")
    (ROOT / path).write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    write("data/recombination.json", fit())
    write("tests/reference/camb.json", references())
