"""The thermodynamics of tempering beyond `run.at`, after Kuntz et al. (2024)."""

from .approximation import Approximation, laplace, moment_matched
from .directions import Degeneracy, degeneracy
from .entropies import Surprise, renyi, surprise
from .expansion import NonGaussianity, even_term, non_gaussianity
from .gaussian import GaussianSystem, Transition, normal_posterior
from .grand_ensemble import Grand, grand
from .instant import InstantSwitch, instant_switch
from .ladder import Curves, Differences, differences
from .moments import cumulants
from .processes import Path, Process, path
from .relations import Maxwell, maxwell
from .switching import Switch, switch

__all__ = [
    "Approximation",
    "Curves",
    "Degeneracy",
    "Differences",
    "GaussianSystem",
    "Grand",
    "InstantSwitch",
    "Maxwell",
    "NonGaussianity",
    "Path",
    "Process",
    "Surprise",
    "Switch",
    "Transition",
    "cumulants",
    "degeneracy",
    "differences",
    "even_term",
    "grand",
    "instant_switch",
    "laplace",
    "maxwell",
    "moment_matched",
    "non_gaussianity",
    "normal_posterior",
    "path",
    "renyi",
    "surprise",
    "switch",
]
