"""Markov moves that leave an ensemble invariant."""
