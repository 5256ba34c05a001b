"""The thesis's domains, as arguments for `compare`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import deap_metric as dm

EEG_PAIRS = list(combinations((2, 3, 7), 2))
_RECORDING = re.compile(r"train_subject(\d+)_psd\d+\.(asc|csv|txt)")
_GENERATED = {
    "noisy_lines": "Noisy lines, 0°",
    "noisy_lines_45": "Noisy lines, 45°",
    "lines_4d": "Lines in 4-D",
    "random": "Random",
    "random_rotated": "Random, rotated",
}
NAMES = ("ripley", "pima", *_GENERATED, "eeg")


@dataclass(frozen=True)
class Domain:
    """A row of the study. `arguments(seed)` gives its data; `skipped` says why it cannot."""

    key: str
    title: str
    arguments: Callable[[int], dict[str, Any]] = lambda seed: {}
    skipped: str = ""


def choose(names: list[str], eeg: Path | None, eeg_step: int) -> list[Domain]:
    """Return the domains named, in the thesis's order. Of the EEG, take every `eeg_step`-th row."""
    domains = []
    if "ripley" in names:
        domains.append(_if_installed(Domain("ripley", "Ripley", _ripley)))
    if "pima" in names:
        domains.append(_if_installed(Domain("pima", "Pima diabetes", _pima)))
    for name, title in _GENERATED.items():
        if name in names:
            domains.append(Domain(name, title, partial(_generated, name)))
    if "eeg" in names:
        domains += _eeg_domains(eeg, eeg_step)
    return domains


def _if_installed(domain: Domain) -> Domain:
    try:
        domain.arguments(0)
    except dm.InputError:
        return Domain(domain.key, domain.title, skipped="needs the thesis extra")
    return domain


def _split(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def _ripley(seed: int) -> dict[str, Any]:
    X, y = _split(dm.datasets.load("ripley"))
    return {"X": X, "y": y, "test": _split(dm.datasets.load("ripley_test")), "shuffle": True}


def _pima(seed: int) -> dict[str, Any]:
    X, y = _split(dm.datasets.load("pima"))
    return {"X": X, "y": y, "shuffle": True}


def _generated(name: str, seed: int) -> dict[str, Any]:
    X, y = _split(dm.datasets.load(name, seed))
    return {"X": X, "y": y}


def _eeg_domains(folder: Path | None, step: int) -> list[Domain]:
    if folder is None:
        return [
            Domain(f"eeg_{a}_{b}", f"EEG, classes {a} and {b}", skipped="no --eeg folder")
            for a, b in EEG_PAIRS
        ]
    return [
        Domain(
            f"eeg_subject{subject}_{a}_{b}",
            f"EEG subject {subject}, classes {a} and {b}",
            partial(_eeg, recordings, (a, b), step),
        )
        for subject, recordings in _read_subjects(folder).items()
        for a, b in EEG_PAIRS
    ]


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


def _eeg(
    recordings: list[np.ndarray], pair: tuple[int, int], step: int, seed: int
) -> dict[str, Any]:
    """Hold the last recording out whole: within one, a row's neighbour is the row beside it."""
    *earlier, test = (rows[np.isin(rows[:, -1], pair)][::step] for rows in recordings)
    train = np.vstack(earlier)
    return {
        "X": train[:, :-1],
        "y": train[:, -1].astype(int),
        "groups": np.repeat(range(len(earlier)), [len(rows) for rows in earlier]),
        "test": (test[:, :-1], test[:, -1].astype(int)),
    }
