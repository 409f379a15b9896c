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
from .cross_validation import Analysis, LeaveOneOut, analyse, leave_one_out
from .experiments import CANDIDATES, MIXTURE_TRUTHS, candidate_log_z, exponential_mixture, lindley_bartlett
from .family import Family
from .indifference import GPIPrior, gpi_prior
from .jeffreys import gpi_log_z, log_jeffreys, probabilities, resolution
from .singular import coefficient, local_coefficient, wbic
from .solvable import Solvable
from .stacking import Stacking, compare

__all__ = [
    "CANDIDATES",
    "MIXTURE_TRUTHS",
    "Analysis",
    "ConjugateMean",
    "Curves",
    "DiscreteMean",
    "Exponential",
    "Family",
    "GPIPrior",
    "Gamma",
    "LeaveOneOut",
    "NormalMean",
    "NormalMeanVariance",
    "NormalVariance",
    "Solvable",
    "Stacking",
    "Uniform",
    "analyse",
    "candidate_log_z",
    "coefficient",
    "compare",
    "curves",
    "exponential_mixture",
    "gpi_log_z",
    "gpi_prior",
    "leave_one_out",
    "lindley_bartlett",
    "local_coefficient",
    "log_jeffreys",
    "probabilities",
    "resolution",
    "wbic",
]
