"""Checkpoints of `evolve`: JSON, with no pickle."""

import copy
import json
import time
from array import array
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from deap import base

from deap_metric import storage
from deap_metric.errors import InputError
from deap_metric.evolution.breeding import Hooks, Population, evaluate
from deap_metric.evolution.logs import from_records, to_records
from deap_metric.evolution.operators import Individual, attributes, by_fitness, equal
from deap_metric.evolution.state import Evolution, Limits
from deap_metric.evolution.strategies import find_strategies, pack_strategy, restore_strategy
from deap_metric.storage.identity import describe, digest, require_same

_KIND = "checkpoint"
_VERSION = 2
_PLAIN_FIELDS = ("seed", "generation", "best_generation", "gain_generation", "seconds", "reference")
_SECONDS_BETWEEN_SAVES = 0.5
_LARGEST_SHARE_OF_TIME = 0.05


def saved_settings(path: storage.StrPath) -> dict[str, Any]:
    """Return the settings and the fingerprint of the run that a checkpoint holds."""
    with storage.explain_damage(path, _KIND):
        return dict(storage.read_document(path, _KIND, _VERSION)["settings"])


class Checkpoint:
    """The file in which one run keeps its state.

    Parameters
    ----------
    path : path-like
    toolbox : deap.base.Toolbox
    settings : mapping
        The loop's own settings. They and the operators must be unchanged for the run to resume.
    fingerprint : mapping or None
        As for `evolve`.

    Attributes
    ----------
    seed : int or None
        The seed of the saved run, or None if there is none.
    """

    def __init__(
        self,
        path: storage.StrPath,
        toolbox: base.Toolbox,
        settings: Mapping[str, Any],
        fingerprint: Mapping[str, Any] | None,
    ) -> None:
        self.path = Path(path)
        self._toolbox, self._hooks = toolbox, Hooks.of(toolbox)
        self._strategies = {} if self._hooks.get_state else find_strategies(toolbox)
        sees_inside = self._hooks.get_state or "update" in self._strategies
        if self._hooks.samples and not sees_inside:
            raise InputError(
                f"{path}: a checkpoint cannot see inside the strategy behind toolbox.generate. "
                "Register toolbox.get_state() and toolbox.set_state(values) for it."
            )
        # These two change how a run is carried out, never its result.
        operators = {name: op for name, op in vars(toolbox).items() if name not in ("map", "clone")}
        # A restored strategy would silently overrule the sizes of the one that was made anew.
        strategy = self._strategies.get("update")
        sizes = strategy and {"genes": strategy.dim, "lambda_": strategy.lambda_}
        about = {"toolbox": operators, "strategy": sizes}
        self._settings = describe({**settings, **(fingerprint or {}), **about})
        self._sees_the_data = fingerprint is not None
        self._next_save = 0.0
        self._unsaved: Evolution | None = None
        self._saved = self._read() if self.path.exists() else {}
        self.seed: int | None = self._saved.get("seed")
        storage.ensure_writable(self.path.parent)

    def close(self) -> None:
        """Save the last finished generation of a run that was interrupted, as by Ctrl-C."""
        if self._unsaved:
            self._save(self._unsaved)

    def restore(
        self, seed: int, limits: Limits, reference: Sequence[float] | None, template: Individual
    ) -> Evolution:
        """Return the saved run, with individuals built like `template`."""
        saved = self._saved
        if self._hooks.samples:
            # A strategy makes bare individuals, which the toolbox may label as it scores them.
            (template,) = self._rescored([template])
        require_same(self.path, {"random_state": self.seed}, {"random_state": seed})
        with storage.explain_damage(self.path, _KIND):
            if self._hooks.set_state:
                self._hooks.set_state(saved["toolbox_state"])
            unpack = partial(self._unpack, template=template)
            for name, state in saved.get("strategies", {}).items():
                restore_strategy(self._strategies[name], state, unpack)
            run = Evolution(
                best=unpack(saved["best"]),
                population=list(map(unpack, saved["population"])),
                front=list(map(unpack, saved.get("front", ()))),
                logbook=from_records(saved["logbook"]),
                **{name: saved[name] for name in _PLAIN_FIELDS if name in saved},
            )
        # A run of version 1 may have had a longer default, and then simply ends here.
        if run.generation > limits.generations and saved["version"] > 1:
            raise InputError(
                f"{self.path}: this checkpoint is at generation {run.generation}, past the "
                f"{limits.generations} asked for. Ask for more, or use another checkpoint path."
            )
        if saved["version"] == 1:
            # Its scores may follow the old rule for ties, and cannot compete with new ones.
            run.best, *run.population = self._rescored([run.best, *run.population])
            run.keep_best([run.best, *run.population], self._toolbox.clone, reference)
        elif not self._sees_the_data:
            self._require_same_scores(run.population)
        run.stopped_by = limits.reached(run, 0.0)
        return run

    def record(self, run: Evolution) -> None:
        """Note a finished generation, and save it if the run has stopped or a save is due."""
        if run.generation == 0 and not self._round_trips(run.best):
            raise InputError(
                f"{self.path}: individuals of type {type(run.best).__name__} do not come back "
                "from JSON as they were. Register toolbox.encode(individual), which returns JSON "
                "values, and toolbox.decode(values), which returns the individual."
            )
        if run.stopped_by or time.monotonic() >= self._next_save:
            self._save(run)
        elif not (self._hooks.get_state or self._strategies):
            # A generation replaces the run's fields and only appends to its logbook, so a shallow
            # copy stays true. A toolbox's state would not.
            self._unsaved = copy.copy(run)

    def _save(self, run: Evolution) -> None:
        started = time.monotonic()
        self._unsaved = None
        state = {name: getattr(run, name) for name in _PLAIN_FIELDS} | {
            "settings": self._settings,
            "best": self._pack(run.best),
            "population": [self._pack(individual) for individual in run.population],
            "front": [self._pack(individual) for individual in run.front],
            "strategies": {
                name: pack_strategy(one, self._pack) for name, one in self._strategies.items()
            },
            "logbook": to_records(run.logbook)[: run.generation + 1],
            "toolbox_state": self._hooks.get_state and self._hooks.get_state(),
        }
        storage.write_document(self.path, _KIND, _VERSION, state)
        cost = time.monotonic() - started
        self._next_save = started + max(_SECONDS_BETWEEN_SAVES, cost / _LARGEST_SHARE_OF_TIME)

    def _read(self) -> dict[str, Any]:
        document = storage.read_document(self.path, _KIND, _VERSION)
        with storage.explain_damage(self.path, _KIND):
            saved, older = document["settings"], document["version"] == 1
            if older:
                # Operators have since been renamed, and copies of a row now share a fold. The
                # data is still known, by the fingerprint or else by the evaluator.
                evaluator = {} if self._sees_the_data else saved["toolbox"]["evaluate"]
                saved["toolbox"] = {"evaluate": evaluator}
            ignore = ["folds"] if older else []
            require_same(self.path, saved, self._settings, older=older, ignore=ignore)
        return document

    def _rescored(self, individuals: Population) -> Population:
        copies = list(map(self._toolbox.clone, individuals))
        for individual in copies:
            del individual.fitness.values
        evaluate(self._toolbox, copies)
        return copies

    def _require_same_scores(self, population: Population) -> None:
        """Notice a change in data that no description reaches, such as a closure's."""
        versions = population, self._rescored(population), self._rescored(population)
        saved, now, again = (digest(list(map(by_fitness, version))) for version in versions)
        # Only an evaluator that agrees with itself can show that the data changed.
        if now == again:
            require_same(self.path, {"the fitness": saved}, {"the fitness": now})

    def _pack(self, individual: Individual) -> dict[str, Any]:
        encode = self._hooks.encode or _encode
        # Weighted, since dividing by a weight and multiplying again may round.
        return {"genome": encode(individual), "weighted_fitness": individual.fitness.wvalues}

    def _unpack(self, packed: Mapping[str, Any], template: Individual) -> Individual:
        if self._hooks.decode:
            individual = self._hooks.decode(packed["genome"])
        else:
            individual = _decode(packed["genome"], self._toolbox.clone(template))
        individual.fitness.wvalues = tuple(packed["weighted_fitness"])
        return individual

    def _round_trips(self, individual: Individual) -> bool:
        try:
            packed = json.loads(storage.to_json(self._pack(individual)))
            return equal(self._unpack(packed, individual), individual)
        except (TypeError, ValueError):
            return False


def _encode(individual: Individual) -> dict[str, Any]:
    """Take the genes, and attributes such as an evolution strategy's step sizes."""
    are_floats = isinstance(individual, array) and individual.typecode == "d"
    genes = storage.pack_array(individual) if are_floats else list(individual)
    return {"genes": genes, "attributes": attributes(individual)}


def _decode(genome: Mapping[str, Any], blank: Individual) -> Individual:
    for name, value in genome["attributes"].items():
        like = getattr(blank, name, None)
        setattr(blank, name, _refill(like, value) if isinstance(value, list) else value)
    genes = genome["genes"]
    values = storage.unpack_array(genes).tolist() if isinstance(genes, dict) else genes
    return _refill(blank, values)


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
