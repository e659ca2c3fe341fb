"""Markov kernels and an optimizer for one block of coordinates, given the others."""
