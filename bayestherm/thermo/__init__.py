"""The thermodynamics of tempering beyond `run.at`, after Kuntz et al. (2024)."""

from .approximation import Approximation, laplace, moment_matched
from .entropies import Surprise, renyi, surprise
from .instant import InstantSwitch, instant_switch
from .ladder import Curves, Differences, differences

__all__ = [
    "Approximation",
    "Curves",
    "Differences",
    "InstantSwitch",
    "Surprise",
    "differences",
    "instant_switch",
    "laplace",
    "moment_matched",
    "renyi",
    "surprise",
]
