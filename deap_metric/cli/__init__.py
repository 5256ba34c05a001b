"""The `deap-metric` command.

Each command imports the library inside its function, so that ``--help`` loads only click.
"""

import click

from deap_metric import __version__
from deap_metric.cli.command import Program
from deap_metric.cli.commands import compare, fit, predict, select, study, summarize, transform


@click.group(
    cls=Program,
    commands=[
        compare.compare,
        select.select,
        study.study,
        fit.fit,
        predict.predict,
        transform.transform,
        summarize.summarize,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="deap-metric")
def main() -> None:
    """Evolve k-NN distance metrics and linguistic summaries of tables.

    Start with: deap-metric compare wine
    """
