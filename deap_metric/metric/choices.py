"""The names that the fitness accepts. This module imports nothing, so that help appears at once."""

CLASS_OBJECTIVES = ("hits", "balanced", "margin", "f1", "mcc", "kappa", "brier")
NUMERIC_OBJECTIVES = ("r2", "mae")
OBJECTIVES = CLASS_OBJECTIVES + NUMERIC_OBJECTIVES
DEVICES = ("cpu", "cuda")


def several(objective: object) -> bool:
    """Tell a list of objectives from a single one, which may be a cost matrix written as lists."""
    return isinstance(objective, list | tuple) and any(
        isinstance(item, str) or callable(item) or _is_nested(item) for item in objective
    )


def _is_nested(item: object) -> bool:
    rows = item if isinstance(item, list | tuple) else []
    return getattr(item, "ndim", 0) == 2 or any(hasattr(row, "__len__") for row in rows)
