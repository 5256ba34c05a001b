"""What each part of the committee's search adds on held-out rows.

python experiments/benchmarks/committee_ablation.py MIXED/*.csv
python experiments/benchmarks/committee_ablation.py REGRESSION/*.csv --task regression
"""

from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from deap import base, tools
from real_tables import parser, parts, scores

import deap_metric as dm
from deap_metric.metric.catalogue import search_named
from deap_metric.metric.problem import Budget, Learned, Problem
from deap_metric.metric.search.committee import Committee, Member, assembly, members
from deap_metric.metric.search.splits import without_copies

FOUNDERS = 1 + len(members.FOUNDERS)
BURSTS = FOUNDERS + assembly.GENERATIONS * members.CHILDREN


def evolved(toolbox: base.Toolbox, seed: int, generations: int, size: int = FOUNDERS) -> list:
    return dm.evolve(toolbox, generations, population_size=size, random_state=seed).population


def search(
    problem: Problem, learned: Learned | None, seed: int, generations: int = assembly.GENERATIONS
) -> Committee:
    toolbox = assembly.committee_toolbox(problem, learned, None)
    return toolbox.committee(evolved(toolbox, seed, generations, FOUNDERS - (learned is None)))


def with_genes(
    problem: Problem,
    learned: Learned,
    seed: int,
    generations: int = assembly.GENERATIONS,
    **fixed: float,
) -> Committee:
    """Search with some genes held at one value."""
    read = Member.genes.fget
    with patch.object(Member, "genes", property(lambda member: read(member)._replace(**fixed))):
        return search(problem, learned, seed, generations)


def untrained(problem: Problem, learned: Learned, seed: int) -> Committee:
    with patch.object(members, "STEPS", 0):
        return search(problem, None, seed, generations=0)


def random_search(problem: Problem, learned: Learned, seed: int) -> Committee:
    """Spend the same bursts of steps on members with random genes, each from its own start."""
    toolbox = assembly.committee_toolbox(problem, learned, None)
    with patch.object(
        members, "redrawn", partial(lambda draw, genes, _: draw(genes, 1), members.redrawn)
    ):
        return toolbox.committee(evolved(toolbox, seed, 0, BURSTS))


def longer_founders(problem: Problem, learned: Learned, seed: int) -> Committee:
    """Spend the same steps on the founders."""
    with patch.object(members, "STEPS", members.STEPS * BURSTS // FOUNDERS):
        return search(problem, learned, seed, generations=0)


def with_crossover(problem: Problem, learned: Learned, seed: int) -> Committee:
    """Cross the genes of each generation's two parents before they mutate."""
    toolbox = assembly.committee_toolbox(problem, learned, None)

    def crossed(population: list, k: int) -> list:
        parents = members.sel_by_share(population, k, toolbox.evaluate.func)
        return tools.cxUniform(*map(toolbox.clone, parents), indpb=0.5)

    toolbox.register("select", crossed)
    return toolbox.committee(evolved(toolbox, seed, assembly.GENERATIONS))


def fittest_alone(problem: Problem, learned: Learned, seed: int) -> Committee:
    toolbox = assembly.committee_toolbox(problem, learned, None)
    fittest = tools.selBest(evolved(toolbox, seed, assembly.GENERATIONS), 1)
    return toolbox.committee(fittest, learned=None)


VARIANTS: dict[str, Callable[[Problem, Learned, int], Committee]] = {
    "The whole search": search,
    "No training at all": untrained,
    "The first population alone": partial(search, generations=0),
    "The first population, trained for as many steps": longer_founders,
    "Random genes, as many steps": random_search,
    "The fittest member alone": fittest_alone,
    "Without the linear map and its plain vote": lambda problem, _, seed: search(
        problem, None, seed
    ),
    "Euclidean only": partial(with_genes, manhattan=0),
    "Manhattan only": partial(with_genes, manhattan=1),
    "Curves never bend": partial(with_genes, bending=0),
    "No full matrix is trained": partial(with_genes, mixing=0),
    "Batches never local": partial(with_genes, locality=0),
    "Crossover added": with_crossover,
}


def main() -> None:
    arguments = parser(__doc__).parse_args()
    numeric, records = arguments.task == "regression", []
    for path in arguments.files:
        for part in parts(path, arguments):
            encoder = dm.TableEncoder(indicators=True).fit(part.X.iloc[part.train])
            rows, truth = encoder.transform(part.X), part.y[part.test]
            classes = None if numeric else np.unique(part.y[part.train])
            problem = Problem.of(rows[part.train], part.y[part.train], numeric=numeric)
            _, problem = without_copies(problem)
            learned = search_named("auto", brief=True)(problem, Budget(random_state=arguments.seed))
            for name, variant in VARIANTS.items():
                predictions = variant(problem, learned, arguments.seed).predict(rows[part.test])
                records.append(
                    {"search": name, "table": path.stem} | scores(predictions, truth, classes)
                )

    by_table = pd.DataFrame(records).groupby(["search", "table"], sort=False).mean()
    changes = (by_table - by_table.loc["The whole search"]).groupby("search", sort=False)
    means = by_table.groupby("search", sort=False).mean()
    print(means.join(changes.sem(), rsuffix=", error of the change").to_markdown(floatfmt=".2f"))


if __name__ == "__main__":
    main()
