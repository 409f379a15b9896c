"""The expansion of the universe, and the likelihoods of the surveys that measure it."""

from .derived import matter_and_radiation, omega_m, r_d

__all__ = ["matter_and_radiation", "omega_m", "r_d"]
