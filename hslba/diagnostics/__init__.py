"""Checks of a fit: convergence, states and parameter limits."""
