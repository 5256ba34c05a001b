"""The two kinds of method in a comparison: a search for a distance, and an estimator."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from deap import tools
from threadpoolctl import threadpool_limits

from deap_metric.checks import check_choice
from deap_metric.errors import InputError, option
from deap_metric.evolution.loop import Evolution
from deap_metric.io.scaling import Matrix
from deap_metric.metric.catalogue import SEARCHES, search_named
from deap_metric.metric.comparison.holdout import Fold
from deap_metric.metric.comparison.scoring import Responses, Scoring
from deap_metric.metric.genomes import DiagonalMatrix, matrix_of
from deap_metric.metric.problem import Budget, Problem, Search
from deap_metric.metric.settings import GASettings
from deap_metric.metric.toolbox import ToolboxSearch
from deap_metric.wording import quoted

BUILT_IN = {
    "guess": "the commonest class, or the mean",
    "identity": "the Euclidean distance",
    "diagonal": "an evolved weight for each feature",
    "symmetric": "an evolved symmetric matrix",
    "full": "an evolved full matrix",
    "auto": "the default learner's matrix",
    "nca": "scikit-learn's NCA",
    "model": "the model that fit saves",
    "forest": "scikit-learn's random forest",
    "boosting": "scikit-learn's gradient boosting",
}
_BASELINES = ("identity", "nca")


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a method leaves on one fold: a matrix for k-NN, or its responses to the test rows."""

    matrix: Matrix | None = None
    responses: Responses | None = None
    logbook: tools.Logbook = field(default_factory=tools.Logbook)
    seconds: float = 0.0


Pose = Callable[[Fold], Problem]
"""Poses a fold's training rows to a search."""


class Method(Protocol):
    """Anything that a comparison can fit to a fold."""

    @property
    def source(self) -> Any:
        """The name, function or estimator that the user gave."""

    def fit(self, fold: Fold, pose: Pose, budget: Budget, scoring: Scoring) -> Fitted:
        """Learn from the fold's training rows."""


@dataclass(frozen=True)
class Distance:
    """A search for a matrix, under which the comparison's k-NN then predicts.

    A search that `evolves` gets its rows scaled as `EvolvedMetric` would scale them.
    """

    source: Any
    search: Search
    evolves: bool = True

    def fit(self, fold: Fold, pose: Pose, budget: Budget, scoring: Scoring) -> Fitted:
        """Search, and log the test score of the best so far. No search reads that."""
        own = fold.winsorised() if self.evolves else fold
        problem = pose(own)

        def watch(run: Evolution) -> bool | None:
            log = run.logbook
            if run.best_generation < run.generation and "held_out" in log[-2]:
                log[-1]["held_out"] = log[-2]["held_out"]
            elif (matrix := _matrix_in(run.best)) is not None:
                responses = own.vote(matrix, problem.k, budget.n_jobs, scoring)
                log[-1]["held_out"] = scoring(fold.predictions(responses))
            log.header = list(log[0])
            return budget.callback(run) if budget.callback else None

        learned = self.search(problem, replace(budget, callback=watch))
        usual = fold.scaling.weights
        stretch = np.divide(own.scaling.weights, usual, out=np.ones_like(usual), where=usual > 0)
        return Fitted(learned.matrix * stretch, None, learned.logbook, learned.seconds)


@dataclass(frozen=True)
class Estimator:
    """A scikit-learn estimator. One that only transforms is followed by the comparison's k-NN."""

    source: Any
    estimator: Any

    def fit(self, fold: Fold, pose: Pose, budget: Budget, scoring: Scoring) -> Fitted:
        """Fit a seeded clone, and record its responses to the test rows."""
        from sklearn.base import clone, is_classifier, is_regressor
        from sklearn.utils.validation import has_fit_parameter

        model, problem = clone(self.estimator), pose(fold)
        # Seeds that the user left open, at any depth, follow the comparison's.
        unset = [name for name, value in model.get_params().items() if value is None]
        seeds = [name for name in unset if name.split("__")[-1] == "random_state"]
        model.set_params(**dict.fromkeys(seeds, budget.random_state))
        if _is_ours(model):
            model.set_params(
                n_jobs=model.n_jobs or budget.n_jobs, callback=model.callback or budget.callback
            )
        table, train, test = None, fold.train_rows, fold.test_rows
        if _reads_cells(model):
            table = fold.holdout.table.take(fold.split.train)
            train, test = table.features, fold.holdout.test_table.take(fold.split.test).features
        classes, targets = fold.holdout.classes, fold.train_labels
        grouped = problem.groups is not None and has_fit_parameter(model, "groups")
        options = {"groups": problem.groups} if grouped else {}
        with threadpool_limits(budget.n_jobs, "openmp"):
            model.fit(
                table if _is_ours(model) else train,
                classes[targets] if len(classes) else targets,
                **options,
            )
            if is_classifier(model) or is_regressor(model):
                return Fitted(responses=_responses(model, test, classes, scoring))
            mapped = fold.mapped(*(np.asarray(model.transform(x), float) for x in (train, test)))
        return Fitted(responses=mapped.vote(None, problem.k, budget.n_jobs, scoring))


def methods_of(given: Any, settings: GASettings, numeric: bool) -> dict[str, Method]:
    """Read what a user gave as `methods`: names, with commas or in a list, or a dict."""
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
    if not isinstance(given, Mapping):
        sources = given if isinstance(given, Iterable) and not hasattr(given, "fit") else [given]
        given = {}
        for source in sources:
            name = source if isinstance(source, str) else _code_name(source)
            if name in given and given[name] != source:
                raise InputError(f"Two methods are called {name}. Name them, in a dict.")
            given[name] = source
    if not given:
        raise InputError(f"No method is named. Choose from {', '.join(BUILT_IN)}.")
    return {str(name): _method(name, source, settings, numeric) for name, source in given.items()}


def meaning(method: Method) -> str:
    """Say in a few words what a method is."""
    source = method.source
    return BUILT_IN[source] if isinstance(source, str) else _code_name(source)


def _method(name: object, source: Any, settings: GASettings, numeric: bool) -> Method:
    if isinstance(source, str):
        check_choice("A method", source, BUILT_IN)
        if source in SEARCHES:
            return Distance(source, search_named(source, settings), source not in _BASELINES)
        return Estimator(source, _estimator_named(source, numeric))
    if hasattr(source, "fit") and not isinstance(source, type):
        _check_estimator(name, source, numeric)
        return Estimator(source, source)
    if callable(source) and not isinstance(source, type):
        return Distance(source, ToolboxSearch(source, settings))
    raise InputError(
        f"The method {quoted(name)} is {source!r}. Give a built-in name, an estimator such as "
        "SVC(), or a function that takes X and y and returns a new toolbox."
    )


def _check_estimator(name: object, estimator: Any, numeric: bool) -> None:
    from sklearn.base import is_classifier, is_regressor

    wanted, suits = ("regressor", is_regressor) if numeric else ("classifier", is_classifier)
    if hasattr(estimator, "__sklearn_tags__"):
        predicts = is_classifier(estimator) or is_regressor(estimator)
        if suits(estimator) or (hasattr(estimator, "transform") and not predicts):
            return
    raise InputError(
        f"The method {quoted(name)} cannot predict this target. Give a {wanted} or a transformer "
        f"that follows scikit-learn's conventions, or change {option('task')}."
    )


def _estimator_named(name: str, numeric: bool) -> Any:
    # Imported one by one, since each takes a while.
    if name == "model":
        from deap_metric.metric.estimators import classifier, regressor

        return regressor.EvolvedKNNRegressor() if numeric else classifier.EvolvedKNNClassifier()
    if name == "guess":
        from sklearn import dummy

        return dummy.DummyRegressor() if numeric else dummy.DummyClassifier()
    from sklearn import ensemble

    family = {"forest": "RandomForest", "boosting": "HistGradientBoosting"}[name]
    return getattr(ensemble, family + ("Regressor" if numeric else "Classifier"))()


def _code_name(source: Any) -> str:
    source = source.func if isinstance(source, partial) else source
    return getattr(source, "__name__", type(source).__name__)


def _matrix_in(individual: Any) -> Matrix | None:
    """Return an individual's matrix, or None if only a whole population makes one."""
    if isinstance(individual, DiagonalMatrix):  # As a vector, since the square may be vast.
        return np.array(individual)
    matrix = matrix_of(individual)
    return matrix if isinstance(matrix, np.ndarray) and matrix.ndim == 2 else None


def _is_ours(model: Any) -> bool:
    from deap_metric.metric.estimators.transformer import EvolvedMetric

    return isinstance(model, EvolvedMetric)


def _reads_cells(model: Any) -> bool:
    """Tell whether a model encodes a table itself, and so is not to be given encoded numbers."""
    from sklearn.compose import ColumnTransformer

    first = model.steps[0][1] if hasattr(model, "steps") else model
    return _is_ours(model) or isinstance(first, ColumnTransformer)


def _responses(model: Any, test: Any, classes: np.ndarray, scoring: Scoring) -> Responses:
    """Record a fitted model's answers, with classes by their positions in `classes`."""
    predicted = np.ravel(model.predict(test))
    if not len(classes):
        return {"predict": predicted.astype(float)}
    responses: Responses = {"predict": np.searchsorted(classes, predicted.astype(classes.dtype))}
    if scoring.scorer and hasattr(model, "predict_proba"):
        responses["predict_proba"] = shares = np.zeros((len(predicted), len(classes)))
        shares[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(test)
    elif scoring.scorer and hasattr(model, "decision_function"):
        responses["decision_function"] = model.decision_function(test)
    return responses
