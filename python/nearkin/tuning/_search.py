"""`GridSearchCV` and `cross_val_score`."""

from __future__ import annotations

import numbers
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays import Array, listed
from .._base import Estimator, estimator_type, method_if, require
from ._cells import configured, expand
from ._scoring import is_several, scorers
from ._sheet import by_fold
from ._trials import Trials

if TYPE_CHECKING:
    from typing_extensions import Self


def _of_best(name: str) -> Any:
    return property(lambda self: getattr(self._best(), name), doc=f"The best model's ``{name}``.")


def _method_of_best(name: str) -> Any:
    def call(self: GridSearchCV, *args: Any, **options: Any) -> Any:
        """Call the best model's method of this name."""
        return getattr(self._best(), name)(*args, **options)

    def check(self: GridSearchCV) -> None:
        getattr(vars(self).get("best_estimator_", self.estimator), name)

    return method_if(check, name, call)


class GridSearchCV(Estimator):
    """Score every combination of parameters by cross-validation, and keep the best.

    Our k-neighbour classifier and regressor, alone or at the end of our pipeline or
    scikit-learn's, are searched once for each fold, preprocessing and distance. Each score equals
    that of a separate fit. Any other estimator is fitted for each combination in turn.

    Parameters
    ----------
    estimator : estimator or pipeline
    param_grid : dict of lists, or a list of such dicts
        The values to try. In a pipeline, ``step`` names a step and ``step__name`` its parameter.
    scoring : str, callable, or a list or dict of them, optional
        A name such as "f1_macro", or a function of (model, X, y). Higher is better. By default
        the model's ``score``: accuracy or R².
    n_jobs : int, optional
        The threads of each search, in place of the estimator's own ``n_jobs``.
    refit : bool, str or callable
        Whether to fit the best model on all the rows. With several scores, the name of the one
        that decides. A function picks a position from ``cv_results_``.
    cv : int, splitter or list of (train, test) rows, optional
        By default 5 folds, stratified for a classifier. `LeaveOneOut` costs one search, but a
        pipeline's transformers are fitted again for each row, so that it stays unseen. Its R² is
        measured against the variance of all rows, since one row has none.
    verbose : int
        At 0, a long run shows its progress if stderr is a terminal. Above 0 every run does, and
        below 0 none.
    error_score : float or "raise"
        The score of a model that cannot run. A warning names each with its error.
    return_train_score : bool
        Also score the training rows of each fold.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As in scikit-learn. Models that share work share its time equally.
    best_params_, best_score_, best_index_, best_estimator_, n_splits_, refit_time_, scorer_
        As in scikit-learn. Among equals, the first is the best.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> X, y = [[0], [1], [2], [7], [8], [9]], list("aaabbb")
    >>> search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 4]}, cv=3).fit(X, y)
    >>> search.best_params_, search.cv_results_["mean_test_score"].tolist()
    ({'n_neighbors': 1}, [1.0, 0.5])
    """

    best_estimator_: Any
    best_index_: int
    best_params_: dict[str, Any]
    best_score_: float
    multimetric_: bool
    n_splits_: int
    refit_time_: float
    _results: dict[str, Any]

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.cv = cv
        self.verbose = verbose
        self.error_score = error_score
        self.return_train_score = return_train_score

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search. ``groups`` goes to the splitter, and other keywords to each ``fit``."""
        deciding = self._deciding_score()
        trials = Trials(self, expand(self.param_grid), X, y, params)
        sheet = trials.run()
        results = sheet.results()
        learned: dict[str, Any] = {"results": results, "n_splits_": sheet.n_folds}
        learned["multimetric_"] = is_several(self.scoring)
        best: Any = None
        if callable(self.refit):
            best = self.refit(by_fold(results))
            valid = isinstance(best, numbers.Integral) and 0 <= int(best) < len(sheet.params)
            require(valid, "The result of refit", f"a position below {len(sheet.params)}", best)
        elif deciding is not None:
            best = results[f"rank_test_{deciding}"].argmin()
            learned["best_score_"] = float(results[f"mean_test_{deciding}"][best])
            if np.isnan(learned["best_score_"]):
                raise ValueError(f"No model could be scored on every fold.{sheet.causes()}")
        if best is not None:
            learned |= {"best_index_": int(best), "best_params_": sheet.params[best]}
        if self.refit:
            start, model = perf_counter(), configured(self.estimator, sheet.params[best])
            trials.refit(int(best), model)
            learned |= {"best_estimator_": model, "refit_time_": perf_counter() - start}
        return self._set_state(learned)

    def _deciding_score(self) -> str | None:
        """The key of the score that picks the best model, if one does."""
        keys, refit = list(scorers(self.scoring, self.estimator)), self.refit
        if not is_several(self.scoring):
            valid = callable(refit) or isinstance(refit, bool | np.bool_ | str)
            require(valid, "refit", "True, False or a function", refit)
            return keys[0]
        valid = not refit or callable(refit) or refit in keys
        require(valid, "refit", f"False, a function or one of the scores {listed(keys)}", refit)
        return refit if refit in keys else None

    @cached_property
    def cv_results_(self) -> dict[str, Any]:
        """A column for each parameter, fold and summary, with an entry for each combination."""
        self._check_fitted()
        return by_fold(self._results)

    @property
    def scorer_(self) -> Any:
        """The function of (model, X, y) that ``scoring`` stands for, or a dict of them."""
        self._check_fitted()
        found = scorers(self.scoring, self.estimator)
        return found if is_several(self.scoring) else found["score"]

    def score(self, X: Any, y: Any = None) -> float:
        """The best model's score on these rows, by the measure that chose it."""
        model, key = self._best(), self._deciding_score()
        require(key is not None, "refit", "the name of a score, for score to use", self.refit)
        return scorers(self.scoring, self.estimator)[str(key)](model, X, y)

    def _best(self) -> Any:
        self._check_fitted()
        if "best_estimator_" not in vars(self):
            raise AttributeError("With refit=False there is no best model, only its parameters.")
        return self.best_estimator_

    predict = _method_of_best("predict")
    predict_proba = _method_of_best("predict_proba")
    decision_function = _method_of_best("decision_function")
    explain = _method_of_best("explain")
    kneighbors = _method_of_best("kneighbors")
    classes_ = _of_best("classes_")
    n_features_in_ = _of_best("n_features_in_")
    feature_names_in_ = _of_best("feature_names_in_")

    @property
    def _estimator_type(self) -> str | None:
        return estimator_type(self.estimator)

    def _get_state(self) -> dict[str, Any]:
        state = super()._get_state() | {"results": self._results}
        state.pop("cv_results_", None)
        return state

    def _set_state(self, state: dict[str, Any]) -> Self:
        # One assignment drops all that an earlier fit learned.
        learned = {name: value for name, value in state.items() if name != "results"}
        fresh = Estimator._set_state(type(self).__new__(type(self)), learned)
        settings = {name: value for name, value in vars(self).items() if name[-1] != "_"}
        self.__dict__ = settings | vars(fresh) | {"_results": dict(state["results"])}
        return self

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), self.estimator.__sklearn_tags__()
        tags.input_tags, tags.target_tags = inner.input_tags, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        return tags


def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    error_score: float | str = np.nan,
) -> Array:
    """The score on each fold of a copy of the estimator that was fitted on the other rows.

    ``groups`` goes to the splitter and ``params`` to each ``fit``. The rest are as in
    `GridSearchCV`, with one score.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier, LeaveOneOut
    >>> X, y = [[0], [1], [3], [9]], list("aabb")
    >>> cross_val_score(KNeighborsClassifier(1), X, y, cv=LeaveOneOut())
    array([1., 1., 0., 1.])
    """
    require(not is_several(scoring), "scoring", "one score", scoring)
    settings = GridSearchCV(
        estimator,
        {},
        scoring=scoring,
        n_jobs=n_jobs,
        cv=cv,
        verbose=verbose,
        error_score=error_score,
    )
    sheet = Trials(settings, [{}], X, y, {**(params or {}), "groups": groups}).run()
    return sheet.scores["test_score"][0]
