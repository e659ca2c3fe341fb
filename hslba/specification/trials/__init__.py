"""Validated trials, responses and predictor columns."""
