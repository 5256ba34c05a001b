"""How often summaries report something on noise, and how often they find a planted rule.

python experiments/creep_checks.py creep.csv
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from deap_metric import read_table
from deap_metric.summaries import summarize

NOISE_COLUMNS = 30
ROWS = 2_000
GIVEN = ["test_temperature_K", "rupture_time_h"]


def silent_when_shuffled(frame, rng):
    target = frame.columns[-1]
    return not summarize(frame.assign(**{target: rng.permutation(frame[target])}), target)


def silent_by_steel(frame, rng, grouped):
    """The target is one random value for each steel, and the rows are shuffled."""
    target, steel = frame.columns[-1], list(frame.loc[:, "C_wt_pct":"tempering_time_h"])
    numbers = frame.groupby(steel).ngroup()
    noise = frame.assign(**{target: rng.normal(size=numbers.max() + 1)[numbers]})
    noise = noise.sample(frac=1, random_state=rng)
    return not summarize(noise, target, groups=steel if grouped else None)


def silent_when_drifting(rng, dated=False):
    """Every column is a random walk of its own. A dated table is sorted by its target."""
    frame = pd.DataFrame(rng.normal(size=(ROWS, NOISE_COLUMNS)).cumsum(axis=0)).add_prefix("x")
    if dated:
        frame = frame.assign(date=pd.date_range("2020", periods=ROWS)).sort_values("x0")
    return not summarize(frame, "x0")


def finds_rule(rng, length):
    """Where `length` columns are in their top third, 80% of rows have y in its top fifth."""
    frame = pd.DataFrame(rng.random((ROWS, length + NOISE_COLUMNS))).add_prefix("x")
    causes = rng.choice(frame.columns, length, replace=False).tolist()
    obeys = (frame[causes] > 2 / 3).all(axis=1) & (rng.random(ROWS) < 0.8)
    frame["y"] = np.where(obeys, rng.uniform(0.8, 1, ROWS), rng.random(ROWS))
    found = summarize(frame, "y").to_frame()
    rule = (dict.fromkeys(causes, "high"), {"y": "high"})
    return rule in zip(found["filter"], found["summarizer"], strict=True)


def given_heat(rng, effect, groups=ROWS, classes=False):
    """Return the columns named, given a strong cause with a follower, beside a weak cause.

    The rows of one group agree in every column but y, and share half the variance of its noise.
    """
    frame = pd.DataFrame(rng.normal(size=(groups, NOISE_COLUMNS))).add_prefix("x")
    heat, frame["weak"], shared = rng.normal(size=(3, groups))
    frame["heat"], frame["follower"] = heat, heat + 0.5 * rng.normal(size=groups)
    members = rng.permutation(ROWS) % groups
    frame = frame.iloc[members]
    rest = effect * frame.weak + (shared[members] + rng.normal(size=ROWS)) / 2**0.5
    frame = frame.assign(y=rest > 2 * frame.heat if classes else np.exp(0.1 * rest - frame.heat))
    return {name for one in summarize(frame, "y", given="heat") for name in one.columns}


def finds_cause(rng, **settings):
    return "weak" in given_heat(rng, **settings)


def silent_given_conditions(frame, rng):
    """The target follows the real temperatures and times, with one random level for each steel."""
    target, steel = frame.columns[-1], list(frame.loc[:, "C_wt_pct":"tempering_time_h"])
    numbers = frame.groupby(steel).ngroup()
    level = rng.normal(0, 0.2, numbers.max() + 1)[numbers] + rng.normal(0, 0.05, len(frame))
    exposure = frame.test_temperature_K * (20 + np.log10(frame.rupture_time_h))
    noise = frame.assign(**{target: np.exp(10 - exposure / 4000 + level)})
    return not summarize(noise, target, given=GIVEN, groups=steel)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="the creep table")
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()
    frame = read_table(arguments.table)
    checks = {
        "shuffled target, nothing reported": partial(silent_when_shuffled, frame),
        "noise by steel, with groups, nothing": partial(silent_by_steel, frame, grouped=True),
        "noise by steel, without groups, nothing": partial(silent_by_steel, frame, grouped=False),
        "random walks, nothing": silent_when_drifting,
        "dated random walks sorted by the target, nothing": partial(
            silent_when_drifting, dated=True
        ),
        **{f"rule of {length} found": partial(finds_rule, length=length) for length in (1, 2, 3)},
        "given, follower not named": lambda rng: "follower" not in given_heat(rng, 0.3),
        "given, no weak cause, nothing": lambda rng: not given_heat(rng, 0),
        "given, noise by steel, nothing": partial(silent_given_conditions, frame),
    }
    kinds = {"a number": {}, "a class": {"classes": True}}
    kinds |= {f"{count} groups": {"groups": count} for count in (200, 50)}
    for (kind, settings), effect in product(kinds.items(), (0, 0.3, 0.6, 1)):
        check = partial(finds_cause, effect=effect, **settings)
        checks[f"given, {kind}, cause of {effect} named"] = check
    for name, check in checks.items():
        passed = sum(check(np.random.default_rng(seed)) for seed in range(arguments.runs))
        print(f"{name}: {passed} of {arguments.runs}", flush=True)


if __name__ == "__main__":
    main()
