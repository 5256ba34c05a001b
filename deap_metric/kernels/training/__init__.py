"""Kernels that train a matrix."""
