"""Evaluation of a specified model: likelihood, posterior and simulation."""
