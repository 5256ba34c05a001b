"""`deap-metric predict`."""

from typing import Any

import click

from deap_metric.cli.applying import applying_options, load_model, load_rows, write_output
from deap_metric.cli.command import Command
from deap_metric.cli.terminal import note
from deap_metric.errors import InputError


@click.command(cls=Command, short_help="Predict the label of each row with a saved model.")
@applying_options
@click.option("--probabilities", is_flag=True, help="Add each class's share of the vote.")
def predict(**given: Any) -> None:
    """Predict a label for each row of DATA, in order.

    MODEL is a file that fit or deap_metric.save wrote, or the run folder of fit. DATA needs the
    training table's features, which are matched by name, in any order.
    """
    import pandas as pd

    model = load_model(given)
    if not hasattr(model.estimator, "predict"):
        raise InputError(
            f"{given['model']} holds a metric and no classifier. Use it with transform, or save "
            "an EvolvedKNNClassifier."
        )
    dataset = load_rows(model, given)
    shares = model.predict_proba(dataset.features)
    positions = model.estimator.most_probable(shares)
    rows = pd.DataFrame({"prediction": model.classes_[positions]})
    if given["probabilities"]:
        names = [f"P({label})" for label in model.classes_]
        rows = rows.join(pd.DataFrame(shares, columns=names))
    write_output(rows, model, given)
    if dataset.labels is not None and (labelled := pd.notna(dataset.labels)).any():
        from deap_metric.metric.comparison.scores import Scores

        labels = dataset.labels[labelled]
        agree = model.estimator.classes_[positions[labelled]].astype(str) == labels
        note(
            f"{agree.sum():,} of {len(agree):,} labels agree with the predictions: "
            f"{Scores.of(labels, agree)}\nThat is accuracy only if the model never saw these rows."
        )
