"""How much each member of a committee counts, chosen on held-out predictions.

References
----------
L. Breiman (1996), "Stacked regressions", *Machine Learning* 24: weights that are never negative.
J. Platt (1999), "Probabilistic outputs for support vector machines": the softened targets.
"""

from functools import partial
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
    loss = partial(_squared_loss if outputs == 1 else _log_loss, truth=truth, weights=weights)

    def fitted(votes: Matrix, concentration_cost: float) -> Matrix:
        def cost(factors: Matrix) -> tuple[float, Matrix]:
            value, slope = loss(factors, votes, concentration_cost)
            return value / rows, slope / rows

        start, bounds = np.full(len(votes), 1 / len(votes)), [(1e-12, None)] * len(votes)
        return minimize(cost, start, jac=True, bounds=bounds, method="L-BFGS-B").x

    factors = fitted(votes, _CONCENTRATION_COST)
    factors[factors < min(_LEAST_SHARE * factors.sum(), factors.max())] = 0
    shares = factors / factors.sum()
    # The cost has shrunk the factors, and some were dropped, so the sharpness is fitted afresh.
    return Blend(shares, _USUAL_SHARPNESS * fitted(shares[None] @ votes, 0).item())


def _squared_loss(
    factors: Matrix, votes: Matrix, concentration_cost: float, truth: Matrix, weights: np.ndarray
) -> tuple[float, Matrix]:
    """Return the cost of a blend of numbers, whose factors count as shares, and its gradient."""
    shares = factors / factors.sum()
    errors = shares @ votes - truth[0]
    squares, rows = weights @ errors**2 + 1e-12, len(errors)
    slope = rows / squares * (votes @ (weights * errors)) + 2 * concentration_cost * shares
    value = rows / 2 * np.log(squares) + concentration_cost * shares @ shares
    return value, (slope - shares @ slope) / factors.sum()


def _log_loss(
    factors: Matrix, votes: Matrix, concentration_cost: float, truth: Matrix, weights: np.ndarray
) -> tuple[float, Matrix]:
    """Return the cost of a blend of votes for classes, and its gradient.

    The factors themselves are charged for, and not their shares. A member that votes alike for
    every row changes no odds, so it could otherwise take any share for nothing.
    """
    scores = (_USUAL_SHARPNESS * factors @ votes).reshape(truth.shape)
    scores -= scores.max(axis=0)
    odds = np.exp(scores)
    sums = odds.sum(axis=0)
    value = weights @ (np.log(sums) - (truth * scores).sum(axis=0))
    slope = _USUAL_SHARPNESS * votes @ ((odds / sums - truth) * weights).ravel()
    return value + concentration_cost * factors @ factors, slope + 2 * concentration_cost * factors
