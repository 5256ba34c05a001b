"""Explicit vector code for numba, on which the other kernels are built."""
