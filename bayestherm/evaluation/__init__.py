"""The one place where a likelihood is called."""

from .evaluator import Evaluator, OutOfCalls
from .points import POSTERIOR, REFERENCE, Points, powers

__all__ = ["POSTERIOR", "REFERENCE", "Evaluator", "OutOfCalls", "Points", "powers"]
