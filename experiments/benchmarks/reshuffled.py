"""Held-out 1-NN accuracy over other shuffles of the folds, since one flatters or hurts by luck.

python experiments/benchmarks/reshuffled.py FOLDER_OF_CSV_FILES --seeds 5
"""

import numpy as np
import pandas as pd
from protocol import Split, parse_arguments, splits, with_means
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import deap_metric as dm


def measure(split: Split, seed: int) -> dict[str, float]:
    nca = NeighborhoodComponentsAnalysis(random_state=0).fit(split.X, split.y)
    ours = dm.EvolvedMetric(random_state=seed).fit(split.X, split.y)
    return {
        "Euclidean": split.accuracy(np.eye(split.X.shape[1])),
        "NCA": split.accuracy(nca.components_),
        "EvolvedMetric": split.accuracy(ours.components_),
    }


def main() -> None:
    arguments = parse_arguments(__doc__)
    results = pd.DataFrame(
        {"table": name, "shuffle": seed} | measure(split, seed)
        for seed in range(1, arguments.seeds + 1)
        for name, split in splits(arguments.folder, shuffle=seed)
    ).set_index(["table", "shuffle"])
    print(with_means(results.groupby("table").mean()).to_markdown(floatfmt=".1f"))
    leads = (results["EvolvedMetric"] - results["NCA"]).groupby("shuffle").mean()
    print(f"\nLead over NCA: {leads.mean():.2f}; by shuffle {leads.round(2).tolist()}")


if __name__ == "__main__":
    main()
