"""A fitted selector in words and as a table of text, for the command and for its report."""

from typing import Any

import pandas as pd

from deap_metric.wording import counted


def headline(selector: Any) -> list[str]:
    """Return sentences on which features were chosen, and how they do on held-out rows."""
    (row,) = selector.front_.index[selector.front_["chosen"]]
    features, figures = selector.front_.loc[row, "features"], selector.held_out().loc[row]
    total = counted(len(selector.schema_.features), "feature")
    if selector.schema_.task == "regression":
        scores = (
            "Held-out R² of k-NN: {held_out:.3f}, against {all_features:.3f} with all features "
            "and 0 for guessing the mean. Mean absolute error: {mae:.4g}."
        )
    else:
        scores = (
            "Held-out accuracy of k-NN: {held_out:.1%}, against {all_features:.1%} with all "
            "features and {guess:.1%} for guessing the commonest class. "
            "Balanced accuracy: {balanced_accuracy:.1%}."
        )
    lines = [f"Chose {len(features)} of {total}: {', '.join(features)}.", scores.format(**figures)]
    if not figures["low"] > figures["guess"]:
        lines.append("That is not clearly better than guessing.")
    return lines


def score_table(selector: Any) -> pd.DataFrame:
    """Return a row of text for each subset on the front."""
    curve = selector.held_out()
    style = "{:.3f}" if selector.schema_.task == "regression" else "{:.1%}"
    scores = curve.map(style.format)
    return pd.DataFrame(
        {
            "Cost": curve["cost"].map("{:,.6g}".format),
            "Held out": scores["held_out"],
            "95% interval": scores["low"] + " to " + scores["high"],
            "Training": scores["training"],
            "Features": selector.front_["features"].map(", ".join),
        }
    )
