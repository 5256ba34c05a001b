"""Processor seconds of `summarize` on long tables and many categories, beside another version.

python experiments/benchmarks/summaries_scale.py --baseline ../first-release

The baseline is a folder with another checkout. Each timing has a process of its own.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def categories(rng, skewed):
    """Ten columns of 1,000 levels and one of numbers, with no target."""
    chances = 1 / np.arange(1, 1001) if skewed else np.ones(1000)
    levels = rng.choice(1000, (5_000, 10), p=chances / chances.sum())
    frame = pd.DataFrame(levels).map("level {}".format).add_prefix("c")
    return frame.assign(x=rng.normal(size=len(frame)) + 2 * (levels[:, 0] == 0)), None


def long(rng, with_target, rows=1_000_000):
    """Ten columns of numbers, and an eleventh with two trends and an interaction."""
    frame = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("x")
    frame["y"] = frame.x0 + 0.5 * frame.x1 + frame.x2 * frame.x3 + rng.normal(size=rows)
    return frame, "y" if with_target else None


CASES = {
    "5,000 x 11, even categories": lambda rng: categories(rng, skewed=False),
    "5,000 x 11, skewed categories": lambda rng: categories(rng, skewed=True),
    "1,000,000 x 11": lambda rng: long(rng, with_target=True),
    "1,000,000 x 11, no target": lambda rng: long(rng, with_target=False),
}
# The last takes the first release minutes.
DEFAULT_CASES = list(CASES)[:3]


def time_here(case):
    from deap_metric.summaries import summarize

    rng = np.random.default_rng(0)
    summarize(*long(rng, with_target=True, rows=300))  # Loads the compiled kernels.
    frame, target = CASES[case](rng)
    started = time.process_time()
    summary = summarize(frame, target, random_state=0)
    print(time.process_time() - started, len(summary), summary.fitness)


def time_in(checkout, case):
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    command = [sys.executable, __file__, "--here", case]
    return map(float, subprocess.check_output(command, env=environment, text=True).split())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="another checkout to time")
    parser.add_argument("--all", action="store_true", help="time a million rows with no target too")
    parser.add_argument("--here", choices=CASES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        return time_here(arguments.here)
    for case in CASES if arguments.all else DEFAULT_CASES:
        seconds, sentences, fitness = time_in(Path(__file__).parents[2], case)
        line = f"{case}: {seconds:.2f} s, {sentences:.0f} sentences, fitness {fitness:.3f}"
        if arguments.baseline:
            theirs, sentences, fitness = time_in(arguments.baseline, case)
            line += f"; baseline {theirs:.2f} s, {sentences:.0f}, {fitness:.3f}"
            line += f"; {theirs / seconds:.1f}x"
        print(line, flush=True)
    return None


if __name__ == "__main__":
    main()
