"""The expansion of the universe, and the likelihoods of the surveys that measure it."""
