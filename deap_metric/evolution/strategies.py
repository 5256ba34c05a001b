"""What DEAP's own stateful operators remember, for checkpoints: CMA-ES and NSGA-III's memory."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from deap import base, cma, tools

from deap_metric import storage
from deap_metric.evolution.operators import Individual

_KNOWN = (
    cma.Strategy,
    cma.StrategyOnePlusLambda,
    cma.StrategyMultiObjective,
    tools.selNSGA3WithMemory,
)


def find_strategies(toolbox: base.Toolbox) -> dict[str, Any]:
    """Return the known stateful objects in `toolbox`, by their registered names."""
    found = {}
    for name in ("update", "select", "survive"):
        function = getattr(getattr(toolbox, name, None), "func", None)
        if isinstance(owner := getattr(function, "__self__", function), _KNOWN):
            found[name] = owner
    return found


def pack_strategy(strategy: Any, pack_individual: Callable[[Individual], Any]) -> dict[str, Any]:
    """Return a strategy's attributes as content for a document."""

    def pack(value: Any) -> Any:
        if hasattr(value, "fitness"):
            return {"individual": pack_individual(value)}
        if isinstance(value, np.ndarray):
            # BLAS rounds differently on arrays stored by column, and a resumed run must not.
            return {"array": storage.pack_array(value), "by_column": np.isfortran(value)}
        return list(map(pack, value)) if isinstance(value, list) else value

    # Functions and `params`, the constructor's arguments, come with the strategy made on resuming.
    held = vars(strategy).items()
    return {name: pack(value) for name, value in held if name != "params" and not callable(value)}


def restore_strategy(
    strategy: Any, state: Mapping[str, Any], unpack_individual: Callable[[Any], Individual]
) -> None:
    """Give `strategy` the attributes that `pack_strategy` took."""

    def unpack(value: Any) -> Any:
        if isinstance(value, dict) and "individual" in value:
            return unpack_individual(value["individual"])
        if isinstance(value, dict) and "array" in value:
            order: Any = "F" if value["by_column"] else "C"
            return np.asarray(storage.unpack_array(value["array"]), order=order)
        return list(map(unpack, value)) if isinstance(value, list) else value

    vars(strategy).update({name: unpack(value) for name, value in state.items()})
