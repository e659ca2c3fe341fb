"""Design matrices, the coefficient vector and cells."""
