"""Sample size as inverse temperature: learning capacity, Gibbs entropy and the indifference prior."""

from .one_set import Analysis, LeaveOneOut, analyse, leave_one_out

__all__ = ["Analysis", "LeaveOneOut", "analyse", "leave_one_out"]
