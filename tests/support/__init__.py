"""Oracles, model builders and fit helpers that tests and benchmarks share."""
