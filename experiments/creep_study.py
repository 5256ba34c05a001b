"""The thesis's study of the hybrid algorithm, on the creep table.

python experiments/creep_study.py creep.csv --out creep-results

For each seed the hybrid runs first. Every other method may then score as many sentences as it did.
"""

import argparse
import random
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pandas as pd
from deap import tools
from joblib import Parallel, delayed
from scipy.stats import wilcoxon

from deap_metric import evolve, read_table
from deap_metric.evolution.operators import sel_tournament
from deap_metric.evolution.seeding import derive_seed, seeded
from deap_metric.metric.comparison.significance import holm
from deap_metric.summaries import make_fitness, make_toolbox
from deap_metric.summaries.options import Options
from deap_metric.summaries.search.genetic import random_filter
from deap_metric.summaries.search.methods import BREEDING

HYBRID, REFERENCE = "hybrid (both)", "exhaustive"
DEFAULTS = asdict(Options())
PATIENCE = 200
VARIANTS = {
    "plain": {"improvement": False, "cleaning": False},
    "with improvement": {"improvement": True, "cleaning": False},
    "with cleaning": {"improvement": False, "cleaning": True},
}
OPERATORS = {
    "tournament of 2, won at 0.7": ("choose", partial(sel_tournament, size=2, win_probability=0.7)),
    "roulette": ("choose", tools.selRoulette),
    "truncation": ("choose", tools.selBest),
    "one-point crossover": ("mate", tools.cxOnePoint),
    "two-point crossover": ("mate", tools.cxTwoPoint),
}


def genetic(fitness, seed, budget=None, operator=None, **variant):
    """Return the fittest individual of one default run, or of as many as `budget` allows."""
    toolbox = make_toolbox(fitness, **variant)
    if operator:
        toolbox.register(*operator)
    run = partial(evolve, toolbox, population_size=DEFAULTS["population_size"], **BREEDING)
    if budget is None:
        return run(DEFAULTS["generations"], random_state=seed).best

    def spent(_=None):
        return fitness.scorer.scored >= budget

    # A population that has stalled meets few new sentences, so it would never use its count.
    champions = []
    while not champions or not spent():
        attempt = derive_seed(seed, len(champions))
        champions.append(run(10_000, patience=PATIENCE, callback=spent, random_state=attempt).best)
    return tools.selBest(champions, 1)[0]


def sampling(fitness, seed, budget, favour_short):
    """Score random filters, all alike or all lengths alike, and pick a summary greedily."""
    space = fitness.scorer.space
    wanted, filters = budget * sum(space.filter_counts[1:]) / space.possible, {}
    lengths = range(1, space.max_predicates + 1)
    with seeded(seed):
        while len(filters) < wanted:
            drawn = random_filter(space)
            if not favour_short:
                (length,) = random.choices(lengths, space.filter_counts[1:])
                while len(drawn) != length:
                    drawn = random_filter(space)
            filters[drawn] = None
    fitness.scorer.sentences(filters)
    return fitness.best()


def exhaustive(fitness):
    fitness.scorer.score_all(fitness.scorer.space.max_predicates)
    return fitness.best()


def trial(prepare, name, method, **settings):
    """Run one method on an evaluator that remembers nothing."""
    fitness = prepare()
    summary = method(fitness, **settings)
    _, goodness, diversity = fitness.review(summary)
    return {
        "method": name,
        "seed": settings.get("seed"),
        "goodness": goodness,
        "diversity": diversity,
        "fitness": fitness(summary)[0],
        "greedy": fitness(fitness.best())[0],
        "scored": fitness.scorer.scored,
        "possible": fitness.scorer.space.possible,
    }


def one_seed(prepare, seed):
    run = partial(trial, prepare, seed=seed)
    hybrid = run(HYBRID, genetic)
    equal = partial(run, budget=hybrid["scored"])
    return [
        hybrid,
        *(equal(name, genetic, **variant) for name, variant in VARIANTS.items()),
        equal("random sentences", sampling, favour_short=False),
        equal("random, short ones favoured", sampling, favour_short=True),
        *(run(f"hybrid, {name}", genetic, operator=tool) for name, tool in OPERATORS.items()),
    ]


def study(frame, target, seeds, n_jobs=-1):
    """Return one row for each method and seed."""
    prepare = partial(make_fitness, frame, target, max_predicates=4, n_jobs=1)
    runs = Parallel(n_jobs)(delayed(one_seed)(prepare, seed) for seed in range(seeds))
    rows = [trial(prepare, REFERENCE, exhaustive), *(row for rows in runs for row in rows)]
    return pd.DataFrame(rows)


def report(runs):
    """Return a Markdown table, with Wilcoxon's test of each method's fitness against the hybrid."""
    methods = dict(list(runs.groupby("method", sort=False)))
    reference, hybrid = methods[REFERENCE].fitness.item(), methods[HYBRID].fitness.to_numpy()
    gaps = {
        name: hybrid - rows.fitness.to_numpy()
        for name, rows in methods.items()
        if name not in (REFERENCE, HYBRID)
    }
    p_values = [wilcoxon(gap).pvalue if gap.any() else 1 for gap in gaps.values()]
    p = dict(zip(gaps, holm(p_values), strict=True))
    lines = [
        "| Method | Goodness | Diversity | Fitness, % of reference (least) | Picked greedily "
        "| Sentences scored | Hybrid wins | p |",
        "|---" * 8 + "|",
    ]
    for name, rows in methods.items():
        mean, percent = rows.mean(numeric_only=True), 100 * rows.fitness / reference
        test = f"{(gaps[name] > 0).sum()} of {len(rows)} | {p[name]:.1g}" if name in gaps else "|"
        lines.append(
            f"| {name} | {mean.goodness:.3f} | {mean.diversity:.3f} "
            f"| {percent.mean():.1f} ± {percent.std(ddof=0):.1f} ({percent.min():.1f}) "
            f"| {100 * mean.greedy / reference:.1f} "
            f"| {mean.scored:,.0f} ({mean.scored / mean.possible:.2%}) | {test} |"
        )
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a table with its target last")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--out", type=Path, help="a new folder for runs.csv and table.md")
    arguments = parser.parse_args()
    frame = read_table(arguments.table)
    if arguments.out:
        arguments.out.mkdir(parents=True)
    runs = study(frame, frame.columns[-1], arguments.seeds)
    table = report(runs)
    print(f"{runs.possible[0]:,} possible sentences\n\n{table}")
    if arguments.out:
        runs.to_csv(arguments.out / "runs.csv", index=False)
        (arguments.out / "table.md").write_text(table + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
