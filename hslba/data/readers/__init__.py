"""Readers of trial files."""
