"""`deap-metric transform`."""

from typing import Any

import click

from deap_metric.cli.applying import applying_options, load_model, load_rows, write_output
from deap_metric.cli.command import Command


@click.command(cls=Command, short_help="Map rows to the space of a saved model's distance.")
@applying_options
def transform(**given: Any) -> None:
    """Write each row of DATA where the Euclidean distance is the one that MODEL learned.

    MODEL and DATA are as for predict. If DATA has the labels' column, it comes last.
    """
    import pandas as pd

    model = load_model(given)
    dataset = load_rows(model, given)
    points = model.transform(dataset.features)
    names = [f"component_{number + 1}" for number in range(points.shape[1])]
    rows = pd.DataFrame(points, columns=names, copy=False)
    if dataset.labels is not None:
        target = model.schema_.target
        rows[f"{target} (input)" if target in names else target] = dataset.labels
    write_output(rows, model, given)
