"""Kernels that score linguistic sentences."""
