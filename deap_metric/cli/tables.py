"""The table that a command is given, as a file or by its built-in name."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from deap_metric import datasets

if TYPE_CHECKING:
    import pandas as pd


def load_frame(source: Path | str, header: bool | None = None) -> pd.DataFrame:
    """Read a file or a built-in table as it is, giving its columns no roles."""
    if isinstance(source, str):
        return datasets.load(source)
    from deap_metric.io.tables import read_table

    return read_table(source, header=header)
