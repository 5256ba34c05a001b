"""Checkpoints of `evolve`: JSON, with no pickle."""

import copy
import json
import time
from array import array
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from deap import base

from deap_metric.errors import InputError
from deap_metric.evolution.logs import from_records, to_records
from deap_metric.evolution.operators import Individual, same_genes
from deap_metric.evolution.state import Evolution
from deap_metric.storage import (
    StrPath,
    ensure_writable,
    explain_damage,
    pack_array,
    read_document,
    to_json,
    unpack_array,
    write_document,
)
from deap_metric.storage.identity import require_same

_KIND = "checkpoint"
_VERSION = 1
_COUNTERS = ("seed", "generation", "best_generation", "seconds")
_SECONDS_BETWEEN_SAVES = 0.5
_LARGEST_SHARE_OF_TIME = 0.05


class Checkpoint:
    """The file in which one run keeps its state.

    Parameters
    ----------
    path : path-like
    toolbox : deap.base.Toolbox
        Its `encode`, `decode`, `get_state` and `set_state` are used if it has them.
    settings : mapping
        A JSON description of all that must be unchanged for the run to resume.
    """

    def __init__(self, path: StrPath, toolbox: base.Toolbox, settings: Mapping[str, Any]) -> None:
        self.path = Path(path)
        self._toolbox = toolbox
        self._settings = settings
        self._next_save = 0.0
        self._unsaved: Evolution | None = None
        self._saved = self._read() if self.path.exists() else None
        ensure_writable(self.path.parent)

    @property
    def seed(self) -> int | None:
        """The seed of the saved run, or None if there is none."""
        return self._saved["seed"] if self._saved else None

    def restore(self, seed: int, template: Individual) -> Evolution:
        """Return the saved run, with individuals built like `template`."""
        assert self._saved is not None
        saved = self._saved
        require_same(self.path, {"random_state": saved["seed"]}, {"random_state": seed})
        with explain_damage(self.path, _KIND):
            if hasattr(self._toolbox, "set_state"):
                self._toolbox.set_state(saved["toolbox_state"])
            return Evolution(
                best=self._unpack(saved["best"], template),
                population=[self._unpack(packed, template) for packed in saved["population"]],
                logbook=from_records(saved["logbook"]),
                **{name: saved[name] for name in _COUNTERS},
            )

    def record(self, run: Evolution) -> None:
        """Note a finished generation, and save it if the run has stopped or a save is due."""
        if run.generation == 0:
            self._require_round_trip(run.best)
        if run.stopped_by or time.monotonic() >= self._next_save:
            self._save(run)
        elif not hasattr(self._toolbox, "get_state"):
            # A generation replaces the run's fields and only appends to its logbook, so a shallow
            # copy stays true. A toolbox's state would not.
            self._unsaved = copy.copy(run)

    def flush(self) -> None:
        """Save the last finished generation of a run that was interrupted."""
        if self._unsaved:
            self._save(self._unsaved)

    def _save(self, run: Evolution) -> None:
        started = time.monotonic()
        self._unsaved = None
        state = {name: getattr(run, name) for name in _COUNTERS} | {
            "settings": self._settings,
            "best": self._pack(run.best),
            "population": [self._pack(individual) for individual in run.population],
            "logbook": to_records(run.logbook)[: run.generation + 1],
            "toolbox_state": getattr(self._toolbox, "get_state", lambda: None)(),
        }
        write_document(self.path, _KIND, _VERSION, state)
        cost = time.monotonic() - started
        self._next_save = started + max(_SECONDS_BETWEEN_SAVES, cost / _LARGEST_SHARE_OF_TIME)

    def _read(self) -> dict[str, Any]:
        document = read_document(self.path, _KIND, _VERSION)
        with explain_damage(self.path, _KIND):
            require_same(self.path, document["settings"], self._settings)
        return document

    def _pack(self, individual: Individual) -> dict[str, Any]:
        encode = getattr(self._toolbox, "encode", _encode)
        # Weighted, since dividing by a weight and multiplying again may round.
        return {"genome": encode(individual), "weighted_fitness": individual.fitness.wvalues}

    def _unpack(self, packed: Mapping[str, Any], template: Individual) -> Individual:
        if hasattr(self._toolbox, "decode"):
            individual = self._toolbox.decode(packed["genome"])
        else:
            individual = _decode(packed["genome"], self._toolbox.clone(template))
        individual.fitness.wvalues = tuple(packed["weighted_fitness"])
        return individual

    def _require_round_trip(self, individual: Individual) -> None:
        try:
            twin = self._unpack(json.loads(to_json(self._pack(individual))), individual)
            survives = same_genes(twin, individual)
        except (TypeError, ValueError):
            survives = False
        if not survives:
            raise InputError(
                f"{self.path}: individuals of type {type(individual).__name__} do not come back "
                "from JSON as they were. Register toolbox.encode(individual), which returns JSON "
                "values, and toolbox.decode(values), which returns the individual."
            )


def _encode(individual: Individual) -> dict[str, Any]:
    """Take the genes, and attributes such as an evolution strategy's step sizes."""
    attributes = {name: value for name, value in vars(individual).items() if name != "fitness"}
    if isinstance(individual, array) and individual.typecode == "d":
        return {"genes": pack_array(individual), "attributes": attributes}
    return {"genes": list(individual), "attributes": attributes}


def _decode(genome: Mapping[str, Any], blank: Individual) -> Individual:
    for name, value in genome["attributes"].items():
        like = getattr(blank, name, None)
        setattr(blank, name, _refill(like, value) if isinstance(value, list) else value)
    genes = genome["genes"]
    return _refill(blank, unpack_array(genes).tolist() if isinstance(genes, dict) else genes)


def _refill(container: Any, values: list[Any]) -> Any:
    """Put `values` in `container`, which so keeps its class."""
    if isinstance(container, array):
        container[:] = array(container.typecode, values)
    elif isinstance(container, list | np.ndarray):
        container[:] = values
    elif isinstance(container, set):
        raise TypeError("a set's order, on which operators depend, cannot be restored")
    else:
        return tuple(values) if isinstance(container, tuple) else values
    return container
