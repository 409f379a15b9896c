"""Priors. Each owns a map from a standard normal coordinate z, where the engines work, to its parameters."""

from .kinds import LKJ, Conditional, Density, Improper, Joint, Ordered, Periodic, Posterior, Vector
from .product import Parameter, Prior
from .table import PriorTable

__all__ = [
    "LKJ",
    "Conditional",
    "Density",
    "Improper",
    "Joint",
    "Ordered",
    "Parameter",
    "Periodic",
    "Posterior",
    "Prior",
    "PriorTable",
    "Vector",
]
