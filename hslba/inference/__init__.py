"""Posterior sampling and MAP estimation."""
