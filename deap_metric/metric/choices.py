"""The names that the fitness accepts. This module imports nothing, so that help appears at once."""

OBJECTIVES = ("hits", "balanced", "margin")
DEVICES = ("cpu", "cuda")
NUMERIC_OBJECTIVES = ("r2", "mae")
