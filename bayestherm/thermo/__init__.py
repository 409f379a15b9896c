"""Thermodynamic analyses of a run, after Kuntz et al. (2024)."""
