"""Evolve a matrix M so that k-NN with the distance |M(a - b)| classifies well."""
