import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def steels():
    """A table in which hot tests are weak, and long tests of a brittle alloy weaker still."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "heat": rng.uniform(700, 1000, 600),
            "hours": rng.lognormal(6, 1.5, 600),
            "alloy": rng.choice(["brittle", "tough"], 600),
            **{f"noise{i}": rng.normal(size=600) for i in range(4)},
        }
    )
    wear = 150 * (frame.alloy == "brittle") * (frame.hours > frame.hours.quantile(2 / 3))
    frame["stress"] = 1100 - frame.heat - wear + rng.normal(0, 40, 600)
    return frame
