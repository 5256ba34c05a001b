"""Time `read_table` and `read_dataset` against `pandas.read_csv` on generated files.

The workbook is small, and its peer is `pandas.read_excel` with calamine.

python experiments/benchmarks/reading.py [--megabytes 100] [--repeats 5] [--folder FOLDER]
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from deap_metric import read_table
from deap_metric.io.roles import read_dataset

# The columns of each table, and the options with which pandas both writes and reads it.
TABLES = {
    "decimals": (20, {}),
    "integers": (64, {}),
    "wide": (5_000, {}),
    "mixed": (20, {}),
    "european": (20, {"sep": ";", "decimal": ","}),
    "totals": (20, {}),
    "arff": (20, {}),
    "workbook": (20, {}),
}


def make_block(kind, columns, rng):
    rows = 200_000 // columns
    if kind == "integers":
        frame = pd.DataFrame(rng.integers(0, 256, (rows, columns)))
    else:
        frame = pd.DataFrame(rng.normal(size=(rows, columns)).round(6))
    if kind == "mixed":
        for column in range(0, columns, 5):
            frame[column] = rng.choice(["north", "south", "east", "west"], rows)
        frame = frame.mask(rng.random(frame.shape) < 0.02)
    frame = frame.add_prefix("x")
    frame["class"] = rng.choice(["0", "1", "2"] if kind == "integers" else ["yes", "no"], rows)
    return frame


def write_table(path, kind, megabytes):
    columns, options = TABLES[kind]
    frame = make_block(kind, columns, np.random.default_rng(0))
    if kind == "workbook":
        with path.open("wb") as file:
            frame.to_excel(file, index=False, engine="openpyxl")
        return
    text = frame.to_csv(index=False, **options)
    header, _, block = text.encode().partition(b"\n")
    if kind == "arff":
        numeric = b"".join(b"@attribute %s numeric\n" % name for name in header.split(b",")[:-1])
        header = numeric + b"@attribute class {yes,no}\n@data"
    body = block * max(1, round(megabytes * 1e6 / len(block)))
    footer = b"Total" + b",1.5" * (columns - 1) + b",\n" if kind == "totals" else b""
    path.write_bytes(header + b"\n" + body + footer)


def best_times(readers, repeats):
    """Take turns, so that a slow moment of the machine does not fall on one reader."""
    best = [np.inf] * len(readers)
    for _ in range(repeats):
        for position, reader in enumerate(readers):
            start = time.perf_counter()
            reader()
            best[position] = min(best[position], time.perf_counter() - start)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--folder", help="where to write the temporary files")
    arguments = parser.parse_args()

    print(f"pandas {pd.__version__}, best of {arguments.repeats}\n")
    print("| Table | MB | pandas | `read_table` | `read_dataset` |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        path = Path(folder, "table.csv")
        for kind, (columns, options) in TABLES.items():
            write_table(path, kind, arguments.megabytes)
            skipped = {"skiprows": columns + 2, "header": None} if kind == "arff" else {}
            peer = partial(pd.read_csv, **options, **skipped)
            if kind == "workbook":
                peer = partial(pd.read_excel, engine="calamine")
            readers = [peer, read_table, read_dataset]
            base, *ours = best_times([partial(read, path) for read in readers], arguments.repeats)
            cells = " | ".join(f"{seconds:.2f} s ({seconds / base:.2f}×)" for seconds in ours)
            print(f"| {kind} | {path.stat().st_size / 1e6:.0f} | {base:.2f} s | {cells} |")


if __name__ == "__main__":
    main()
