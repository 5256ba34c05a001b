"""How alike neighbouring rows are, as they are in time order."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft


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
