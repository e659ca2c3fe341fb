"""Formula parsing and term expansion."""
