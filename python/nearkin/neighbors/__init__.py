"""The nearest-neighbour estimators."""

from ._classification import KNeighborsClassifier, RadiusNeighborsClassifier
from ._explanation import Explanation
from ._regression import KNeighborsRegressor, RadiusNeighborsRegressor
from ._search import KNeighborsTransformer, NearestNeighbors

__all__ = [
    "Explanation",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
]
