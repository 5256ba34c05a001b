"""Run the command line as ``python -m deap_metric``."""

from deap_metric.cli import main

if __name__ == "__main__":
    main()
