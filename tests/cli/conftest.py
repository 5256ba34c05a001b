import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from deap_metric.cli import main


class Shell:
    """Runs command lines, whose words are split at spaces, in this process."""

    def __call__(self, line, *words):
        result = self._invoke(line, words)
        assert result.exit_code == 0, result.stderr
        return result

    def json(self, line, *words):
        return json.loads(self(line, *words, "--json").stdout)

    def error(self, line, *words):
        result = self._invoke(line, words)
        assert result.exit_code in (1, 2), result.output
        assert result.stdout == ""
        return result.stderr

    def _invoke(self, line, words):
        arguments = [*line.split(), *map(str, words)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False, color=True)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def plants(shell):
    """Write plants.csv, with names, a category and a gap, where length decides the label."""
    rng = np.random.default_rng(0)
    tall = rng.permutation(60) % 2 == 0
    table = pd.DataFrame(
        {
            "name": [f"plant-{row}" for row in range(60)],
            "length": (10 * tall + rng.normal(size=60)).round(2),
            "noise": rng.normal(0, 100, 60).round(2),
            "soil": rng.choice(["clay", "sand"], 60),
            "kind": np.where(tall, "tall", "short"),
        }
    )
    table.loc[3, "noise"] = np.nan
    table.to_csv(Path("plants.csv"), index=False)
    return table
