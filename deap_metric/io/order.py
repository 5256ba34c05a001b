"""How alike neighbouring rows are, as they are in time order."""

import math

import numpy as np
from numpy.typing import NDArray

# Neighbours are alike if their correlation is this large, and this many standard errors.
_LEAST_CORRELATION, _LEAST_Z = 0.15, 3.0
# Sorting makes rows this far apart as alike as neighbours are, and time does not.
_FAR_ROWS, _FAR_SHARE = 4, 0.02
_ROWS_FOR_QUANTILES = 2_000


def is_monotone(columns: np.ndarray) -> NDArray[np.bool_]:
    """Tell which columns never rise, or never fall, from one row to the next."""
    steps = np.diff(columns, axis=0)
    return np.logical_not((steps > 0).any(axis=0) & (steps < 0).any(axis=0))


def neighbours_are_alike(columns: np.ndarray) -> bool:
    """Tell whether most columns differ less between neighbours than between rows further apart."""
    lag = max(_FAR_ROWS, int(_FAR_SHARE * len(columns)))
    if len(columns) <= 2 * lag or not columns.size:
        return False
    steps = [np.nan_to_num(np.square(columns[k:] - columns[:-k])) for k in (1, lag)]
    # A few jumps, as between the clusters of a sorted table, are no drift.
    usual = np.quantile(steps[1][:: 1 + len(columns) // _ROWS_FOR_QUANTILES], 0.8, axis=0)
    near, far = (np.minimum(one, np.where(usual > 0, usual, np.inf)).mean(axis=0) for one in steps)
    least = max(_LEAST_CORRELATION, _LEAST_Z / math.sqrt(len(columns)))
    return bool(2 * np.count_nonzero(near < (1 - least) * far) >= (np.count_nonzero(far) or 1))


def autocorrelations(series: np.ndarray) -> NDArray[np.float64]:
    """Return a centred series' correlations with itself 1, 2, ... rows on, until one is 0 or less.

    Several series, as columns, count by their variances.

    Examples
    --------
    >>> autocorrelations(np.repeat([-1.0, 1.0], 4)).round(3).tolist()
    [0.625, 0.25]
    """
    if not series.any():
        return np.empty(0)
    from scipy import fft  # It is slow to import, and most tables have no order.

    length = fft.next_fast_len(2 * len(series), real=True)
    power = np.abs(fft.rfft(series.reshape(len(series), -1), length, axis=0)) ** 2
    covariances = fft.irfft(power.sum(axis=1), length)[: len(series)]
    return covariances[1 : np.argmax(covariances <= 0)] / covariances[0]


def bartlett_factor(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """Return how many rows count as one when two series with these `autocorrelations` are related.

    References
    ----------
    M. S. Bartlett (1935). Some aspects of the time-correlation problem in regard to tests of
    significance. Journal of the Royal Statistical Society 98.
    """
    lags = min(len(first), len(second))
    return float(1 + 2 * first[:lags] @ second[:lags])
