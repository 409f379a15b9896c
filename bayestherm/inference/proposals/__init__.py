"""Densities that can be fitted to weighted points, drawn from and evaluated."""
