"""Compilation, pointers, structs and vectorizable arithmetic for the kernels."""
