"""Validation of the formula, data and options, and the model description built from them."""
