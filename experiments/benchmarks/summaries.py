"""Time linguistic summaries beside numpy and fuzzylinguistics, and on a large table.

python experiments/benchmarks/summaries.py creep.csv scoring whole peer large
"""

import argparse
import contextlib
import io
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np
import pandas as pd

from deap_metric import read_table
from deap_metric.kernels.fuzzy.sentences import joint_sums
from deap_metric.parallel import thread_map
from deap_metric.summaries import make_fitness, make_vocabulary, summarize
from deap_metric.summaries.search.genetic import random_filter

TERMS = 5
FILTERS = 30_000


def median_seconds(function, repeats=7):
    function()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def scoring(frame):
    """Shares of five target terms under filters of three predicates, from memberships at hand."""
    scorer = make_fitness(frame, frame.columns[-1], terms=TERMS).scorer
    space, filters = scorer.space, {}
    random.seed(0)
    while len(filters) < FILTERS:
        if len(drawn := random_filter(space)) == 3:
            filters[drawn] = None
    padded = space.padded(sorted(filters))

    def ours():
        def sums(part):
            return joint_sums(space.lines, part, scorer.norm, space.outcomes, scorer.norm)

        return np.vstack(thread_map(sums, scorer.batches(padded, len(space.outcomes))))

    def numpy(step, lines=space.lines, outcomes=space.outcomes):
        sums = []
        for start in range(0, FILTERS, step):
            a, b, c = padded[start, :3] if step == 1 else padded[start : start + step, :3].T
            inside = np.minimum(np.minimum(lines[a], lines[b]), lines[c])
            sums.append(np.minimum(inside[..., None, :], outcomes).sum(axis=-1))
        return np.vstack(sums)

    np.testing.assert_allclose(ours(), numpy(1), rtol=1e-4, atol=1e-3)
    seconds = median_seconds(ours, 31)
    print(f"kernel: {FILTERS / seconds:,.0f} filters a second")
    doubles = space.lines.astype(float), space.outcomes.astype(float)
    for name, function in {
        "float64, one filter at a time": lambda: numpy(1, *doubles),
        "float32, one filter at a time": lambda: numpy(1),
        "float32, 16 at a time": lambda: numpy(16),
    }.items():
        theirs = median_seconds(function, 3)
        print(f"numpy, {name}: {FILTERS / theirs:,.0f} a second; {theirs / seconds:.0f}x")


def whole(frame, path):
    """The default summary, as a call and as a command that also writes its report."""
    target = frame.columns[-1]
    print(f"summarize: {median_seconds(lambda: summarize(frame, target)):.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "deap_metric", "summarize", path, "--target", target]
        run = lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)  # noqa: E731
        print(f"deap-metric summarize: {median_seconds(run, 3):.2f} s")


def trapezoids(terms, least, greatest):
    """Return labels, corners and weights, as fuzzylinguistics takes them."""
    ends = {"falling": ([least - 1] * 2, []), "rising": ([], [greatest + 1] * 2)}
    corners = []
    for term in terms.values():
        before, after = ends.get(term.shape, ([], []))
        corners.append([*before, *term.parameters, *after])
    return list(terms), np.array(corners), np.ones(len(terms))


def fuzzylinguistics_summary(frame, vocabulary, system):
    *columns, target = frame.columns
    inputs, outputs = frame[columns].to_numpy(float), frame[[target]].to_numpy(float)
    units = [""] * len(columns)
    system.add_data_category("rows", True, inputs, columns, units, outputs, [target], [""], "m")
    for name, cells in frame.items():
        # Its "summarizers" are the input columns, which filter the rows.
        add = system.add_qualifier if name == target else system.add_summarizer
        add(name, name, *trapezoids(vocabulary.variables[name].terms, cells.min(), cells.max()))
    terms = {name: quantifier.term for name, quantifier in vocabulary.quantifiers.items()}
    names, corners, weights = trapezoids(terms, 0, 1)
    system.add_quantifiers(["None", *names], np.vstack([[np.nan] * 4, corners]), [1.0, *weights])
    with tempfile.TemporaryDirectory() as folder:
        system.generate_fls_one_model(folder, compute_backend="numpy", save_initial_fls_txt=False)


def peer(frame):
    """A whole summary of four columns and the target, with the same terms and quantifiers."""
    from fuzzylinguistics import FuzzyLinguisticSummaries

    target = frame.columns[-1]
    frame = frame[[*frame.columns[:-1][:4], target]]
    ours = median_seconds(lambda: summarize(frame, target, terms=TERMS, max_predicates=4))
    vocabulary, started = make_vocabulary(frame, TERMS), time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        fuzzylinguistics_summary(frame, vocabulary, FuzzyLinguisticSummaries())
    seconds = time.perf_counter() - started
    print(f"summarize: {ours:.3f} s; fuzzylinguistics: {seconds:.1f} s; {seconds / ours:,.0f}x")


def large(rows=100_000, columns=100):
    """Correlated columns, with a trend and a rule of three predicates in the target."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns - 1))
    X[:, 10:] += 0.7 * X[:, rng.integers(3, 10, columns - 11)]
    rule = (X[:, :3] > 0.4).all(axis=1)
    frame = pd.DataFrame(X).add_prefix("x")
    frame["y"] = X[:, 3] - 0.5 * X[:, 4] + 4 * rule + rng.normal(size=rows)
    started = time.perf_counter()
    summary = summarize(frame, "y", random_state=0)
    seconds = time.perf_counter() - started
    found = dict.fromkeys(["x0", "x1", "x2"], "high") in list(summary.to_frame()["filter"])
    tracemalloc.start()
    summarize(frame, "y", generations=10, random_state=0)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"{rows:,} x {columns}: {seconds:.1f} s, {peak:.0f} MB allocated; rule found: {found}")
    print(summary.effort)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=os.path.abspath, help="a table with its target last")
    parser.add_argument("parts", nargs="+", choices=["scoring", "whole", "peer", "large"])
    arguments = parser.parse_args()
    frame = read_table(arguments.table)
    parts = {
        "scoring": lambda: scoring(frame),
        "whole": lambda: whole(frame, arguments.table),
        "peer": lambda: peer(frame),
        "large": large,
    }
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
