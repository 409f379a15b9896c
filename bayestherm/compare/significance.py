"""Tail probabilities, in logarithms and in σ."""

from __future__ import annotations

import numpy as np


def log_tail(chi2: float, dimension: float) -> float:
    """ln P(χ² > chi2), by its asymptotic form where P underflows."""
    from scipy import special

    a, x = max(dimension, 1e-6) / 2, max(chi2, 0) / 2
    p = special.gammaincc(a, x)
    return a * np.log(x) - x - special.gammaln(a) - np.log(x + 1 - a) if p <= 1e-300 else np.log(p)


def sigma(log_p: float) -> float:
    """The two-sided normal equivalent."""
    from scipy import special

    return abs(special.ndtri_exp(log_p - np.log(2)))
