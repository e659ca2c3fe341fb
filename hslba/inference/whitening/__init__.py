"""Coordinates in which the posterior is close to a standard normal."""
