"""The thesis's domains, as tables for `study`."""

import re
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import deap_metric as dm

EEG_PAIRS = list(combinations((2, 3, 7), 2))
_RECORDING = re.compile(r"train_subject(\d+)_psd\d+\.(asc|csv|txt)")
_TITLES = {
    "ripley": "Ripley",
    "pima": "Pima diabetes",
    "noisy_lines": "Noisy lines, 0°",
    "noisy_lines_45": "Noisy lines, 45°",
    "lines_4d": "Lines in 4-D",
    "random": "Random",
    "random_rotated": "Random, rotated",
}
NAMES = (*_TITLES, "eeg")


def title(key: str) -> str:
    """Return what a page calls a domain."""
    eeg = re.sub(r"eeg_subject(\d+)_(\d)_(\d)", r"EEG subject \1, classes \2 and \3", key)
    return _TITLES.get(key, eeg)


def choose(names: list[str], folder: Path | None, eeg_step: int) -> tuple[dict, dict, list[str]]:
    """Return the small domains that are named, those of the EEG, and a line on any skipped.

    Of the EEG, every `eeg_step`-th row is taken.
    """
    small, eeg, skipped = {}, {}, []
    for name in (name for name in _TITLES if name in names):
        try:
            small[name] = _published(name) if name in ("ripley", "pima") else partial(_load, name)
        except dm.InputError:
            skipped.append(f"{title(name)} is skipped: it needs the thesis extra.")
    if "eeg" in names and folder is None:
        skipped.append("The EEG is skipped: there is no --eeg folder.")
    elif "eeg" in names:
        for subject, recordings in _read_subjects(folder).items():
            for a, b in EEG_PAIRS:
                eeg[f"eeg_subject{subject}_{a}_{b}"] = _eeg(recordings, (a, b), eeg_step)
    return small, eeg, skipped


def _load(name: str, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    frame = dm.datasets.load(name, seed)
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def _published(name: str) -> dict[str, Any]:
    X, y = _load(name)
    test = _load("ripley_test") if name == "ripley" else None
    return {"X": X, "y": y, "test": test, "shuffle": True}


def _read_subjects(folder: Path) -> dict[str, list[np.ndarray]]:
    """Read every recording now, so that a bad file stops the study before its long work."""
    subjects: dict[str, list[np.ndarray]] = {}
    for path in sorted(folder.glob("*")):
        if match := _RECORDING.fullmatch(path.name):
            subjects.setdefault(match[1], []).append(_read_recording(path))
    if min(map(len, subjects.values()), default=0) < 2:
        raise dm.InputError(
            f"{folder}: the EEG rows need two or more recordings a subject, named like "
            "train_subject2_psd01.asc. Give the folder of BCI Competition III set V."
        )
    return subjects


def _read_recording(path: Path) -> np.ndarray:
    table = dm.read_table(path)
    if set(table.iloc[:, -1]) != set(np.ravel(EEG_PAIRS)):
        raise dm.InputError(f"{path}: the last column should hold the classes 2, 3 and 7.")
    return table.to_numpy(dtype=float)


def _eeg(recordings: list[np.ndarray], pair: tuple[int, int], step: int) -> dict[str, Any]:
    """Hold the last recording out whole: within one, a row's neighbour is the row beside it."""
    *earlier, test = (rows[np.isin(rows[:, -1], pair)][::step] for rows in recordings)
    train = np.vstack(earlier)
    return {
        "X": train[:, :-1],
        "y": train[:, -1].astype(int),
        "groups": np.repeat(range(len(earlier)), [len(rows) for rows in earlier]),
        "test": (test[:, :-1], test[:, -1].astype(int)),
    }
