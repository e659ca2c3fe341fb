"""Quantities computed from draws: summaries, decoded states, predictions and saved fits."""
