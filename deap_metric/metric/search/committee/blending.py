"""How much each member of a committee counts, chosen on held-out predictions.

References
----------
L. Breiman (1996), "Stacked regressions", *Machine Learning* 24: weights that are never negative.
J. Platt (1999), "Probabilistic outputs for support vector machines": the softened targets.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from deap_metric.io.scaling import Matrix

# The cost, in units of log likelihood, of giving one member all the weight.
_CONCENTRATION_COST = 3.0
# A member with a smaller share would cost more time than it adds accuracy.
_LEAST_SHARE = 0.04
_USUAL_SHARPNESS = 6.0


class Blend(NamedTuple):
    """The members' shares, which sum to 1, and the factor that turns votes into log odds."""

    shares: Matrix
    sharpness: float


def probabilities(votes: np.ndarray, sharpness: float) -> Matrix:
    """Turn each row's votes for the classes into probabilities."""
    return softmax(sharpness * votes.astype(np.float64), axis=1)


def blend(predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Blend:
    """Return the blend under which the `targets` are likeliest.

    Parameters
    ----------
    predictions : ndarray of shape (members, rows, outputs)
    targets : ndarray of shape (rows, outputs)
        One column of numbers, or an indicator for each class.
    weights : ndarray of shape (rows,)
    """
    count, rows, outputs = predictions.shape
    # Classes along the first axis, where NumPy reduces quickly.
    votes = predictions.transpose(0, 2, 1).reshape(count, -1).astype(np.float64)
    truth = np.ascontiguousarray(targets.T, dtype=np.float64)
    if outputs > 1:
        # Or classes that part perfectly would get probabilities of exactly 0 and 1.
        truth = (truth * rows + 1 / outputs) / (rows + 1)

    def cost(factors: Matrix) -> tuple[float, Matrix]:
        total = factors.sum() + 1e-12
        shares = factors / total
        if outputs == 1:
            errors = shares @ votes - truth[0]
            squares = weights @ errors**2 + 1e-12
            loss, slope = rows / 2 * np.log(squares), rows / squares * (votes @ (weights * errors))
            slope = (slope - shares @ slope) / total
        else:
            scores = (_USUAL_SHARPNESS * factors @ votes).reshape(outputs, rows)
            scores -= scores.max(axis=0)
            odds = np.exp(scores)
            sums = odds.sum(axis=0)
            loss = weights @ (np.log(sums) - (truth * scores).sum(axis=0))
            slope = _USUAL_SHARPNESS * votes @ ((odds / sums - truth) * weights).ravel()
        concentration = shares @ shares
        slope += _CONCENTRATION_COST * 2 * (shares - concentration) / total
        return (loss + _CONCENTRATION_COST * concentration) / rows, slope / rows

    start, bounds = np.full(count, 1 / count), [(0, None)] * count
    factors = minimize(cost, start, jac=True, bounds=bounds, method="L-BFGS-B").x
    total = factors.sum()
    factors = np.where(factors >= min(_LEAST_SHARE * total, factors.max()), factors + 1e-12, 0)
    return Blend(factors / factors.sum(), float(_USUAL_SHARPNESS * total))
