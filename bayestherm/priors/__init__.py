"""Priors. Each owns a map from a standard normal coordinate z, where the engines work, to its parameters."""

from .kinds import Improper, Joint, Periodic
from .product import Parameter, Prior
from .table import PriorTable

__all__ = ["Improper", "Joint", "Parameter", "Periodic", "Prior", "PriorTable"]
