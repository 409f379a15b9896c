"""Benchmarks: many-seed studies and timings. Start them with scripts/benchmark."""
