"""Simulation-based calibration, parameter recovery and power."""
