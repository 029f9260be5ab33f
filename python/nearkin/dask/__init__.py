"""Work that outgrows one machine, on Dask.

For too many queries, `predict` sends a fitted model to the workers. For too many training rows,
the estimators here keep an index of each chunk on them. Answers are those of one machine.
"""

try:
    from ._replicated import predict
    from ._sharded import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
except ModuleNotFoundError as error:
    raise ImportError(f"nearkin.dask needs {error.name}: install nearkin's dask extra") from error

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors", "predict"]
