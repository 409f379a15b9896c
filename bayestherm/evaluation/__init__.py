"""The one place where a likelihood is called: checked, counted, spread over workers and journalled."""

from .evaluator import Evaluator, OutOfCalls, Seed
from .executors import cluster
from .points import POSTERIOR, REFERENCE, Points, powers
from .pool import spread

__all__ = ["POSTERIOR", "REFERENCE", "Evaluator", "OutOfCalls", "Points", "Seed", "cluster", "powers", "spread"]
