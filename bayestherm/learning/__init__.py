"""Sample size as inverse temperature: learning capacity, Gibbs entropy and the indifference prior."""

from .averages import Curves, curves
from .closed import (
    ConjugateMean,
    DiscreteMean,
    Exponential,
    Gamma,
    NormalMean,
    NormalMeanVariance,
    NormalVariance,
    Uniform,
)
from .family import Family
from .one_set import Analysis, LeaveOneOut, analyse, leave_one_out
from .solvable import Solvable

__all__ = [
    "Analysis",
    "ConjugateMean",
    "Curves",
    "DiscreteMean",
    "Exponential",
    "Family",
    "Gamma",
    "LeaveOneOut",
    "NormalMean",
    "NormalMeanVariance",
    "NormalVariance",
    "Solvable",
    "Uniform",
    "analyse",
    "curves",
    "leave_one_out",
]
