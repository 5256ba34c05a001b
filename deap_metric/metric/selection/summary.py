"""A fitted selector in words and as a table of text, for the command and for its report."""

from typing import Any

import pandas as pd

from deap_metric.metric.comparison.scores import amount
from deap_metric.metric.comparison.scoring import Scoring


def scoring_of(selector: Any) -> Scoring:
    """Return what the selector's held-out scores are: accuracy or R²."""
    return Scoring.of(None, selector.schema_.task == "regression")


def verdict(selector: Any) -> list[str]:
    """Return sentences on how the chosen features do on held-out rows."""
    figures, scoring = selector.held_out()[selector.front_["chosen"]].iloc[0], scoring_of(selector)
    if "mae" in figures:
        guess, other = "the mean", f"Mean absolute error: {amount(figures['mae'])}."
    else:
        guess = "the commonest class"
        other = f"Balanced accuracy: {figures['balanced_accuracy']:.1%}."
    stated = figures.map(scoring.stated)
    lines = [
        f"Held-out {scoring.label} of k-NN: {stated['held_out']}, against {stated['all_features']} "
        f"with all features and {stated['guess']} for guessing {guess}. {other}"
    ]
    if not figures["low"] > figures["guess"]:
        lines.append("That is not clearly better than guessing.")
    return lines


def score_table(selector: Any) -> pd.DataFrame:
    """Return a row of text for each subset on the front."""
    curve = selector.held_out()
    scores = curve.map(scoring_of(selector).text)
    return pd.DataFrame(
        {
            "Cost": curve["cost"].map("{:,.6g}".format),
            "Held out": scores["held_out"],
            "95% interval": scores["low"] + " to " + scores["high"],
            "Training": scores["training"],
            "Features": selector.front_["features"].map(", ".join),
        }
    )
