"""Formatting, argument checks, seeds, core counts and atomic writes."""
