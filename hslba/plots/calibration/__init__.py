"""Figures of the result of `calibrate`."""
