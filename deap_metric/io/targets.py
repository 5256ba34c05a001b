"""What is to be predicted: classes, or a number."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deap_metric.errors import InputError
from deap_metric.io.readers.cells import MISSING_NUMBER, to_numbers, without_unit

TASKS = ("classification", "regression")
FEW_CLASSES = 20


def find_task(y: Any, *, typed: bool = False) -> str:
    """Tell whether a target holds classes or a number to predict.

    It is a number if it has more than 20 values that are fractions, or that are scattered whole
    numbers of which some occur once, or whole numbers whose frequencies rise and fall smoothly, as
    those of ages do. It is also one if its values hardly repeat.

    Parameters
    ----------
    y : array of shape (rows,)
    typed : bool
        True for the text of a file, which may spell numbers. Other text is always classes.

    Examples
    --------
    >>> find_task([0, 1, 2, 1, 0, 2]), find_task([0.3, 1.7, 2.2, 0.9, 5.1])
    ('classification', 'regression')
    """
    labels = pd.Series(y if isinstance(y, pd.Series) else np.ravel(y)).infer_objects()
    if not typed and labels.dtype.kind not in "iuf":
        return "classification"
    counts = labels.value_counts()
    values = counts.index[:2_000]
    if typed:
        filled = [value for value in values if value not in MISSING_NUMBER] or [""]
        values = to_numbers(*without_unit(filled), ".")[0]
    numbers = np.asarray(values, dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) <= 0.9 * len(values):
        return "classification"
    many, hardly_repeat = len(counts) > FEW_CLASSES, 2 * len(counts) > counts.sum()
    if (numbers % 1).any():
        continuous = many or (hardly_repeat and len(numbers) > 3)
    else:
        # Many whole numbers can be class codes, but codes are consecutive or none is rare.
        scattered = np.ptp(numbers) > 1.1 * len(numbers) and (counts == 1).mean() > 0.1
        # Counts and ages are consecutive too, but their frequencies rise and fall smoothly.
        sizes = np.log(counts.iloc[: len(numbers)].to_numpy()[np.argsort(numbers)])
        smooth = np.ptp(sizes) > np.log(10) and np.mean(np.diff(sizes) ** 2) < sizes.var() / 2
        continuous = (many and (scattered or smooth)) or (hardly_repeat and len(numbers) > 10)
    return "regression" if continuous or len(counts) == counts.sum() > 4 else "classification"


def numeric_targets(labels: np.ndarray, name: str) -> NDArray[np.float64]:
    """Return a target in memory as floats."""
    try:
        return labels.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers to predict ({error}). Fix it.") from error
